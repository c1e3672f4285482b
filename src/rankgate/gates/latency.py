"""The latency gate: this tree against a base commit, and against a budget if there is one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from rankgate.decisions import recorded_timing
from rankgate.gates.gate import Gate, GateTest, live_scorers
from rankgate.suite.plan import Subject
from rankgate.suite.record import Fact, Finding, fact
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
    scorer, limits, base, ratio = suite.runs.live(name), suite.settings.latency, suite.base, None
    assert scorer
    earlier, budget = _in_base(suite, name), limits.max_p95_ms.get(name)
    wanted = budget or scorer.can_change_unseen or (driver and driver.insists) or suite.options.record
    if base and earlier and not wanted and base.is_identical(scorer, earlier):
        suite.log.note("not timed", scorer=name, base=base.ref)
        return Finding()
    samples = workload_of(suite, name)
    with stopwatch(suite, scorer, samples) as watch:
        faults = driver.drive(watch) if driver else []
        timing = watch.timing()
        if base and earlier:
            with stopwatch(suite, earlier, samples, base.place) as reference:
                ratio = in_turns(watch, reference, [limits.max_ratio], limits.max_rounds)
                reference.timing()
        if suite.options.record and scorer.settings.recorded:
            recorded_timing.record(suite, name, watch, samples)
    cost = hourly_cost(suite, name, timing)
    suite.log.note(
        "latency", scorer=name, cost=cost, timing=timing.model_dump(), ratio=ratio and ratio.model_dump()
    )
    if not suite.options.base:
        suite.log.note("no base")
    if budget and timing.p95_ms > budget:
        faults.append(fact("over budget", scorer=name, p95_ms=timing.p95_ms, limit=budget))
    if ratio and not (holds := ratio.within(limits.max_ratio)):
        about = {
            "scorer": name,
            "base": suite.options.base,
            "ratio": ratio.model_dump(),
            "limit": limits.max_ratio,
        }
        faults.append(fact("too noisy" if holds is None else "slower", **about))
    figures = timing.model_dump(exclude_none=True, exclude={"medians_ms"})
    figures |= {"ratio_to_base": ratio.ratio} if ratio else {}
    advice = fact("change limit", marker="latency", base=suite.options.base)
    return Finding(subject=name, faults=faults, advice=advice, figures=figures)


def _in_base(suite: Suite, name: str) -> LiveSystem | None:
    """A renamed scorer is timed against the one that it was."""
    if not (base := suite.base):
        return None
    continued = (suite.at_base(Subject(name, source).key()) for source in suite.plan.sources)
    for old in (
        name,
        suite.settings.latency.replaces.get(name),
        *(each.scorer for each in continued if each),
    ):
        if old in base.plan.settings.scorers and (scorer := base.runs.live(old)):
            return scorer
    suite.log.note("new scorer", scorer=name, base=base.ref)
    return None


def _cases(suite: Suite) -> Iterator[GateTest]:
    live = live_scorers(suite)
    for name in suite.settings.scorers:
        if name in live:
            yield GateTest(slug(name), name)
        elif suite.runs.system(name).settings.recorded:
            suite.log.note("recorded", scorer=name)


GATE = Gate(
    "rankgate_latency", "latency", "a scorer's speed, against another commit or a budget", _cases, judge
)
