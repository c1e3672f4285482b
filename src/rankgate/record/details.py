"""Facts that the summary shows with -v."""

from __future__ import annotations

from rankgate.record.fact import Fact, Section
from rankgate.record.notes import Lift, SwapsForgiven
from rankgate.stats.latency import Ratio, Timing


class Detail(Fact):
    section = Section.DETAILS


class Coverage(Detail):
    """What a dataset's labels and first stage allow."""

    may_quote_data = True
    lines: list[str]


class FirstStageRecall(Detail):
    source: str
    depth: int
    recall: float


class ClearLift(Lift):
    """A lift whose whole interval is above zero."""

    section = Section.DETAILS


class SwapsForgivenAtNoCost(SwapsForgiven):
    section = Section.DETAILS


class UnlabelledLeftOut(Detail):
    name: str
    queries: int


class TieRanges(Detail):
    """For each metric that ties can move, its lowest and highest mean over all their orders."""

    name: str
    ranges: list[tuple[str, float, float]]


class CodePathsDiffer(Detail):
    scorer: str
    quality: str
    shipped: str


class LatencyResult(Detail):
    scorer: str
    timing: Timing
    ratio: Ratio | None
    """To the base's time."""
    cost_per_1000: float | None
    scores_pairs: bool
    """Whether pairs a second mean anything for it."""


class RecordedTiming(Detail):
    scorer: str
    timing: Timing
    hardware: str
    cost_per_1000: float | None


class DefaultInForce(Detail):
    profile: str
    name: str


class BuiltInCasesUsed(Detail):
    """The suite has too few labels to judge whether a scorer makes sense."""


class LatencyNotMeasured(Detail):
    scorer: str
