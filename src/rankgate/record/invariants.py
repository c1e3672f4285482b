"""What a check of an invariant can find."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple


class Example(NamedTuple):
    query: str
    docs: tuple[str, ...]

    @property
    def size(self) -> tuple[int, int]:
        return len(self.docs), len(self.query) + sum(map(len, self.docs))


@dataclass(frozen=True)
class Fault:
    what: str
    cause: str
    case: Example | None = None
    warning: bool = False
    private: bool = False
    """Whether the case holds the user's own text."""
    detail: str = ""

    def for_showing(self, *, show_text: bool) -> Fault:
        return self if show_text or not self.private else replace(self, case=None, detail="")


class CheckOutcome(NamedTuple):
    fault: Fault | None = None
    blocked_by: str = ""

    @property
    def failed(self) -> bool:
        return bool(self.blocked_by or (self.fault and not self.fault.warning))
