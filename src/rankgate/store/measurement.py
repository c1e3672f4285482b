"""What a gate hands to the baseline store, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from rankgate.errors import RankgateError
from rankgate.stats.figures import Figure, Loss
from rankgate.store.baseline_file import AcceptedLoss, Baseline, Header, Key
from rankgate.store.update import Edit


@dataclass(frozen=True)
class BaselineDiff:
    """Today's measurement beside one baseline."""

    figures: list[Figure]
    unchanged: dict[str, Any] = field(default_factory=dict)
    """The stored lines that say what today's would, but for noise."""
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    weakened: list[str] = field(default_factory=list)
    drift: Callable[[], Figure] | None = None
    """Works out a figure that may move freely once an update records it. That can be slow, so it waits to be asked."""


H = TypeVar("H", bound=BaselineDiff, covariant=True)


class Measurement(Protocol[H]):
    """What one gate measured today."""

    key: Key
    header: Header
    only: str | None
    """The one pin or probe that it speaks for, if not for the whole file."""

    @property
    def names(self) -> Collection[str]: ...

    def align(self, baseline: Baseline) -> Baseline: ...

    def against(self, baseline: Baseline) -> H: ...

    def line(self, name: str) -> Any: ...


class Reference(NamedTuple):
    """Something that a measurement is held to."""

    baseline: Baseline
    commit: str = ""
    """Empty for what is stored in the working tree."""
    live: bool = False
    """Whether these are the results that the commit gives when it is run, and not those that it stored."""
    unlabelled: bool = False
    """Whether these are the rankings that the drift gate kept, before the queries had labels."""

    @property
    def is_own(self) -> bool:
        return not (self.commit or self.unlabelled)


@dataclass(frozen=True)
class BaselineResult(Generic[H]):
    reference: Reference
    held: H
    losses: list[Loss]
    """Those that take a reason."""
    drifted: bool | None = None
    """Whether the drift is past its limit. None where that does not matter, since it is recorded."""


@dataclass(frozen=True)
class BaselineCheck(Generic[H]):
    results: list[BaselineResult[H]]
    """Against its own baseline first, if it has one."""
    stored: Baseline | None
    followed: dict[str, Key] = field(default_factory=dict)
    """The queries that its own file has no line for, each with the baseline in which one was found."""
    refused: bool = False
    """Whether an update was asked for, and needs a reason."""
    unknown: RankgateError | None = None
    """Why git cannot tell whether there was a baseline."""
    edits: list[Edit] = field(default_factory=list)
    excuse: AcceptedLoss | None = None

    @property
    def unrecorded(self) -> list[str]:
        """What was measured today, and is on no side of its own baseline."""
        own = [set(result.held.added) for result in self.results if result.reference.is_own]
        return sorted(set.intersection(*own)) if own else []
