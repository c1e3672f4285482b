"""Facts that every summary shows, though they fail no gate."""

from __future__ import annotations

from rankgate.record.fact import Fact, Section
from rankgate.stats.drift import Drift


class Note(Fact):
    section = Section.NOTES


class DriftWithinLimit(Note):
    subject: str
    drift: Drift


class DriftByDocuments(Note):
    """Drift past the limit, which the documents are shown to have caused."""

    subject: str
    base: str
    drift: Drift


class ListsChanged(Note):
    source: str
    changed: str
    """The documents, or the first stage."""
    changes: list[str]


class BaselineElsewhere(Note):
    subject: str
    file: str


class LinesElsewhere(Note):
    subject: str
    queries: list[str]


class UnrecordedGain(Note):
    subject: str
    metric: str
    gain: float


class SwapsForgiven(Note):
    """Swaps within noise, and how far they moved each mean."""

    subject: str
    queries: int
    sizes: list[tuple[str, float]]


class ContextReturned(Note):
    """What reaches the LLM: the shares of queries with an answer and with nothing, and the mean size."""

    name: str
    answered: float
    empty: float
    characters: float


class Lift(Note):
    """What a scorer adds to its first stage, with the 95% interval, where that is not clearly a gain."""

    name: str
    metric: str
    delta: float
    low: float
    high: float
    wins: int
    losses: int


class AllScoresTied(Note):
    name: str


class QueriesMissing(Note):
    """Labelled queries that a run lacks."""

    name: str
    queries: list[str]


class LabelsUnmatched(Note):
    source: str
    queries: list[str]


class InvariantWarning(Note):
    scorer: str
    what: str
    cause: str


class ProbeDoesNotApply(Note):
    probe: str
    scorer: str


class Replayed(Note):
    subject: str
    made_with: str


class PackagesAbsent(Note):
    scorer: str
    packages: list[str]


class RecordedNotTimed(Note):
    scorer: str


class ScoresReused(Note):
    subject: str
    scores: int
    seconds: float
    """The age of the oldest."""


class CostPer1000(Note):
    name: str
    dollars: float | None


class MoneySpent(Note):
    subject: str
    part: str
    """The probe or other set of requests that it was spent on, if not the candidate lists."""
    dollars: float


class InvariantsReused(Note):
    scorer: str


class SameAsBase(Note):
    """The scorer was not timed, since it is provably the base's."""

    scorer: str
    base: str


class NoBaseGiven(Note):
    """Latency was measured, and compared with nothing."""
