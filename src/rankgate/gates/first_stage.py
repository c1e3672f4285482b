"""The first stage's own gate: its recall at the candidate depth, so that its faults are not blamed on a reranker."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from rankgate.decisions.defaults import decisions_on
from rankgate.gates import baselined
from rankgate.gates.gate import Gate, GateTest
from rankgate.metrics.measures import Metric
from rankgate.stats.comparison import Change
from rankgate.stats.figures import Figure
from rankgate.store.baseline_file import Header
from rankgate.store.rankings import Compared, Rankings
from rankgate.suite.plan import Source, Subject
from rankgate.suite.record import Finding
from rankgate.suite.suite import Suite
from rankgate.systems.replay import FIRST_STAGE

RECALL = Metric("recall")


def measure(suite: Suite, subject: Subject) -> Rankings:
    limits = partial(_figures, suite.settings.quality.max_mean_drop)
    output = suite.runs.output(subject)
    header = Header(packages=baselined.packages(suite, subject))
    corpus = partial(suite.lists.corpus, subject.source)
    return Rankings(subject.key("recall"), header, output, [RECALL], limits, depth=0, corpus=corpus)


def _figures(limit: float, compared: Compared) -> Iterator[Figure]:
    yield baselined.figure("mean", compared, RECALL, limit, account=RECALL.key)
    for query, (before, now) in compared.real.changes(RECALL).items():
        if before and not now:
            yield Figure("unanswered", str(RECALL), {query: Change(before, now)}, 0.0, query)


def judge(suite: Suite, source: Source) -> Finding:
    subject = Subject(FIRST_STAGE, source)
    baselined.require_baseline(suite, subject.key("recall"), f"the first stage of {source}")
    today = measure(suite, subject)
    outcome = baselined.check(suite, subject, today, baselined.base_results(suite, today))
    depth = suite.plan.sources[source].top_k
    suite.log.note("recall", source=str(source), depth=depth, recall=today.evaluation.mean(RECALL))
    _note_stale_decisions(suite, source)
    found = baselined.ranking_finding(suite, subject, today, outcome, lambda _: True)
    return found.model_copy(update={"subject": f"the first stage of {source} (its top {depth})"})


def _note_stale_decisions(suite: Suite, source: Source) -> None:
    latest = {(d.profile, d.challenger.name, d.incumbent.name): d for d in decisions_on(suite)}
    for decision in (each for each in latest.values() if not each.permits_flip):  # The flip gate has those.
        used = {
            name: each for name, each in decision.grounds.items() if name.startswith(f"{source.dataset}/")
        }
        replaced = any(Source(*name.split("/")) not in suite.plan.sources for name in used)
        if replaced or (str(source) in used and used[str(source)].hash != suite.lists.of(source).hash):
            suite.log.note("decide again", command=decision.command)


GATE = Gate(
    "rankgate_first_stage",
    "first_stage",
    "the first stage's recall against its baseline",
    lambda suite: (
        GateTest(source.id, source) for source in suite.plan.sources if suite.is_gated(source, "recall")
    ),
    judge,
    stores="recall",
)
