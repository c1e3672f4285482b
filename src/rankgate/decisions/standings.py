"""What each scorer enters on the leaderboard, and how the entries are read back from a run's record."""

from __future__ import annotations

from typing import NamedTuple

from rankgate.decisions import recorded_timing
from rankgate.decisions.contest import has_first_stage, queries_on
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import Metric
from rankgate.stats.latency import Timing
from rankgate.stats.leaderboard import BASES, TOKENS, LeaderboardEntry
from rankgate.suite.plan import Plan, Subject
from rankgate.suite.record import RunRecord
from rankgate.suite.suite import Suite
from rankgate.suite.timing import hourly_cost
from rankgate.systems.replay import FIRST_STAGE
from rankgate.systems.system import Output

TOP_1 = Metric("top", 1)


class ScorerTimes(NamedTuple):
    timing: Timing | None = None
    """Over all datasets."""
    median_ms: float | None = None
    """On one dataset's own queries."""
    cost_per_1000: float | None = None
    """At an hourly rate."""
    timed_on: str | None = None
    """The hardware, where they come from a recording."""


def note(suite: Suite, subject: Subject) -> None:
    """Logs the subject's entry, and its first stage's."""
    has_floor = has_first_stage(suite.lists.of(subject.source)) and suite.runs.output(subject).has_floor
    names = [subject.scorer, *([FIRST_STAGE] if has_floor else [])]
    for each in (Subject(name, subject.source) for name in names if is_entered(suite.plan, subject)):
        found = entry(suite, each, suite.runs.output(each))
        suite.log.note("entry", subject=str(each), source=str(each.source), entry=found.model_dump())
    if not suite.options.record and (timed := recorded_timing.stored(suite, subject.scorer)):
        about = timed.model_dump(include={"timing", "hardware"})
        suite.log.note(
            "recorded timing",
            scorer=subject.scorer,
            cost=hourly_cost(suite, subject.scorer, timed.timing),
            **about,
        )


def is_entered(plan: Plan, subject: Subject) -> bool:
    """A dataset enters under its first first stage. `rankgate matrix` has the others."""
    return subject.source == next(each for each in plan.sources if each.dataset == subject.source.dataset)


def entry(suite: Suite, subject: Subject, output: Output) -> LeaderboardEntry:
    among = {basis: queries_on(suite.lists.of(subject.source), basis) for basis in BASES}
    evaluation = evaluate(output.run, output.candidates.labels, [*{suite.plan.metrics[0]: 0, TOP_1: 0}])
    used = [result.usage or {} for result in output.results if result.scores or result.passages]
    return LeaderboardEntry(
        scorer=subject.scorer,
        dataset=subject.source.dataset,
        group=suite.settings.datasets[subject.source.dataset].group,
        reranks=subject.scorer != FIRST_STAGE,
        queries={basis: len(names) for basis, names in among.items()},
        means={basis: evaluation.means(names) for basis, names in among.items()},
        cost_per_1000=output.cost_per_1000,
        tokens={
            name: sum(each[name] for each in used)
            for name in TOKENS
            if used and all(name in each for each in used)
        },
    )


def entries(record: RunRecord) -> list[LeaderboardEntry]:
    """With the times and probes that the same run measured."""
    found = []
    for each in record.values("entry"):
        own = LeaderboardEntry.model_validate(each["entry"])
        readings = [probe["reading"]["figures"] for probe in record.values("probe", subject=each["subject"])]
        timed = times(record, own.scorer, each["source"])
        measured = {
            "median_ms": timed.median_ms,
            "cost_per_1000": timed.cost_per_1000 if own.cost_per_1000 is None else own.cost_per_1000,
            "auroc": next((figures["auroc"] for figures in readings if "auroc" in figures), None),
        }
        found.append(own.model_copy(update=measured))
    return found


def times(record: RunRecord, scorer: str, source: str) -> ScorerTimes:
    """As timed in this run, or else as the scorer's recording has them."""
    for each in [*record.values("latency", scorer=scorer), *record.values("recorded timing", scorer=scorer)]:
        timing = Timing.model_validate(each["timing"])
        return ScorerTimes(timing, timing.medians_ms.get(source), each.get("cost"), each.get("hardware"))
    return ScorerTimes()
