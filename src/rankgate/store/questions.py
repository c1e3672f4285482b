"""Today's queries, as the lines of a baseline know them: by a hash of their text."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from rankgate.data.questions import question_hash
from rankgate.store.migrations import version_2


class Questions:
    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` are by query id."""
        self._texts = texts
        self.hashes = {name: question_hash(text) for name, text in texts.items()}

    def id_of(self, stored: str) -> str | None:
        """Return the query that a stored hash stands for."""
        return self._ids.get(self.todays_hash(stored))

    def todays_hash(self, stored: str) -> str:
        """Return a stored hash as this release would have made it, if its query is still here."""
        if version_2.is_question_hash(stored) and stored in self._ids_by_earlier_hash:
            return self.hashes[self._ids_by_earlier_hash[stored]]
        return stored

    def stored_hashes(self, name: str) -> set[str]:
        """Return every hash under which any release may have stored this query."""
        return {self.hashes[name], *version_2.question_hashes(self._texts[name])}

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {hashed: name for name, hashed in self.hashes.items()}

    @cached_property
    def _ids_by_earlier_hash(self) -> dict[str, str]:
        return version_2.questions_by_hash(self._texts)
