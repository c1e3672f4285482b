"""Finding a quote of which only a trace was kept, since baselines hold no text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rankgate.data.labels import quote_key
from rankgate.data.quote_finder import is_boundary, readings
from rankgate.data.strings import fold


class Trace(NamedTuple):
    """With the quote's key, enough to tell whether a text holds it."""

    length: int
    checksum: int
    """The sum of its characters, which rules out most places before any is hashed."""

    @classmethod
    def of(cls, quote: str) -> Trace:
        folded = fold(quote)
        return cls(len(folded), sum(map(ord, folded)))

    def is_in(self, key: str, texts: Iterable[str]) -> bool:
        """Return whether any of the texts holds the quote that has this key, word for word."""
        for text in texts:
            for reading in readings(text):
                if self._is_in_reading(key, f"{reading}\n"):
                    return True
        return False

    def _is_in_reading(self, key: str, text: str) -> bool:
        characters = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        running_totals = np.concatenate([[0], np.cumsum(characters, dtype=np.int64)])
        checksums = running_totals[self.length :] - running_totals[: -self.length]
        for start in np.flatnonzero(checksums == self.checksum).tolist():
            end = start + self.length
            if quote_key(text[start:end]) == key and is_boundary(text, start) and is_boundary(text, end):
                return True
        return False
