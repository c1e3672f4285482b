"""The drift gate: for queries with no labels, how much a change could have cost at worst."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rankgate.gates import baselined, shifts
from rankgate.gates.drift_evidence import ChangedPassages, CorpusIndex, scores_agree
from rankgate.gates.gate import Case, Gate
from rankgate.metrics.measures import NDCG_10
from rankgate.stats.comparison import EPSILON
from rankgate.stats.drift import Drift, Shift
from rankgate.store.baseline import Baseline, Header, Key, Ranked
from rankgate.store.measurement import Result
from rankgate.store.rankings import DEPTH, Compared, Rankings
from rankgate.suite.plan import Subject
from rankgate.suite.record import Finding, fact
from rankgate.suite.suite import Suite
from rankgate.systems.system import Output

_SHOWN = 5
_OWN_STAGES = ("bm25", "dense", "hybrid")


@dataclass
class Unlabelled:
    """Rankings that are held to no figure, so that recording them again never takes a reason."""

    rankings: Rankings
    corpus: CorpusIndex
    key: Key
    header: Header
    updating: bool
    only: str | None = None

    @property
    def names(self) -> Collection[str]:
        return self.rankings.names

    def align(self, baseline: Baseline) -> Baseline:
        return self.rankings.align(baseline)

    def against(self, baseline: Baseline) -> Compared:
        compared = self.rankings.against(baseline)
        stored = compared.unchanged if self.updating else {}
        unchanged = {name: line for name, line in stored.items() if self._is_good_evidence(line)}
        return replace(compared, figures=[], removed=[], unchanged=unchanged)

    def line(self, name: str) -> Ranked:
        line = self.rankings.line(name)
        return line.model_copy(update={"homes": self.corpus.stored_homes(line.ids)})

    def _is_good_evidence(self, stored: Ranked) -> bool:
        """Here the scores count too, since later they must show that the scorer has not changed."""
        output = self.rankings.output
        ranking = output.run.get(stored.query)
        scores = dict(zip(ranking.ids, ranking.scores, strict=True)) if ranking else {}
        same_scores = output.tolerance.covers_all(stored.scores, [scores[doc] for doc in stored.ids])
        return same_scores and stored.homes == self.corpus.stored_homes(stored.ids)


class Unexcused(NamedTuple):
    """The drift that is held to the limit, by query, and its cause."""

    shifts: dict[str, Shift]
    cause: str


def judge(suite: Suite, subject: Subject, *, strict: bool = False) -> Finding:
    """With `strict`, drift that was recorded since the base fails too."""
    baselined.require_baseline(suite, subject.key("drift"), f"the unlabelled queries of {subject}")
    with baselined.naming_packages(suite, subject.key("drift")):
        output = suite.runs.unlabelled(subject)
    if not output:
        return Finding(subject=str(subject))
    today = _measure(suite, subject, output)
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
            findings.append(_against(suite, subject, today, result, may_fail=may_fail))
    failures_first = sorted(findings, key=lambda finding: finding.holds)
    found = failures_first[0] if findings else Finding(subject=str(subject))

    if outcome.unrecorded and not suite.options.update:
        faults = [*found.faults, fact("queries added", subject=str(subject), queries=outcome.unrecorded)]
        found = found.model_copy(update={"faults": faults, "advice": found.advice or fact("record")})
        return found if found.topic else baselined.blame(found, subject, "labels")
    return found


def _measure(suite: Suite, subject: Subject, output: Output) -> Unlabelled:
    rankings = baselined.rankings(suite, subject, "drift", output, [NDCG_10])
    retrieves = suite.runs.system(subject.scorer).retrieves
    corpus = CorpusIndex(rankings.corpus, output, own_chunks=retrieves)
    lists = output.candidates
    origin: dict[str, Any] = {"first_stage": lists.first_stage, "documents": lists.documents}
    # Where every candidate's score is stored, the scores alone show that the documents are the cause.
    stores_every_score = not output.cuts and all(len(ranking.ids) <= DEPTH for ranking in output.run.values())
    if suite.options.update and not (_has_own_stage(suite, subject) and stores_every_score):
        origin["corpus"] = corpus.listing()
    rankings.header = rankings.header.model_copy(update=origin)
    return Unlabelled(rankings, corpus, rankings.key, rankings.header, suite.options.update)


def _against(
    suite: Suite, subject: Subject, today: Unlabelled, result: Result[Compared], *, may_fail: bool
) -> Finding:
    """Return the finding against one baseline. Drift that does not fail is logged."""
    limit, commit = suite.settings.drift.max_worst_loss, result.reference.commit
    every_shift = shifts.shifts(result.held)
    drift = Drift.of(every_shift)
    about: dict[str, Any] = {
        "subject": str(subject),
        "limit": limit,
        "drift": drift.model_dump(),
        "base": commit,
    }
    found = Finding(subject=str(subject), figures=drift.model_dump(exclude={"moved_most", "queries"}))
    if drift.worst_loss <= limit + EPSILON:
        if not commit:
            suite.log.note("drift", **about)
        return found
    if not may_fail:
        suite.log.note("drift recorded", **about)
        return found

    unexcused = _unexcused(suite, subject, today, result, every_shift)
    counted = Drift.of(unexcused.shifts)
    if counted.worst_loss <= limit + EPSILON:
        suite.log.note("drift by documents", **about)
        return found
    details = baselined.differences_from(today.rankings, result)
    details += baselined.changed_packages(result.reference.baseline.header)
    if result.reference.baseline.header.documents != today.header.documents:
        details.append(fact("documents do not explain"))
    worst = {name: unexcused.shifts[name].worst_loss for name in counted.moved_most[:_SHOWN]}
    failure = {
        "faults": [fact("drifted", **about | {"drift": counted.model_dump()}, cause=unexcused.cause)],
        "moved": shifts.moved(today.rankings, result.held, worst, show_text=suite.show_text),
        "details": details,
        "advice": fact("record drift"),
    }
    return baselined.blame(found.model_copy(update=failure), subject, unexcused.cause)


def _unexcused(
    suite: Suite, subject: Subject, today: Unlabelled, result: Result[Compared], every_shift: dict[str, Shift]
) -> Unexcused:
    system, stored = suite.runs.system(subject.scorer), result.reference.baseline.header
    itself = "pipeline" if system.retrieves else "scorer" if system.reranks else "first stage"
    if baselined.differences_from(today.rankings, result):
        return Unexcused(every_shift, itself)
    if stored.first_stage != today.header.first_stage:
        return Unexcused(every_shift, itself if system.retrieves else "first stage")
    if itself == "scorer":
        pointwise = system.scorer is None or system.scorer.traits.pointwise
        if not scores_agree(today.rankings, result.held, pointwise=pointwise):
            return Unexcused(every_shift, "scorer")

    own_stage = _has_own_stage(suite, subject)
    cause = itself if system.retrieves or own_stage else "first stage"
    # Candidates that come with the queries are the whole corpus, so any change of them would look like its own.
    if stored.documents == today.header.documents or suite.plan.sources[subject.source].kind == "given":
        return Unexcused(every_shift, cause)
    if own_stage and not system.reranks:
        return Unexcused(dict.fromkeys(every_shift, shifts.UNMOVED), cause)
    changed = ChangedPassages(today.rankings, result.held, stored, today.corpus)
    what_is_left = changed.behind_own_stage if own_stage else changed.of_the_others
    return Unexcused({name: what_is_left(name) for name in every_shift}, cause)


def _has_own_stage(suite: Suite, subject: Subject) -> bool:
    """Whether rankgate finds the candidates, so that only its settings and the documents can change them."""
    retrieves = suite.runs.system(subject.scorer).retrieves
    return not retrieves and suite.plan.sources[subject.source].kind in _OWN_STAGES


def _gone(suite: Suite, subject: Subject, result: Result[Compared]) -> list[str]:
    """Return the stored queries that no gate watches now. One that has got a label is watched by the others."""
    labelled = suite.runs.questions(subject.source, "quality")
    stored = result.reference.baseline.lines.items()
    return [name for name, line in stored if name not in result.held.lines and not labelled.id_of(line.text)]


GATE = Gate(
    "rankgate_drift",
    "drift",
    "the top 10 of unlabelled queries against its baseline",
    lambda suite: (
        Case(each.id, each) for each in suite.plan.subjects if suite.is_gated(each.source, "drift")
    ),
    judge,
    stores="drift",
)
