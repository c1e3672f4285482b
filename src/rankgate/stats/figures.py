"""A figure that is held to a limit, and the loss that it is once past that limit."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import fmean
from typing import Literal, TypeAlias

from rankgate.stats.comparison import Change
from rankgate.stored import Record

LossKind: TypeAlias = Literal[
    "mean",
    "slice",
    "query",
    "lift",
    "pin",
    "probe",
    "unanswered",
    "answers",
    "empty",
    "context",
    "removed",
    "weakened",
    "drift",
    "noise",
    "loosened",
    "unguarded",
    "unknown",
]
_OF_ONE_QUERY = ("query", "unanswered")


class Loss(Record):
    """Something that needs a reason. Reasons store these, so they hold no text of queries or passages."""

    kind: LossKind
    measure: str = ""
    """A metric or a probe's figure, as it is written."""
    names: list[str] = []
    """The queries, or the slice, pin or probe; for limits, each with its change."""
    before: float = 0.0
    now: float = 0.0
    limit: float = 0.0
    """The worst value that would pass; for queries, the loss that none may reach."""


@dataclass(frozen=True)
class Figure:
    """The mean of some lines of a baseline, before and now. More is better, unless `sign` is -1."""

    kind: LossKind
    measure: str
    changes: dict[str, Change]
    """By line. Swaps within noise are undone in these."""
    limit: float
    """How far it may fall."""
    name: str = ""
    account: str = ""
    """The key under which falls within the limit add up. With none, each is judged alone."""
    forgiven: float = 0.0
    """How far the real figure is below the one in `changes`."""
    sign: int = 1
    relative: bool = False
    """Whether `limit` is a share of the figure itself."""

    @property
    def change(self) -> Change:
        before, now = zip(*self.changes.values(), strict=True)
        return Change(fmean(before), fmean(now))

    @property
    def is_past_limit(self) -> bool:
        """A single query may not even reach its limit."""
        if self.kind in _OF_ONE_QUERY:
            return self.change.loses(self.allowed)
        return self.change.falls_more_than(self.allowed)

    @property
    def allowed(self) -> float:
        return self.limit * abs(self.change.before) if self.relative else self.limit

    def as_loss(self) -> Loss:
        before, now = self.change
        return Loss(
            kind=self.kind,
            measure=self.measure,
            names=[self.name] if self.name else [],
            before=round(self.sign * before, 6) + 0.0,  # Never -0.0.
            now=round(self.sign * (now - self.forgiven), 6) + 0.0,
            limit=self.limit if self.kind == "query" else round(self.sign * (before - self.allowed), 6),
        )


def losses_of(figures: list[Figure]) -> list[Loss]:
    """One for each figure, except that single queries are gathered, the largest loss first."""
    losses = [figure.as_loss() for figure in figures if figure.kind not in _OF_ONE_QUERY]
    by_measure: dict[tuple[str, str], list[Figure]] = {}
    for figure in sorted(figures, key=lambda figure: figure.change.delta):
        if figure.kind in _OF_ONE_QUERY:
            by_measure.setdefault((figure.kind, figure.measure), []).append(figure)
    for lost in by_measure.values():
        losses.append(lost[0].as_loss().model_copy(update={"names": [figure.name for figure in lost]}))
    return losses
