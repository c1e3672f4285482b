"""What a gate asserts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from rankgate.words import printable


@dataclass(frozen=True, repr=False)
class Finding:
    holds: bool
    explanation: str = ""

    @classmethod
    def failure(cls, lines: Iterable[str]) -> Finding:
        return cls(False, printable("\n".join(lines)))

    def __bool__(self) -> bool:
        """So that `assert finding` cannot pass by accident."""
        return self.holds

    def __repr__(self) -> str:
        return f"<Finding: {'holds' if self.holds else 'fails'}>"
