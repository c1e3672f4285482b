"""The checks' names, and what a check can find. Light to import, so that collecting the gates is quick."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rankgate.systems.live import LiveSystem

_SHAPE = ("one-score-each",)
NEEDS: dict[str, tuple[str, ...]] = {
    "one-score-each": (),
    "inputs-unchanged": _SHAPE,
    "repeatable": _SHAPE,
    "pointwise": ("inputs-unchanged", "repeatable"),
    "rank-and-rerank": ("repeatable",),
    "no-documents": _SHAPE,
    "empty-text": _SHAPE,
    "unicode": _SHAPE,
    "special-tokens": _SHAPE,
    "long-text": _SHAPE,
    "not-constant-or-saturated": ("pointwise",),
    "query-matters": ("not-constant-or-saturated",),
    "prefers-answers": ("query-matters",),
    "reads-long-text": ("prefers-answers", "long-text"),
}
"""Each check, and those whose failure would make it fail too, for a misleading reason."""
PIPELINE_NEEDS: dict[str, tuple[str, ...]] = {
    "returns-passages": (),
    "repeatable": ("returns-passages",),
    "query-matters": ("repeatable",),
    **dict.fromkeys(("empty-text", "unicode", "special-tokens", "long-text"), ("returns-passages",)),
}
FIRST_CHECKS = ("one-score-each", "returns-passages")
"""Those that only ask for an answer, and that all the others need."""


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

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> Fault:
        return replace(cls(**data), case=data["case"] and Example(*data["case"]))

    def for_showing(self, *, show_text: bool) -> Fault:
        return self if show_text or not self.private else replace(self, case=None, detail="")


def checks_for(scorer: LiveSystem) -> list[str]:
    if not scorer.takes_candidates:
        return list(PIPELINE_NEEDS)
    return [name for name in NEEDS if name != "pointwise" or scorer.traits.pointwise]


class CheckOutcome(NamedTuple):
    fault: Fault | None = None
    blocked_by: str = ""

    @property
    def failed(self) -> bool:
        return bool(self.blocked_by or (self.fault and not self.fault.warning))
