"""The drift gate: for queries with no labels, how much a change could have cost at worst."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from rankgate.errors import RankgateError
from rankgate.gates.common import baselines, causes, findings, measuring, shifts
from rankgate.gates.common.drift_evidence import DriftEvidence
from rankgate.gates.common.gate import Gate, GateTest
from rankgate.gates.common.moved import MOST_SHOWN
from rankgate.metrics.measures import NDCG_10
from rankgate.record.advice import RecordDrift, RecordQueries
from rankgate.record.attention import BaseCannotRun, DriftRecorded, UnlabelledRemoved
from rankgate.record.clues import DocumentsDoNotExplain
from rankgate.record.fact import Fact
from rankgate.record.faults import Drifted, QueriesAdded
from rankgate.record.finding import Finding
from rankgate.record.notes import DriftByDocuments, DriftWithinLimit
from rankgate.stats.drift import Drift
from rankgate.stats.figures import Figure
from rankgate.store.baseline_file import Baseline, Header, Key, Ranked
from rankgate.store.compared import Compared
from rankgate.store.measurement import BaselineCheck, BaselineResult, Reference
from rankgate.store.questions import Questions
from rankgate.store.rankings import DEPTH, Rankings
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite
from rankgate.systems.first_stages.settings import StageSettings


@dataclass
class Unlabelled:
    """Rankings that are held to the limit on drift alone, so that recording them again never takes a reason."""

    rankings: Rankings
    evidence: DriftEvidence
    limit: float
    key: Key
    header: Header
    to_store: bool
    only: str | None = None

    @classmethod
    def of(cls, rankings: Rankings, stage: StageSettings, limit: float, *, to_store: bool) -> Unlabelled:
        """With `to_store`, its header and lines hold all that a later run needs to tell what the documents changed."""
        evidence = DriftEvidence(rankings, stage)
        output = rankings.output
        # Where every candidate's score is stored, the scores alone show that the documents are the cause.
        stores_every_score = not output.cuts and all(
            len(ranking.ids) <= DEPTH for ranking in output.run.values()
        )
        needs_listing = to_store and not (evidence.has_own_stage and stores_every_score)
        origin = {
            "first_stage": output.candidates.first_stage,
            "documents": output.candidates.documents,
            "corpus": evidence.corpus.listing() if needs_listing else None,
        }
        return cls(
            rankings, evidence, limit, rankings.key, rankings.header.model_copy(update=origin), to_store
        )

    @property
    def names(self) -> Collection[str]:
        return self.rankings.names

    def align(self, baseline: Baseline) -> Baseline:
        return self.rankings.align(baseline)

    def against(self, baseline: Baseline) -> Compared:
        compared = self.rankings.against(baseline)
        unchanged = {}
        if self.to_store:
            unchanged = {
                name: line for name, line in compared.unchanged.items() if self._is_good_evidence(line)
            }
        drift = partial(self._drift, compared) if compared.lines else None
        return replace(compared, figures=[], removed=[], unchanged=unchanged, drift=drift)

    def line(self, name: str) -> Ranked:
        line = self.rankings.line(name)
        return line.model_copy(update={"homes": self.evidence.corpus.stored_homes(line.ids)})

    def _drift(self, compared: Compared) -> Figure:
        whole = shifts.worst_case(shifts.shifts(compared), self.limit)
        # Evidence may mean reading the whole corpus, so it is only sought where it is needed.
        return self.evidence.figure(compared, self.limit, compared.lines) if whole.is_past_limit else whole

    def _is_good_evidence(self, stored: Ranked) -> bool:
        """Here the scores count too, since later they must show that the scorer has not changed."""
        output = self.rankings.output
        ranking = output.run.get(stored.query)
        scores = dict(zip(ranking.ids, ranking.scores, strict=True)) if ranking else {}
        same_scores = output.tolerance.covers_all(stored.scores, [scores[doc] for doc in stored.ids])
        return same_scores and stored.homes == self.evidence.corpus.stored_homes(stored.ids)


def judge(suite: Suite, subject: Subject, *, strict: bool = False) -> Finding:
    """With `strict`, drift that was recorded since the base fails too."""
    key = subject.key("drift")
    baselines.require_baseline(suite, key, f"the unlabelled queries of {subject}")
    with measuring.naming_packages(suite.store, key):
        output = suite.runs.unlabelled(subject)
    if not output:
        return Finding(subject=str(subject))
    rankings = measuring.rankings(suite, subject, "drift", output, [NDCG_10])
    stage = suite.plan.sources[subject.source]
    today = Unlabelled.of(rankings, stage, suite.settings.drift.max_worst_loss, to_store=suite.options.update)
    checked = baselines.check(suite, subject, today, strict=strict)
    if checked.refused:
        return findings.finding(subject, output, checked)

    results = [result for result in checked.results if result.reference.commit in ("", suite.options.base)]
    for result in results:
        if gone := _gone(result, suite.runs.questions(subject.source, "quality")):
            suite.log.note(UnlabelledRemoved(subject=str(subject), queries=gone))
    if not suite.options.update and _may_be_excused(today, checked):
        results += _against_the_base_as_it_runs(suite, today, stage)

    found = []
    for result in results:
        if result.held.lines:
            finding, facts = _read(subject, today, result, show_text=suite.show_text)
            found.append(finding)
            suite.log.note(*facts)
    failures_first = sorted(found, key=lambda finding: finding.holds)
    finding = failures_first[0] if found else Finding(subject=str(subject))
    if checked.unrecorded and not suite.options.update:
        return _with_added_queries(finding, subject, checked.unrecorded)
    return finding


def _read(
    subject: Subject, today: Unlabelled, result: BaselineResult[Compared], *, show_text: bool
) -> tuple[Finding, list[Fact]]:
    """Return the finding against one baseline, and what to log of any drift that does not fail."""
    name = str(subject)
    base = result.reference.commit
    moves = shifts.shifts(result.held)
    drift = Drift.of(moves)
    finding = Finding(subject=name, figures=drift.model_dump(exclude={"moved_most", "queries"}))
    if result.drifted:
        return _failure(finding, subject, today, result, show_text=show_text), []
    if not shifts.worst_case(moves, today.limit).is_past_limit:
        return finding, [] if base else [DriftWithinLimit(subject=name, drift=drift)]
    kind = DriftRecorded if result.drifted is None else DriftByDocuments
    return finding, [kind(subject=name, base=base, drift=drift)]


def _failure(
    finding: Finding,
    subject: Subject,
    today: Unlabelled,
    result: BaselineResult[Compared],
    *,
    show_text: bool,
) -> Finding:
    compared = result.held
    left, cause = today.evidence.unexcused(compared)
    drift = Drift.of(left)
    clues = causes.differences_from(today.rankings, compared.header) + causes.changed_packages(
        compared.header
    )
    if compared.header.documents != today.header.documents:
        clues.append(DocumentsDoNotExplain())
    worst = {name: left[name].worst_loss for name in drift.moved_most[:MOST_SHOWN]}
    fault = Drifted(
        subject=str(subject), base=result.reference.commit, drift=drift, limit=today.limit, cause=cause
    )
    failure = {
        "faults": [fault],
        "moved": shifts.moved(today.rankings, compared, worst, show_text=show_text),
        "details": clues,
        "advice": RecordDrift(),
    }
    return findings.blame(finding.model_copy(update=failure), subject, cause)


def _with_added_queries(finding: Finding, subject: Subject, added: list[str]) -> Finding:
    faults = [*finding.faults, QueriesAdded(subject=str(subject), queries=added)]
    if not finding.holds:
        return finding.model_copy(update={"faults": faults})
    return findings.blame(
        finding.model_copy(update={"faults": faults, "advice": RecordQueries()}), subject, "labels"
    )


def _may_be_excused(today: Unlabelled, checked: BaselineCheck[Compared]) -> bool:
    """Whether the documents differ from the baseline's, and no drift has been recorded since the base."""
    if not checked.stored or checked.stored.header.documents == today.header.documents:
        return False
    return all(result.reference.is_own for result in checked.results)


def _against_the_base_as_it_runs(
    suite: Suite, today: Unlabelled, stage: StageSettings
) -> list[BaselineResult[Compared]]:
    """Return today's rankings beside the base's own. A document that the base has too can excuse nothing then."""
    base = suite.base
    earlier = suite.at_base(today.key)
    if not (base and earlier):
        return []
    try:
        output = base.runs.unlabelled(earlier)
    except RankgateError as error:
        suite.log.note(BaseCannotRun(subject=str(earlier), base=base.ref, cause=error.cause))
        return []
    if not output:
        return []
    settings = base.runs.system(earlier.scorer).settings.identity()
    header = today.rankings.header.model_copy(update={"settings": settings})
    corpus = partial(base.runs.lists.corpus, earlier.source)
    rankings = replace(today.rankings, header=header, output=output, corpus=corpus)
    theirs = Unlabelled.of(rankings, stage, today.limit, to_store=True)
    baseline = Baseline(today.key, theirs.header, {name: theirs.line(name) for name in theirs.names})
    return [suite.store.hold(today, Reference(today.align(baseline), base.ref, live=True))]


def _gone(result: BaselineResult[Compared], labelled: Questions) -> list[str]:
    """Return the stored queries that no gate watches now. One that has got a label is watched by the others."""
    stored = result.reference.baseline.lines
    return [
        name for name in stored if name not in result.held.lines and not labelled.id_of(stored[name].text)
    ]


def _tests(suite: Suite) -> list[GateTest]:
    subjects = [subject for subject in suite.plan.subjects if suite.is_gated(subject.source, "drift")]
    return [GateTest(subject.id, subject) for subject in subjects]


GATE = Gate(
    "rankgate_drift",
    "drift",
    "the top 10 of unlabelled queries against its baseline",
    _tests,
    judge,
    stores="drift",
)
