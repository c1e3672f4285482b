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
class ShownRun:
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
        by_query: dict[str, dict[str, Any]] = {}
        lists = self.output.candidates.lists
        for query, result in zip(lists, self.output.results, strict=False):
            if not result.signals:
                continue
            by_query[query] = dict(result.signals)
            pick = result.signals.get("pick")
            if pick is not None:
                by_query[query]["pick"] = lists[query].ids[int(pick)] if pick >= 0 else None
        return by_query


@dataclass(frozen=True)
class SubjectResults:
    scorer: str
    origin: str
    """The run or the baseline that `now` comes from, or why there is none."""
    now: ShownRun | None = None
    baseline: ShownRun | None = None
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
    floor: ShownRun | None
    ceiling: Evaluation | None
    rows: list[SubjectResults]

    @property
    def name(self) -> str:
        return str(self.source)

    @property
    def runs(self) -> list[ShownRun]:
        """Every ranking that there is to show: the floor, then each scorer's baseline and its result now."""
        runs = [self.floor]
        for row in self.rows:
            runs += [row.baseline, row.now]
        return [run for run in runs if run]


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
    """The models that each scorer is made of. None wins on labels that they made."""

    def default_among(self, scorers: Sequence[str]) -> str:
        """Return the profile's default if it is one of these, or else the first that is not the first stage."""
        default = self.defaults.get(self.profile or "")
        if default and default in scorers:
            return default
        for scorer in scorers:
            if scorer != FIRST_STAGE:
                return scorer
        return FIRST_STAGE

    def side_by_side(
        self, sources: Sequence[Source], metrics: Sequence[Metric], basis: Basis
    ) -> tuple[Contest, list[str]] | None:
        """Return a contest on these datasets, and the scorers that were measured on all of them."""
        lists = {}
        outputs = {}
        for dataset in self.datasets:
            if dataset.source not in sources:
                continue
            lists[dataset.source] = dataset.candidates
            if dataset.floor:
                outputs[Subject(FIRST_STAGE, dataset.source)] = dataset.floor.output
            for row in dataset.rows:
                if row.now:
                    outputs[Subject(row.scorer, dataset.source)] = row.now.output

        on_all = []
        for scorer in dict.fromkeys(subject.scorer for subject in outputs):
            if all(Subject(scorer, source) in outputs for source in lists):
                on_all.append(scorer)
        try:
            contest = Contest(
                lists, outputs.__getitem__, metrics, basis, lambda name: self.models.get(name, [])
            )
        except RankgateError:  # No query is answerable.
            return None
        return (contest, on_all) if on_all else None


class Gatherer:
    """Collects a suite's `ReportData`."""

    def __init__(self, suite: Suite, *, show_text: bool) -> None:
        self.suite = suite
        self.show_text = show_text
        self.metrics = suite.plan.metrics
        self.latest = LastRun(suite.root)
        self.last = self.latest.load()
        self.record = self.last or RunRecord()

    def evidence(self) -> ReportData:
        suite = self.suite
        datasets = []
        problems = []
        for source in suite.plan.sources:
            if not suite.is_gated(source):
                continue
            try:
                datasets.append(self._dataset(source))
            except RankgateError as error:
                message = error.message(show_text=self.show_text)
                problems.append(f"{source} is missing from this report: {message}")
        if problems and not datasets and not self.last:
            raise RankgateError(problems[0])

        defaults = self._defaults()
        record = self.last
        if record and not self.show_text:
            record = record.without_text()
        evidence = ReportData(
            title=suite.root.name,
            root=str(suite.root),
            record=record,
            metrics=self.metrics,
            datasets=datasets,
            entries=standings.entries(self.last) if self.last else list(self._stored_entries(datasets)),
            headline=suite.plan.scope(Scope()),
            defaults=defaults,
            profile=suite.plan.profile(None)[0] if suite.settings.profiles else None,
            comparisons=[],
            decisions=decisions_on(suite)[::-1],
            history=commits(suite.store.history),
            show_text=self.show_text,
            problems=problems,
            models=dict(self._models()),
        )
        return replace(evidence, comparisons=self._comparisons(evidence))

    def _defaults(self) -> dict[str, str]:
        """Return each profile's accepted default or, with none, the one that suite.yaml names."""
        accepted = read_defaults(self.suite.store.disk)
        defaults = {}
        for name, profile in self.suite.settings.profiles.items():
            default = accepted[name].name if name in accepted else profile.default
            if default:
                defaults[name] = default
        return defaults

    def _models(self) -> Iterator[tuple[str, list[str]]]:
        for name in self.suite.settings.scorers:
            with suppress(RankgateError):  # Its gates have said what is wrong.
                yield name, models_in(self.suite.runs.system(name).settings.identity())

    def _dataset(self, source: Source) -> DatasetEvidence:
        settings = self.suite.settings
        candidates = self.suite.lists.of(source)
        dataset = settings.datasets[source.dataset]
        row_of = self._row_from_last_run if self.last else self._row_from_baseline
        rows = [row_of(Subject(name, source), candidates) for name in settings.scorers if name != FIRST_STAGE]

        floor = None
        ceiling = None
        none_has_floor = rows and all(row.now and not row.now.output.has_floor for row in rows)
        if has_first_stage(candidates) and not none_has_floor:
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

    def _row_from_last_run(self, subject: Subject, candidates: Candidates) -> SubjectResults:
        """Return what the last run recorded of a subject."""
        record = self.record
        failed: set[str] = set()
        for gate in record.failures:
            if gate.finding and gate.finding.subject == str(subject):
                failed.update(loss.measure for loss in gate.finding.losses)
        probes = {}
        for result in record.of_kind(ProbeResult):
            if result.subject == str(subject):
                probes[result.reading.probe] = result.reading.model_copy(update={"samples": result.samples})
        row = SubjectResults(
            scorer=subject.scorer,
            origin="not in this run",
            failed=failed,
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

    def _with_baseline(self, row: SubjectResults, now: ShownRun, saved: SavedBaseline) -> SubjectResults:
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
                mean_now = now.evaluation.mean(metric, stored)
                mean_before = before.evaluation.mean(metric, stored)
                changes[metric.key] = mean_now - mean_before
        changes[self.metrics[0].key] = saved.change
        return replace(row, baseline=before if saved.differs else None, changes=changes)

    def _row_from_baseline(self, subject: Subject, candidates: Candidates) -> SubjectResults:
        """Return what a subject's baseline holds, if it has every query."""
        store = self.suite.store
        baselines = store.known(subject.key())
        if not baselines or not baselines[0].lines.keys() >= candidates.lists.keys():
            return SubjectResults(subject.scorer, "no baseline")
        lines: dict[str, Ranked] = {query: baselines[0].lines[query] for query in candidates.lists}

        reranks = self.suite.runs.system(subject.scorer).takes_candidates
        if not reranks:
            lists = {query: _pipeline_list(candidates.lists[query], line) for query, line in lines.items()}
            candidates = replace(candidates, lists=lists)
        run = {query: line.ranking for query, line in lines.items()}
        now = self._shown(subject.scorer, Output(run, candidates, has_floor=reranks), has_scores=reranks)
        probes = store.known(subject.key("probes")) if self.suite.settings.probes.run else []
        interval = Difference([now.evaluation.values[self.metrics[0]]]).interval
        return SubjectResults(
            subject.scorer, "baseline", now, interval=interval, probes=probes[0].lines if probes else {}
        )

    def _stored_entries(self, datasets: Sequence[DatasetEvidence]) -> Iterator[LeaderboardEntry]:
        for dataset in datasets:
            for row in [SubjectResults(FIRST_STAGE, "", dataset.floor), *dataset.rows]:
                subject = Subject(row.scorer, dataset.source)
                if row.now and standings.is_entered(self.suite.plan, subject):
                    figures: dict[str, float] = {}
                    for reading in row.probes.values():
                        figures.update(reading.figures)
                    entry = standings.entry(self.suite, subject, row.now.output)
                    yield entry.model_copy(update={"auroc": figures.get("auroc")})

    def _shown(self, label: str, output: Output, has_scores: bool) -> ShownRun:
        return ShownRun(
            label, output, evaluate(output.run, output.candidates.labels, self.metrics), has_scores
        )

    def _responses(self, key: str, query: str) -> list[str]:
        suite = self.suite
        db = suite.once("responses", lambda: suite.cleanup.enter_context(suite.cache.database("responses")))
        responses = Responses(db, key, reuse=False).about(query)
        return list(dict.fromkeys(response.body for response in responses))

    def _comparisons(self, evidence: ReportData) -> list[Inference]:
        """Return verdicts on quality alone: each reranker against none, and the others against the default."""
        profile = self.suite.settings.profiles.get(evidence.profile or "")
        scope = profile or Scope(metric=self.metrics[0])
        margin = profile.margin if profile else DEFAULT_MARGIN
        goal = profile.goal if profile else Goal.BETTER
        sides = evidence.side_by_side(self.suite.plan.scope(scope), [scope.metric], scope.basis)
        if not sides:
            return []
        contest, names = sides
        default = evidence.default_among(names)

        verdicts = []
        if FIRST_STAGE in names and default != FIRST_STAGE:
            rerankers = [name for name in names if name != FIRST_STAGE and contest.starts_from_floor(name)]
            verdicts += contest.verdicts(rerankers, FIRST_STAGE, margin, Goal.BETTER)
        others = [name for name in names if name not in (default, FIRST_STAGE)]
        verdicts += contest.verdicts(others, default, margin, goal)
        return [_with_first_stage_renamed(verdict) for verdict in verdicts]


def _with_first_stage_renamed(verdict: Inference) -> Inference:
    renamed = {}
    if verdict.incumbent == FIRST_STAGE:
        renamed["incumbent"] = NO_RERANKER
    if verdict.best_bet == FIRST_STAGE:
        renamed["best_bet"] = NO_RERANKER
    return verdict.model_copy(update=renamed)


def _pipeline_list(candidate_list: CandidateList, line: Ranked) -> CandidateList:
    """Return a pipeline's passages as its baseline has them, with the labels that they met."""
    ids = line.ranking.ids
    targets = []
    for key, grade in (line.labels or {}).items():
        passages = [ids[rank - 1] for rank in line.met[key]] if key in line.met else [key]
        targets.append(Label(key, grade, passages))

    # A passage that meets several labels ends with the highest of their grades.
    grades = {}
    for label in sorted(targets, key=lambda target: target.grade):
        for doc in label.passages:
            grades[doc] = label.grade
    query = replace(candidate_list.query, labels=Labels(grades, targets, line.match_all))
    return CandidateList(query, list(ids))
