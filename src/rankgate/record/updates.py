"""Facts about what an update wrote."""

from __future__ import annotations

from typing import NamedTuple

from rankgate.record.fact import Fact, Section


class MeanChange(NamedTuple):
    metric: str
    before: float | None
    """None in a first baseline."""
    now: float


class Update(Fact):
    section = Section.UPDATED
    is_part_of_update = True


class NothingWritten(Update):
    is_part_of_update = False


class ListsFrozen(Update):
    source: str
    queries: int
    changes: list[str]


class BaselineWritten(Update):
    file: str
    is_new: bool
    means: list[MeanChange]
    changed: int | str
    """How many queries, or the name of the one pin or probe."""


class LimitsWritten(Update):
    file: str


class RecordingWritten(Update):
    file: str


class DefaultAccepted(Update):
    profile: str
    name: str


class UnusedFileRemoved(Update):
    file: str
