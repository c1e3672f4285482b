"""The latency gate: this tree against a base commit, and against a budget if there is one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from rankgate.decisions import recorded_timing
from rankgate.gates.common.gate import Gate, GateTest, live_scorers
from rankgate.record.advice import ChangeLimit
from rankgate.record.attention import NewScorer
from rankgate.record.details import LatencyResult
from rankgate.record.fact import Fact
from rankgate.record.faults import OverBudget, Slower, TooNoisy
from rankgate.record.finding import Finding
from rankgate.record.notes import NoBaseGiven, RecordedNotTimed, SameAsBase
from rankgate.stats.latency import Ratio, Timing
from rankgate.suite.base import Base
from rankgate.suite.plan import Subject
from rankgate.suite.settings import LatencySettings
from rankgate.suite.suite import Suite
from rankgate.suite.timing import Stopwatch, hourly_cost, in_turns, stopwatch, workload_of
from rankgate.systems.live import LiveSystem
from rankgate.words import slug


class Driver(Protocol):
    """Makes the calls that are reported, for a caller that times them too."""

    insists: bool
    """Whether the user has asked for the times themselves."""

    def drive(self, watch: Stopwatch) -> list[Fact]:
        """Returns any faults that it finds."""


def judge(suite: Suite, name: str, driver: Driver | None = None) -> Finding:
    scorer = suite.runs.live(name)
    assert scorer
    limits = suite.settings.latency
    base = suite.base
    earlier = _in_base(suite, base, name) if base else None

    is_wanted_anyway = (
        name in limits.max_p95_ms
        or scorer.can_change_unseen
        or suite.options.record
        or (driver and driver.insists)
    )
    if base and earlier and not is_wanted_anyway and base.is_identical(scorer, earlier):
        suite.log.note(SameAsBase(scorer=name, base=base.ref))
        return Finding()

    workload = workload_of(suite, name)
    ratio = None
    with stopwatch(suite, scorer, workload) as watch:
        faults = driver.drive(watch) if driver else []
        timing = watch.timing()
        if base and earlier:
            with stopwatch(suite, earlier, workload, base.place) as reference:
                ratio = in_turns(watch, reference, [limits.max_ratio], limits.max_rounds)
                reference.timing()  # This also finds out whether the base loaded any of the working tree's code.
        if suite.options.record and scorer.settings.recorded:
            recorded_timing.record(suite, name, watch, workload)

    cost = hourly_cost(suite, name, timing)
    suite.log.note(
        LatencyResult(
            scorer=name, timing=timing, ratio=ratio, cost_per_1000=cost, scores_pairs=scorer.takes_candidates
        )
    )
    if not suite.options.base:
        suite.log.note(NoBaseGiven())
    faults += _past_limits(name, timing, ratio, limits, suite.options.base or "")
    figures = timing.model_dump(exclude_none=True, exclude={"medians_ms"})
    if ratio:
        figures["ratio_to_base"] = ratio.ratio
    advice = ChangeLimit(marker="latency", base=suite.options.base)
    return Finding(subject=name, faults=faults, advice=advice, figures=figures)


def _past_limits(
    name: str, timing: Timing, ratio: Ratio | None, limits: LatencySettings, base: str
) -> list[Fact]:
    faults: list[Fact] = []
    budget = limits.max_p95_ms.get(name)
    if budget and timing.p95_ms > budget:
        faults.append(OverBudget(scorer=name, p95_ms=timing.p95_ms, limit=budget))
    if ratio:
        is_within = ratio.within(limits.max_ratio)
        if not is_within:  # A ratio that could be on either side is no pass.
            kind = TooNoisy if is_within is None else Slower
            faults.append(kind(scorer=name, base=base, ratio=ratio, limit=limits.max_ratio))
    return faults


def _in_base(suite: Suite, base: Base, name: str) -> LiveSystem | None:
    """Return the base's version of a scorer. A renamed one is timed against the one that it was."""
    continued = [suite.at_base(Subject(name, source).key()) for source in suite.plan.sources]
    names = [
        name,
        suite.settings.latency.replaces.get(name),
        *(subject.scorer for subject in continued if subject),
    ]
    for old in names:
        if old in base.plan.settings.scorers and (scorer := base.runs.live(old)):
            return scorer
    suite.log.note(NewScorer(scorer=name, base=base.ref))
    return None


def _tests(suite: Suite) -> Iterator[GateTest]:
    live = live_scorers(suite)
    for name in suite.settings.scorers:
        if name in live:
            yield GateTest(slug(name), name)
        elif suite.runs.system(name).settings.recorded:
            suite.log.note(RecordedNotTimed(scorer=name))


GATE = Gate(
    "rankgate_latency", "latency", "a scorer's speed, against another commit or a budget", _tests, judge
)
