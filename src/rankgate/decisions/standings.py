"""What each scorer enters on the leaderboard, and how the entries are read back from a run's record."""

from __future__ import annotations

from typing import NamedTuple

from rankgate.decisions import recorded_timing
from rankgate.decisions.contest import has_first_stage, queries_on
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import Metric
from rankgate.record.details import LatencyResult, RecordedTiming
from rankgate.record.results import LeaderboardResult, ProbeResult
from rankgate.record.run_record import RunRecord
from rankgate.stats.latency import Timing
from rankgate.stats.leaderboard import BASES, TOKENS, LeaderboardEntry
from rankgate.suite.plan import Plan, Subject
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


def log_entries(suite: Suite, subject: Subject) -> None:
    """Log the subject's entry and its first stage's, and any times that its recording has."""
    if is_entered(suite.plan, subject):
        entrants = [subject]
        if has_first_stage(suite.lists.of(subject.source)) and suite.runs.output(subject).has_floor:
            entrants.append(Subject(FIRST_STAGE, subject.source))
        for entrant in entrants:
            found = entry(suite, entrant, suite.runs.output(entrant))
            suite.log.note(LeaderboardResult(subject=str(entrant), source=str(entrant.source), entry=found))

    timed = None if suite.options.record else recorded_timing.stored(suite, subject.scorer)
    if timed:
        cost = hourly_cost(suite, subject.scorer, timed.timing)
        suite.log.note(
            RecordedTiming(
                scorer=subject.scorer, timing=timed.timing, hardware=timed.hardware, cost_per_1000=cost
            )
        )


def is_entered(plan: Plan, subject: Subject) -> bool:
    """Whether it is on the leaderboard, where a dataset is under its first first stage. `matrix` has the others."""
    same_dataset = [source for source in plan.sources if source.dataset == subject.source.dataset]
    return subject.source == same_dataset[0]


def entry(suite: Suite, subject: Subject, output: Output) -> LeaderboardEntry:
    queries = {basis: queries_on(suite.lists.of(subject.source), basis) for basis in BASES}
    metrics = list(dict.fromkeys([suite.plan.metrics[0], TOP_1]))
    evaluation = evaluate(output.run, output.candidates.labels, metrics)
    usages = [result.usage or {} for result in output.results if result.scores or result.passages]
    tokens = {}
    for kind in TOKENS:
        if usages and all(kind in usage for usage in usages):
            tokens[kind] = sum(usage[kind] for usage in usages)
    return LeaderboardEntry(
        scorer=subject.scorer,
        dataset=subject.source.dataset,
        group=suite.settings.datasets[subject.source.dataset].group,
        reranks=subject.scorer != FIRST_STAGE,
        queries={basis: len(names) for basis, names in queries.items()},
        means={basis: evaluation.means(names) for basis, names in queries.items()},
        cost_per_1000=output.cost_per_1000,
        tokens=tokens,
    )


def entries(record: RunRecord) -> list[LeaderboardEntry]:
    """Return the run's entries, with the times and probes that it measured in other gates."""
    aurocs = {}
    for probe in record.of_kind(ProbeResult):
        if "auroc" in probe.reading.figures:
            aurocs[probe.subject] = probe.reading.figures["auroc"]
    found = []
    for result in record.of_kind(LeaderboardResult):
        timed = times(record, result.entry.scorer, result.source)
        own_cost = result.entry.cost_per_1000
        measured = {
            "median_ms": timed.median_ms,
            "cost_per_1000": timed.cost_per_1000 if own_cost is None else own_cost,
            "auroc": aurocs.get(result.subject),
        }
        found.append(result.entry.model_copy(update=measured))
    return found


def times(record: RunRecord, scorer: str, source: str) -> ScorerTimes:
    """Return a scorer's times in this run, or else those in its recording."""
    for live in record.of_kind(LatencyResult):
        if live.scorer == scorer:
            return ScorerTimes(live.timing, live.timing.medians_ms.get(source), live.cost_per_1000)
    for recorded in record.of_kind(RecordedTiming):
        if recorded.scorer == scorer:
            median_ms = recorded.timing.medians_ms.get(source)
            return ScorerTimes(recorded.timing, median_ms, recorded.cost_per_1000, recorded.hardware)
    return ScorerTimes()
