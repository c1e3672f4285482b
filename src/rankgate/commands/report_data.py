"""All that a report or an export may show: the last run's record or, with none, the baselines; decisions; git.

No scorer is called, and nothing from an earlier run fills a gap. None means that something was not measured.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankgate.commands.history import Commit, commits
from rankgate.data import public_datasets
from rankgate.data.candidates import CandidateList, Candidates
from rankgate.data.labels import Label, Labels
from rankgate.decisions import standings
from rankgate.decisions.contest import Contest, has_first_stage
from rankgate.decisions.decision import Decision
from rankgate.decisions.defaults import decisions_on
from rankgate.decisions.files import read_defaults
from rankgate.errors import RankgateError
from rankgate.metrics.evaluate import Evaluation, evaluate
from rankgate.metrics.measures import Metric
from rankgate.record.results import ProbeResult
from rankgate.record.run_record import RunRecord
from rankgate.record.saved_output import SavedBaseline
from rankgate.stats.label_evidence import models_in
from rankgate.stats.leaderboard import Basis, LeaderboardEntry
from rankgate.stats.readings import Reading
from rankgate.stats.scorecards import floor_and_ceiling
from rankgate.stats.statistics import Difference
from rankgate.stats.verdict import DEFAULT_MARGIN, Goal, Inference
from rankgate.store.baseline_file import Ranked
from rankgate.suite.last_run import LastRun
from rankgate.suite.plan import Source, Subject
from rankgate.suite.settings import Scope
from rankgate.suite.suite import Suite
from rankgate.systems.cache.score_cache import Responses
from rankgate.systems.replay import FIRST_STAGE
from rankgate.systems.system import Output

NO_RERANKER = "no reranker"


@dataclass(frozen=True)
class Shown:
    """One ranking of a dataset, with the passages and labels that it has of its own."""

    label: str
    output: Output
    evaluation: Evaluation
    has_scores: bool = True
    responses: Callable[[str], list[str]] | None = None
    """The saved responses for a query's text."""

    @cached_property
    def signals(self) -> dict[str, dict[str, Any]]:
        """By query, what a judge said of the whole list. Its `pick` is a passage's id, or None for none of them."""
        found: dict[str, dict[str, Any]] = {}
        for (name, each), result in zip(
            self.output.candidates.lists.items(), self.output.results, strict=False
        ):
            if result.signals:
                found[name] = dict(result.signals)
                if (pick := result.signals.get("pick")) is not None:
                    found[name]["pick"] = each.ids[int(pick)] if pick >= 0 else None
        return found


@dataclass(frozen=True)
class SubjectResults:
    scorer: str
    origin: str
    """The run or the baseline that `now` comes from, or why there is none."""
    now: Shown | None = None
    baseline: Shown | None = None
    """Only where it ranks differently from `now`."""
    changes: dict[str, float] = field(default_factory=dict)
    """By metric, against the baseline."""
    failed: set[str] = field(default_factory=set)
    """The measures on which a gate failed."""
    interval: tuple[float, float] | None = None
    times: standings.ScorerTimes = field(default_factory=standings.ScorerTimes)
    probes: dict[str, Reading] = field(default_factory=dict)

    @property
    def cost_per_1000(self) -> float | None:
        own = self.now.output.cost_per_1000 if self.now else None
        return self.times.cost_per_1000 if own is None else own


@dataclass(frozen=True)
class DatasetEvidence:
    """One dataset under one first stage. With no first stage it has no floor and no ceiling."""

    source: Source
    group: str | None
    attribution: str | None
    candidates: Candidates
    floor: Shown | None
    ceiling: Evaluation | None
    rows: list[SubjectResults]

    @property
    def name(self) -> str:
        return str(self.source)

    @property
    def runs(self) -> list[Shown]:
        every = [self.floor, *(each for row in self.rows for each in (row.baseline, row.now))]
        return list(filter(None, every))


@dataclass(frozen=True)
class ReportData:
    title: str
    root: str
    record: RunRecord | None
    metrics: list[Metric]
    datasets: list[DatasetEvidence]
    entries: list[LeaderboardEntry]
    headline: list[Source]
    """The datasets outside any group, each under its first first stage."""
    defaults: dict[str, str]
    """Each profile's default."""
    profile: str | None
    """The one that `comparisons` follow."""
    comparisons: list[Inference]
    decisions: list[Decision]
    """The newest first."""
    history: list[Commit]
    show_text: bool
    problems: list[str]
    models: dict[str, list[str]]
    """Those that each scorer is made of. None wins on labels that they made."""

    def side_by_side(
        self, sources: Sequence[Source], metrics: Sequence[Metric], basis: Basis
    ) -> tuple[Contest, list[str]] | None:
        """A contest on these datasets, and the scorers that were measured on all of them."""
        chosen = [each for each in self.datasets if each.source in sources]
        outputs = {
            Subject(name, each.source): shown.output
            for each in chosen
            for name, shown in [(FIRST_STAGE, each.floor), *((row.scorer, row.now) for row in each.rows)]
            if shown
        }
        names = dict.fromkeys(subject.scorer for subject in outputs)
        whole = [name for name in names if all(Subject(name, each.source) in outputs for each in chosen)]
        try:
            lists = {each.source: each.candidates for each in chosen}
            contest = Contest(
                lists, outputs.__getitem__, metrics, basis, lambda name: self.models.get(name, [])
            )
            return (contest, whole) if whole else None
        except RankgateError:  # No query is answerable.
            return None


class Gatherer:
    def __init__(self, suite: Suite, *, show_text: bool) -> None:
        self.suite, self.show_text, self.metrics = suite, show_text, suite.plan.metrics
        self.latest = LastRun(suite.root)
        self.last = self.latest.load()
        self.record = self.last or RunRecord()

    def evidence(self) -> ReportData:
        suite, datasets, problems = self.suite, [], []
        for source in filter(suite.is_gated, suite.plan.sources):
            try:
                datasets.append(self._dataset(source))
            except RankgateError as error:
                problems.append(
                    f"{source} is missing from this report: {error.message(show_text=self.show_text)}"
                )
        if problems and not datasets and not self.last:
            raise RankgateError(problems[0])
        accepted = {name: each.name for name, each in read_defaults(suite.store.disk).items()}
        stated = {name: accepted.get(name, each.default) for name, each in suite.settings.profiles.items()}
        found = ReportData(
            title=suite.root.name,
            root=str(suite.root),
            record=self.last and (self.last if self.show_text else self.last.without_text()),
            metrics=self.metrics,
            datasets=datasets,
            entries=standings.entries(self.last) if self.last else list(self._stored_entries(datasets)),
            headline=suite.plan.scope(Scope()),
            defaults={name: default for name, default in stated.items() if default},
            profile=suite.plan.profile(None)[0] if suite.settings.profiles else None,
            comparisons=[],
            decisions=decisions_on(suite)[::-1],
            history=commits(suite.store.history),
            show_text=self.show_text,
            problems=problems,
            models=dict(self._models()),
        )
        return replace(found, comparisons=list(self._comparisons(found)))

    def _models(self) -> Iterator[tuple[str, list[str]]]:
        for name in self.suite.settings.scorers:
            with suppress(RankgateError):  # Its gates have said what is wrong.
                yield name, models_in(self.suite.runs.system(name).settings.identity())

    def _dataset(self, source: Source) -> DatasetEvidence:
        settings, candidates = self.suite.settings, self.suite.lists.of(source)
        dataset, floor, ceiling = settings.datasets[source.dataset], None, None
        row = self._row if self.last else self._stored_row
        rows = [row(Subject(name, source), candidates) for name in settings.scorers if name != FIRST_STAGE]
        only_runs = rows and all(each.now and not each.now.output.has_floor for each in rows)
        if has_first_stage(candidates) and not only_runs:
            floor = self._shown(NO_RERANKER, Output(candidates.floor, candidates, 0.0, 0.0), has_scores=False)
            ceiling = floor_and_ceiling(candidates, self.metrics)[1].evaluation
        return DatasetEvidence(
            source=source,
            group=dataset.group,
            attribution=dataset.attribution or public_datasets.credit(dataset.path),
            candidates=candidates,
            floor=floor,
            ceiling=ceiling,
            rows=rows,
        )

    def _row(self, subject: Subject, candidates: Candidates) -> SubjectResults:
        """Return what the last run recorded of a subject."""
        record = self.record
        findings = [gate.finding for gate in record.failures if gate.finding]
        losses = [loss for finding in findings if finding.subject == str(subject) for loss in finding.losses]
        probes = {}
        for result in record.of_kind(ProbeResult):
            if result.subject == str(subject):
                probes[result.reading.probe] = result.reading.model_copy(update={"samples": result.samples})
        row = SubjectResults(
            scorer=subject.scorer,
            origin="not in this run",
            failed={loss.measure for loss in losses},
            times=standings.times(record, subject.scorer, str(subject.source)),
            probes=probes,
        )

        saved = self.latest.load_output(record, str(subject))
        if not saved:
            crashed = any(gate.error and subject.id in gate.name for gate in record.failures)
            return replace(row, origin="could not be measured") if crashed else row
        output = saved.restore(candidates)
        if not output:
            return replace(row, origin="the data has changed since this run")
        now = self._shown(subject.scorer, output, has_scores=output.candidates is candidates)
        if saved.responses and self.show_text:
            now = replace(now, responses=partial(self._responses, saved.responses))
        interval = Difference([now.evaluation.values[self.metrics[0]]]).interval
        row = replace(row, origin=f"run of {record.time}", now=now, interval=interval)
        return self._with_baseline(row, now, saved.before) if saved.before else row

    def _with_baseline(self, row: SubjectResults, now: Shown, saved: SavedBaseline) -> SubjectResults:
        before = self._shown(
            f"{now.label} (baseline)", Output(saved.run, now.output.candidates), now.has_scores
        )
        changes = {}
        for metric in self.metrics:
            stored = saved.values.get(metric.key, {})
            # A query that the baseline lacks counts as unchanged.
            today = zip(now.evaluation.queries, now.evaluation.values[metric], strict=True)
            before.evaluation.values[metric] = np.array([stored.get(query, value) for query, value in today])
            if metric.key in saved.values:
                changes[metric.key] = now.evaluation.mean(metric, stored) - before.evaluation.mean(
                    metric, stored
                )
        changes[self.metrics[0].key] = saved.change
        return replace(row, baseline=before if saved.differs else None, changes=changes)

    def _stored_row(self, subject: Subject, candidates: Candidates) -> SubjectResults:
        store, probing = self.suite.store, self.suite.settings.probes.run
        stored = next(iter(store.known(subject.key())), None)
        if not stored or not stored.lines.keys() >= candidates.lists.keys():
            return SubjectResults(subject.scorer, "no baseline")
        lines: dict[str, Ranked] = {query: stored.lines[query] for query in candidates.lists}
        if retrieves := not self.suite.runs.system(subject.scorer).takes_candidates:
            candidates = replace(
                candidates, lists={q: _own_list(candidates.lists[q], line) for q, line in lines.items()}
            )
        run = {query: line.ranking for query, line in lines.items()}
        now = self._shown(
            subject.scorer, Output(run, candidates, has_floor=not retrieves), has_scores=not retrieves
        )
        probes = store.known(subject.key("probes")) if probing else []
        interval = Difference([now.evaluation.values[self.metrics[0]]]).interval
        return SubjectResults(
            subject.scorer, "baseline", now, interval=interval, probes=probes[0].lines if probes else {}
        )

    def _stored_entries(self, datasets: Sequence[DatasetEvidence]) -> Iterator[LeaderboardEntry]:
        for dataset in datasets:
            for row in [SubjectResults(FIRST_STAGE, "", dataset.floor), *dataset.rows]:
                subject = Subject(row.scorer, dataset.source)
                if row.now and standings.is_entered(self.suite.plan, subject):
                    figures = {name: x for each in row.probes.values() for name, x in each.figures.items()}
                    entry = standings.entry(self.suite, subject, row.now.output)
                    yield entry.model_copy(update={"auroc": figures.get("auroc")})

    def _shown(self, label: str, output: Output, has_scores: bool) -> Shown:
        return Shown(label, output, evaluate(output.run, output.candidates.labels, self.metrics), has_scores)

    def _responses(self, key: str, query: str) -> list[str]:
        suite = self.suite
        db = suite.once("responses", lambda: suite.cleanup.enter_context(suite.cache.database("responses")))
        return list(dict.fromkeys(each.body for each in Responses(db, key, reuse=False).about(query)))

    def _comparisons(self, evidence: ReportData) -> Iterator[Inference]:
        """On quality alone and the profile's terms: each reranker against none, and the others against the default."""
        profile = self.suite.settings.profiles.get(evidence.profile or "")
        scope = profile or Scope(metric=self.metrics[0])
        margin, goal = (profile.margin, profile.goal) if profile else (DEFAULT_MARGIN, Goal.BETTER)
        if not (found := evidence.side_by_side(self.suite.plan.scope(scope), [scope.metric], scope.basis)):
            return
        contest, names = found
        default = evidence.defaults.get(evidence.profile or "")
        if default not in names:
            default = next((name for name in names if name != FIRST_STAGE), FIRST_STAGE)
        verdicts = []
        if FIRST_STAGE in names and default != FIRST_STAGE:
            rerankers = [name for name in names if name != FIRST_STAGE and contest.starts_from_floor(name)]
            verdicts += contest.verdicts(rerankers, FIRST_STAGE, margin, Goal.BETTER)
        others = [name for name in names if name not in (default, FIRST_STAGE)]
        for each in [*verdicts, *contest.verdicts(others, default, margin, goal)]:
            sides = {"incumbent": each.incumbent, "best_bet": each.best_bet}
            yield each.model_copy(
                update={key: NO_RERANKER for key, name in sides.items() if name == FIRST_STAGE}
            )


def _own_list(each: CandidateList, line: Ranked) -> CandidateList:
    """A pipeline's passages as its baseline has them, with the labels that they met."""
    ids = line.ranking.ids
    targets = [
        Label(key, grade, [ids[rank - 1] for rank in line.met[key]] if key in line.met else [key])
        for key, grade in (line.labels or {}).items()
    ]
    grades = {
        doc: label.grade for label in sorted(targets, key=lambda one: one.grade) for doc in label.passages
    }
    return CandidateList(replace(each.query, labels=Labels(grades, targets, line.match_all)), list(ids))
