"""The drift gate: for queries with no labels, how much a change could have cost at worst."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rankgate.errors import RankgateError
from rankgate.gates import baselined, shifts
from rankgate.gates.drift_evidence import DriftEvidence
from rankgate.gates.gate import Gate, GateTest
from rankgate.metrics.measures import NDCG_10
from rankgate.stats.comparison import EPSILON
from rankgate.stats.drift import Drift
from rankgate.store.baseline_file import Baseline, Header, Key, Ranked
from rankgate.store.measurement import BaselineCheck, BaselineResult
from rankgate.store.rankings import DEPTH, Compared, Rankings
from rankgate.suite.plan import Subject
from rankgate.suite.record import Finding, fact
from rankgate.suite.suite import Suite

_SHOWN = 5


@dataclass
class Unlabelled:
    """Rankings that are held to no figure, so that recording them again never takes a reason."""

    rankings: Rankings
    evidence: DriftEvidence
    key: Key
    header: Header
    to_store: bool
    only: str | None = None

    @property
    def names(self) -> Collection[str]:
        return self.rankings.names

    def align(self, baseline: Baseline) -> Baseline:
        return self.rankings.align(baseline)

    def against(self, baseline: Baseline) -> Compared:
        compared = self.rankings.against(baseline)
        stored = compared.unchanged if self.to_store else {}
        unchanged = {name: line for name, line in stored.items() if self._is_good_evidence(line)}
        return replace(compared, figures=[], removed=[], unchanged=unchanged)

    def line(self, name: str) -> Ranked:
        line = self.rankings.line(name)
        return line.model_copy(update={"homes": self.evidence.corpus.stored_homes(line.ids)})

    def _is_good_evidence(self, stored: Ranked) -> bool:
        """Here the scores count too, since later they must show that the scorer has not changed."""
        output = self.rankings.output
        ranking = output.run.get(stored.query)
        scores = dict(zip(ranking.ids, ranking.scores, strict=True)) if ranking else {}
        same_scores = output.tolerance.covers_all(stored.scores, [scores[doc] for doc in stored.ids])
        return same_scores and stored.homes == self.evidence.corpus.stored_homes(stored.ids)


def judge(suite: Suite, subject: Subject, *, strict: bool = False) -> Finding:
    """With `strict`, drift that was recorded since the base fails too."""
    baselined.require_baseline(suite, subject.key("drift"), f"the unlabelled queries of {subject}")
    with baselined.naming_packages(suite, subject.key("drift")):
        output = suite.runs.unlabelled(subject)
    if not output:
        return Finding(subject=str(subject))
    rankings = baselined.rankings(suite, subject, "drift", output, [NDCG_10])
    today = _with_evidence(suite, subject, rankings, to_store=suite.options.update)
    outcome = baselined.check(suite, subject, today)
    if outcome.refused:
        return baselined.finding(suite, subject, outcome, lambda _: True)

    findings = []
    for result in outcome.results:
        commit = result.reference.commit
        if commit and commit != suite.options.base:
            continue
        if gone := _gone(suite, subject, result):
            suite.log.note("unlabelled removed", subject=str(subject), queries=gone)
        if result.held.lines:
            may_fail = strict or not (commit or suite.options.update)
            findings.append(_against(suite, subject, today, result.held, commit, may_fail=may_fail))
    if _may_be_excused(suite, today, outcome) and (at_base := _as_the_base_runs(suite, subject, today)):
        findings.append(_against(suite, subject, today, at_base, suite.options.base or "", may_fail=True))
    failures_first = sorted(findings, key=lambda finding: finding.holds)
    found = failures_first[0] if findings else Finding(subject=str(subject))

    if outcome.unrecorded and not suite.options.update:
        faults = [*found.faults, fact("queries added", subject=str(subject), queries=outcome.unrecorded)]
        found = found.model_copy(update={"faults": faults, "advice": found.advice or fact("record")})
        return found if found.topic else baselined.blame(found, subject, "labels")
    return found


def _with_evidence(suite: Suite, subject: Subject, rankings: Rankings, *, to_store: bool) -> Unlabelled:
    """With `to_store`, its header and lines hold all that a later run needs to tell what the documents changed."""
    evidence, output = DriftEvidence(suite, subject, rankings), rankings.output
    origin: dict[str, Any] = {
        "first_stage": output.candidates.first_stage,
        "documents": output.candidates.documents,
    }
    # Where every candidate's score is stored, the scores alone show that the documents are the cause.
    stores_every_score = not output.cuts and all(len(ranking.ids) <= DEPTH for ranking in output.run.values())
    if to_store and not (evidence.has_own_stage and stores_every_score):
        origin["corpus"] = evidence.corpus.listing()
    return Unlabelled(rankings, evidence, rankings.key, rankings.header.model_copy(update=origin), to_store)


def _against(
    suite: Suite, subject: Subject, today: Unlabelled, compared: Compared, commit: str, *, may_fail: bool
) -> Finding:
    """Return the finding against one baseline. Drift that does not fail is logged."""
    limit = suite.settings.drift.max_worst_loss
    drift = Drift.of(shifts.shifts(compared))
    about = {"subject": str(subject), "limit": limit, "drift": drift.model_dump(), "base": commit}
    found = Finding(subject=str(subject), figures=drift.model_dump(exclude={"moved_most", "queries"}))
    if drift.worst_loss <= limit + EPSILON:
        if not commit:
            suite.log.note("drift", **about)
        return found
    if not may_fail:
        suite.log.note("drift recorded", **about)
        return found

    unexcused = today.evidence.unexcused(compared)
    counted = Drift.of(unexcused.shifts)
    if counted.worst_loss <= limit + EPSILON:
        suite.log.note("drift by documents", **about)
        return found
    details = baselined.differences_from(today.rankings, compared.header)
    details += baselined.changed_packages(compared.header)
    if compared.header.documents != today.header.documents:
        details.append(fact("documents do not explain"))
    worst = {name: unexcused.shifts[name].worst_loss for name in counted.moved_most[:_SHOWN]}
    failure = {
        "faults": [fact("drifted", **about | {"drift": counted.model_dump()}, cause=unexcused.cause)],
        "moved": shifts.moved(today.rankings, compared, worst, show_text=suite.show_text),
        "details": details,
        "advice": fact("record drift"),
    }
    return baselined.blame(found.model_copy(update=failure), subject, unexcused.cause)


def _may_be_excused(suite: Suite, today: Unlabelled, outcome: BaselineCheck[Compared]) -> bool:
    """Whether the documents differ from the baseline's, and no drift has been recorded since the base."""
    if (
        suite.options.update
        or not outcome.stored
        or outcome.stored.header.documents == today.header.documents
    ):
        return False
    return all(result.reference.is_own for result in outcome.results)


def _as_the_base_runs(suite: Suite, subject: Subject, today: Unlabelled) -> Compared | None:
    """Return today's rankings beside the base's own. A document that the base has too can excuse nothing then."""
    base, earlier = suite.base, suite.at_base(today.key)
    if not (base and earlier):
        return None
    try:
        output = base.runs.unlabelled(earlier)
    except RankgateError as error:
        suite.log.note("base cannot run", subject=str(earlier), base=base.ref, cause=error.cause)
        return None
    if not output:
        return None
    settings = base.runs.system(earlier.scorer).settings.identity()
    header = today.rankings.header.model_copy(update={"settings": settings})
    corpus = partial(base.runs.lists.corpus, earlier.source)
    rankings = replace(today.rankings, header=header, output=output, corpus=corpus)
    theirs = _with_evidence(suite, subject, rankings, to_store=True)
    baseline = Baseline(today.key, theirs.header, {name: theirs.line(name) for name in theirs.names})
    compared = today.against(today.align(baseline))
    return compared if compared.lines else None


def _gone(suite: Suite, subject: Subject, result: BaselineResult[Compared]) -> list[str]:
    """Return the stored queries that no gate watches now. One that has got a label is watched by the others."""
    labelled = suite.runs.questions(subject.source, "quality")
    stored = result.reference.baseline.lines.items()
    return [name for name, line in stored if name not in result.held.lines and not labelled.id_of(line.text)]


GATE = Gate(
    "rankgate_drift",
    "drift",
    "the top 10 of unlabelled queries against its baseline",
    lambda suite: (
        GateTest(each.id, each) for each in suite.plan.subjects if suite.is_gated(each.source, "drift")
    ),
    judge,
    stores="drift",
)
