"""Facts that a reviewer must not miss: whatever makes the gates say less than they seem to."""

from __future__ import annotations

from typing import Literal, TypeAlias

from rankgate.record.fact import Fact, Section
from rankgate.stats.drift import Drift
from rankgate.stats.figures import Loss

Staleness: TypeAlias = Literal["candidates", "terms", "code"]
"""What has changed under a decision."""


class Attention(Fact):
    section = Section.ATTENTION


class DriftRecorded(Attention):
    """Drift past the limit, which an update records or has recorded since the base."""

    subject: str
    base: str
    drift: Drift


class UnlabelledRemoved(Attention):
    subject: str
    queries: list[str]


class LabelsRemoved(Attention):
    source: str
    base: str
    removed: list[str]
    weakened: list[str]


class BaselineLowered(Attention):
    """A reason that was recorded since the base."""

    subject: str
    part: str
    losses: list[Loss]
    reason: str


class BaselineLoweredNow(BaselineLowered):
    is_part_of_update = True


class BaselineRetired(Attention):
    """A baseline that no gate reads, or some of its lines, dropped with a reason."""

    is_part_of_update = True
    file: str
    lines: list[str]
    reason: str


class DefaultChange(Attention):
    """The base has another default than the working tree."""

    profile: str
    before: str
    now: str
    changes: list[str]


class Flipped(DefaultChange):
    """The default changed on a recorded decision."""

    date: str
    overruled: str | None
    judges: list[str]
    pending: bool
    """Whether an update has yet to accept it."""


class FlippedWithoutAdopt(DefaultChange):
    """The default changed, and no decision allows that."""


class LimitsLowered(Attention):
    """A reason for looser limits that was recorded since the base."""

    changes: list[str]
    reason: str


class LimitsLoweredNow(LimitsLowered):
    is_part_of_update = True


class SettingLoosened(Attention):
    """Against the base."""

    change: str


class StoredLimitHolds(Attention):
    """The settings have a looser limit, which no reason has recorded."""

    change: str


class NoLongerGated(Attention):
    what: str
    name: str


class NowRecorded(Attention):
    scorer: str


class WiderAllowance(Attention):
    subject: str
    now: float


class DefaultIsStale(Attention):
    profile: str
    why: Staleness
    command: str


class DecideAgain(Attention):
    """The candidates changed under a decision that did not adopt."""

    command: str


class NothingCompared(Attention):
    base: str
    cause: str


class BaseCannotRun(Attention):
    subject: str
    base: str
    cause: str


class NewScorer(Attention):
    scorer: str
    base: str


class NewSubject(Attention):
    subject: str
    base: str


class DependenciesChanged(Attention):
    files: list[str]


class IgnoredFilesShared(Attention):
    """Files that git ignores, which the base borrowed from the working tree."""

    files: list[str]
