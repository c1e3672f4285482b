"""The first stage's own gate: its recall at the candidate depth, so that its faults are not blamed on a reranker."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from rankgate.decisions.decision import Decision
from rankgate.decisions.defaults import decisions_on
from rankgate.gates.common import baselines, findings, measuring
from rankgate.gates.common.gate import Gate, GateTest
from rankgate.metrics.measures import Metric
from rankgate.record.attention import DecideAgain
from rankgate.record.details import FirstStageRecall
from rankgate.record.finding import Finding
from rankgate.stats.figures import Figure
from rankgate.store.baseline_file import Header
from rankgate.store.compared import Compared
from rankgate.store.rankings import Rankings
from rankgate.suite.lists import Lists
from rankgate.suite.plan import Source, Subject
from rankgate.suite.suite import Suite
from rankgate.systems.replay import FIRST_STAGE

RECALL = Metric("recall")


def measure(suite: Suite, subject: Subject) -> Rankings:
    return Rankings(
        key=subject.key("recall"),
        output=suite.runs.output(subject),
        header=Header(packages=measuring.packages(suite, subject)),
        metrics=[RECALL],
        figures=partial(_figures, suite.settings.quality.max_mean_drop),
        depth=0,  # Only the relevant passages matter, and not their order.
        corpus=partial(suite.lists.corpus, subject.source),
    )


def _figures(limit: float, compared: Compared) -> Iterator[Figure]:
    yield compared.figure("mean", RECALL, limit, account=RECALL.key)
    for query, change in compared.real.changes(RECALL).items():
        if change.before and not change.now:
            yield Figure("unanswered", str(RECALL), {query: change}, 0.0, query)


def judge(suite: Suite, source: Source) -> Finding:
    subject = Subject(FIRST_STAGE, source)
    name = f"the first stage of {source}"
    baselines.require_baseline(suite, subject.key("recall"), name)
    today = measure(suite, subject)
    checked = baselines.check(suite, subject, today, baselines.base_results(suite, today))

    depth = suite.plan.sources[source].top_k
    suite.log.note(FirstStageRecall(source=str(source), depth=depth, recall=today.evaluation.mean(RECALL)))
    for decision in _stale_refusals(decisions_on(suite), suite.lists, source):
        suite.log.note(DecideAgain(command=decision.command))
    found = findings.ranking_finding(subject, today, checked, show_text=suite.show_text)
    return found.model_copy(update={"subject": f"{name} (its top {depth})"})


def _stale_refusals(decisions: list[Decision], lists: Lists, source: Source) -> Iterator[Decision]:
    """Yield the latest decisions against a flip that were made on other candidates. The flip gate has the others."""
    latest = {}
    for decision in decisions:
        latest[decision.profile, decision.challenger.name, decision.incumbent.name] = decision
    for decision in latest.values():
        if decision.permits_flip:
            continue
        used = [Source(*name.split("/")) for name in decision.grounds]
        stage_is_gone = any(old.dataset == source.dataset and old not in lists.plan.sources for old in used)
        lists_changed = source in used and decision.grounds[str(source)].hash != lists.of(source).hash
        if stage_is_gone or lists_changed:
            yield decision


def _tests(suite: Suite) -> list[GateTest]:
    return [GateTest(source.id, source) for source in suite.plan.sources if suite.is_gated(source, "recall")]


GATE = Gate(
    "rankgate_first_stage",
    "first_stage",
    "the first stage's recall against its baseline",
    _tests,
    judge,
    stores="recall",
)
