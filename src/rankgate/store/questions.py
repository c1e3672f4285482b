"""Today's queries, as the lines of a baseline know them: by a hash of their text."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from rankgate.data.questions import question_hash, spellings
from rankgate.files import short_hash

_VERSION_2_DIGITS = 6


class Questions:
    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` are by query id."""
        self._texts = texts
        self.hashes = {name: question_hash(text) for name, text in texts.items()}

    def id_of(self, stored: str) -> str | None:
        """Return the query that a stored hash stands for."""
        return self._ids.get(self.todays_hash(stored))

    def todays_hash(self, stored: str) -> str:
        """Version 2 had a shorter hash, which covered the final punctuation too."""
        if len(stored) == _VERSION_2_DIGITS:
            return self._from_version_2.get(stored, stored)
        return stored

    def stored_hashes(self, name: str) -> set[str]:
        """Return every hash under which any release may have stored this query."""
        return {self.hashes[name], *(short_hash(text) for text in spellings(self._texts[name]))}

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {hashed: name for name, hashed in self.hashes.items()}

    @cached_property
    def _from_version_2(self) -> dict[str, str]:
        guessed = {
            short_hash(spelling): self.hashes[name]
            for name, text in self._texts.items()
            for spelling in spellings(text)
        }
        exact = {short_hash(text): self.hashes[name] for name, text in self._texts.items()}
        return guessed | exact
