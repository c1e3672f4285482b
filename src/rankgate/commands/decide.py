"""Measuring challengers against a profile's default, and reaching a verdict on each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from statistics import fmean
from typing import Any, NamedTuple

from rankgate.data.load import language_of
from rankgate.decisions import defaults, guardrails, label_uncertainty, recorded_timing
from rankgate.decisions.contest import Contest, queries_on
from rankgate.decisions.decision import DatasetUsed, Decision, Side
from rankgate.decisions.guardrails import FASTER, Footprint, Observed, Slice
from rankgate.errors import RankgateError
from rankgate.gates.pins import ROUNDING, stated_floor
from rankgate.gates.probes.gate import measure
from rankgate.gates.probes.probes import applies
from rankgate.layout import rankgate_command
from rankgate.metrics.measures import Metric
from rankgate.stats.comparison import Comparison
from rankgate.stats.latency import Ratio, Timing
from rankgate.stats.readings import FIGURES
from rankgate.stats.scorecards import Scorecard, floor_and_ceiling
from rankgate.stats.verdict import Goal, Inference
from rankgate.suite.plan import Source, Subject
from rankgate.suite.suite import Suite
from rankgate.suite.timing import hardware, hourly_cost, in_turns, sample, stopwatch
from rankgate.systems.cache.keys import library_versions


class ContestTimes(NamedTuple):
    timings: dict[str, Timing]
    elsewhere: dict[str, str]
    """The hardware of each timing that comes from a recording."""
    ratio: Ratio | None = None


class Decider:
    def __init__(
        self,
        suite: Suite,
        profile: str | None,
        incumbent: str | None,
        caveats: Callable[[Scorecard], list[str]],
    ) -> None:
        """`caveats` returns a scorecard's caveats in the words that a decision stores."""
        self.suite = suite
        self._caveats = caveats
        self.name, self.profile = suite.plan.profile(profile)
        self.budgets = self.profile.guardrails

        pinned = [pin.metric for pin in suite.plan.all_pins]
        metrics = [self.profile.metric, *suite.plan.metrics, self.budgets.recall_metric, *pinned]
        self.labelled = label_uncertainty.has_labels(suite, self.profile)
        self.shown_metrics: list[Metric] = []
        if self.labelled:
            self.contest = Contest.of(suite.runs, suite.plan.scope(self.profile), metrics, self.profile.basis)
            self.shown_metrics = list(dict.fromkeys([self.profile.metric, *suite.plan.metrics]))
        else:
            self.contest = label_uncertainty.unlabelled_contest(suite, self.profile, metrics)

        # An application's default may be a dict, which this makes known under its reference.
        defaults.configured(suite, self.name)
        self.incumbent = incumbent or defaults.incumbent(suite, self.name)

    def decide(self, challengers: Sequence[str], *, always_time: bool = False) -> list[Decision]:
        """Return one decision for each challenger."""
        for name in challengers:
            if defaults.named(self.suite, name).is_same(defaults.named(self.suite, self.incumbent)):
                cause = f"'{name}' is already the default of profile {self.name}"
                raise RankgateError(
                    cause, "Name another scorer, or the one to compare it with: --incumbent SPEC."
                )
        profile = self.profile
        comparisons = self.contest.verdicts(challengers, self.incumbent, profile.margin, profile.goal)
        label_uncertainty.remember(self.suite, self.name, comparisons[0])
        timed = (
            always_time
            or self.budgets.needs_timing
            or self.budgets.max_cost_per_1000 is not None
            or profile.goal is Goal.NO_WORSE
        )
        against = [] if self.incumbent in self.suite.runs.unnamed else ["--incumbent", self.incumbent]
        command = rankgate_command(self.suite.root, "decide", *challengers, "--profile", self.name, *against)
        return [self._decision(comparison, command, timed=timed) for comparison in comparisons]

    def _decision(self, quality: Inference, command: str, *, timed: bool) -> Decision:
        quality, labelling = label_uncertainty.allow_for_labels(
            self.suite, self.contest, self.profile, quality
        )
        times = self._time(quality.challenger) if timed else ContestTimes({}, {})
        incumbent = self._side(self.incumbent, times)
        challenger = self._side(quality.challenger, times)
        devices = [timing.device for name, timing in times.timings.items() if name not in times.elsewhere]
        observed = self._observe(quality.challenger, times.ratio)
        checked = guardrails.check(
            self.budgets, self.profile.goal, observed, incumbent.footprint, challenger.footprint
        )
        return Decision(
            time=datetime.now(UTC).isoformat(),
            profile=self.name,
            terms=self.profile.terms(),
            verdict=guardrails.overall(quality.verdict, checked),
            incumbent=incumbent,
            challenger=challenger,
            quality=quality,
            guardrails=checked,
            observed=observed,
            labelling=labelling,
            grounds={str(source): self._dataset_used(source, quality) for source in self.contest.lists},
            hardware=hardware(*devices),
            rankgate=version("pytest-rankgate"),
            command=command,
        )

    def _time(self, challenger: str) -> ContestTimes:
        """Return both sides' times, taken in turns when one of them was recorded, or else here and now."""
        names = (challenger, self.incumbent)
        together = recorded_timing.together(self.suite, challenger, self.incumbent)
        if together:
            timings, recorded_ratio, recorded_on = together
            return ContestTimes(timings, dict.fromkeys(names, recorded_on), recorded_ratio)

        timings, ratio = self._time_here(names)
        elsewhere = {}
        for name in names:
            recorded = recorded_timing.stored(self.suite, name)
            if recorded:
                timings[name] = recorded.timing
                elsewhere[name] = recorded.hardware
        return ContestTimes(timings, elsewhere, ratio)

    def _time_here(self, names: Sequence[str]) -> tuple[dict[str, Timing], Ratio | None]:
        """Return the timing of each system that can run here and, if both can, the ratio of their times."""
        scorers = []
        for name in names:
            scorer = self.suite.runs.live(name)
            if scorer:
                scorers.append(scorer)
        if not scorers:
            return {}, None

        limits = []
        if self.budgets.max_latency_ratio:
            limits.append(self.budgets.max_latency_ratio)
        if self.profile.goal is Goal.NO_WORSE:
            limits.append(FASTER)
        latency = self.suite.settings.latency
        needs_candidates = all(scorer.takes_candidates for scorer in scorers)
        workload = sample(self.contest.lists, latency.queries, needs_candidates=needs_candidates)
        ratio = None
        with ExitStack() as stack:
            watches = [stack.enter_context(stopwatch(self.suite, scorer, workload)) for scorer in scorers]
            if len(watches) == 2:
                ratio = in_turns(watches[0], watches[1], limits, latency.max_rounds)
            timings = {scorer.name: watch.timing() for scorer, watch in zip(scorers, watches, strict=True)}
        return timings, ratio

    def _side(self, name: str, times: ContestTimes) -> Side:
        """Return all that a decision stores about one system."""
        suite = self.suite
        scorecards = self.contest.scorecards(name)
        footprint = self._footprint(name, times)
        scorer = suite.runs.live(name)
        dependencies = scorer.dependencies(fetch=False) if scorer else None

        datasets = {}
        caveats = []
        for source, scorecard in scorecards.items():
            if self.labelled:
                datasets[str(source)] = scorecard.evaluation.means()
            caveats += self._caveats(scorecard)
        metrics = self.shown_metrics
        return Side(
            name=name,
            identity=defaults.named(suite, name).identity,
            libraries=library_versions(dependencies) if dependencies else {},
            weights=defaults.files_hash(suite, name),
            metrics={metric.key: self.contest.mean(name, metric) for metric in metrics},
            answerable_metrics={metric.key: self._answerable_mean(name, metric) for metric in metrics},
            per_query_metrics={metric.key: self._per_query_mean(name, metric) for metric in metrics},
            datasets=datasets,
            footprint=footprint,
            caveats=caveats,
        )

    def _answerable_mean(self, name: str, metric: Metric) -> float:
        """Return the mean over the answerable queries. Each dataset counts once."""
        means = []
        for source, scorecard in self.contest.scorecards(name).items():
            answerable = queries_on(self.contest.candidates[source], "answerable")
            means.append(scorecard.evaluation.mean(metric, answerable))
        return fmean(means)

    def _per_query_mean(self, name: str, metric: Metric) -> float:
        """Return the mean in which each dataset weighs as much as it has queries."""
        evaluations = [scorecard.evaluation for scorecard in self.contest.scorecards(name).values()]
        means = [evaluation.mean(metric) for evaluation in evaluations]
        sizes = [len(evaluation.queries) for evaluation in evaluations]
        return fmean(means, sizes)

    def _footprint(self, name: str, times: ContestTimes) -> Footprint:
        timing = times.timings.get(name)
        costs = [output.cost_per_1000 for output in self.contest.outputs(name).values()]
        if None in costs and timing:
            costs = [hourly_cost(self.suite, name, timing)]
        system = self.suite.runs.system(name)
        return Footprint(
            timing=timing,
            cost_per_1000=None if None in costs else fmean(cost or 0.0 for cost in costs),
            free=system.is_free,
            timed_on=times.elsewhere.get(name),
            recorded=system.settings.recorded,
        )

    def _observe(self, challenger: str, ratio: Ratio | None) -> Observed:
        """Return the measurements that the guardrails are checked against."""
        contest = self.contest
        limit = self.suite.settings.quality.max_query_drop
        slices: list[Slice] = []
        degraded: dict[str, str] = {}  # By key, so that a query in several datasets counts once.
        fixed_pins: list[str] = []
        broken_pins: list[str] = []
        for source, comparison in contest.comparisons(challenger, self.incumbent).items():
            for query, change in comparison.changes(self.profile.metric).items():
                if change.loses(limit):
                    degraded[contest.keys[source][query]] = contest.qualified(source, query)
            slices += self._dataset_slices(source, comparison)
            fixed, broken = self._changed_pins(source, comparison)
            fixed_pins += fixed
            broken_pins += broken

        recall = self.budgets.recall_metric
        outputs = [*contest.outputs(self.incumbent).values(), *contest.outputs(challenger).values()]
        return Observed(
            recall_delta=contest.mean(challenger, recall) - contest.mean(self.incumbent, recall),
            slices=[*self._pooled_slices(challenger), *slices] if self.labelled else [],
            labelled=self.labelled,
            degraded=list(degraded.values()),
            degraded_by=limit,
            degraded_share=len(degraded) / contest.difference(challenger, self.incumbent).queries,
            regressions_fixed=list(dict.fromkeys(fixed_pins)),
            regressions_new=list(dict.fromkeys(broken_pins)),
            latency=ratio,
            probes=self._probes(challenger) if self.labelled else {},
            characters=(contest.characters(self.incumbent), contest.characters(challenger)),
            cuts=any(output.cuts for output in outputs),
        )

    def _changed_pins(self, source: Source, comparison: Comparison) -> tuple[list[str], list[str]]:
        """Return the pins that only the challenger holds, and those that only the incumbent holds."""
        all_lists = self.contest.lists[source]
        counted = self.contest.candidates[source]
        fixed = []
        broken = []
        for pin in self.suite.plan.pins_on(source):
            query = all_lists.todays_id(pin.query)
            if query in all_lists.lists and query not in counted.lists:
                continue  # The profile's basis leaves it out.
            floor = stated_floor(self.suite.root, pin, counted)
            before, now = comparison.of(pin.metric, query)
            if floor is None:
                floor = before
            held = before >= floor - ROUNDING
            holds = now >= floor - ROUNDING
            if holds and not held:
                fixed.append(self.contest.qualified(source, pin.query))
            elif held and not holds:
                broken.append(self.contest.qualified(source, pin.query))
        return fixed, broken

    def _dataset_slices(self, source: Source, comparison: Comparison) -> Iterator[Slice]:
        for label, members in self.contest.candidates[source].slices.items():
            yield Slice(
                name=self.contest.qualified(source, label),
                queries=len(members),
                incumbent=comparison.before.mean(self.profile.metric, members),
                challenger=comparison.now.mean(self.profile.metric, members),
                large_enough=len(members) >= self.budgets.min_slice_queries,
            )

    def _pooled_slices(self, challenger: str) -> Iterator[Slice]:
        """Yield each slice that several datasets have, pooled across them."""
        incumbent_slices = self.contest.slices(self.incumbent)
        for label, (size, challenger_mean) in self.contest.slices(challenger).items():
            datasets_with_it = sum(label in lists.slices for lists in self.contest.candidates.values())
            if datasets_with_it > 1:
                _, incumbent_mean = incumbent_slices[label]
                yield Slice(
                    name=f"all datasets: {label}",
                    queries=size,
                    incumbent=incumbent_mean,
                    challenger=challenger_mean,
                    large_enough=size >= self.budgets.min_slice_queries,
                )

    def _probes(self, challenger: str) -> dict[str, tuple[float, float]]:
        """Return the incumbent's and the challenger's value of each guarded probe figure that both have."""
        figures = {}
        for figure in self.budgets.max_probe_worsening or ():
            before = self._probe_mean(self.incumbent, figure)
            now = self._probe_mean(challenger, figure)
            if before is not None and now is not None:
                figures[figure] = (before, now)
        return figures

    def _probe_mean(self, scorer: str, figure: str) -> float | None:
        """Return a probe figure's mean over the datasets, or None unless every dataset gives it."""
        probe = FIGURES[figure].probe
        if not applies(probe, self.suite.runs.system(scorer)):
            return None
        readings = [measure(self.suite, Subject(scorer, source), probe) for source in self.contest.candidates]
        values = [reading.figures[figure] for reading in readings if figure in reading.figures]
        return fmean(values) if len(values) == len(readings) else None

    def _dataset_used(self, source: Source, quality: Inference) -> DatasetUsed:
        lists = self.suite.lists.of(source)
        counted = self.contest.candidates.get(source)
        both_have_lift = len(quality.lifts) == 2
        floor: dict[str, float] = {}
        ceiling: dict[str, float] = {}
        if both_have_lift and counted:
            floor_card, ceiling_card = floor_and_ceiling(counted, self.shown_metrics)
            floor = floor_card.evaluation.means()
            ceiling = ceiling_card.evaluation.means()

        unlabelled_hash = None
        if lists.unlabelled and quality.goal is Goal.NO_WORSE:
            unlabelled_hash = lists.unlabelled.hash
        language = language_of(self.suite.settings.datasets[source.dataset])
        return DatasetUsed(
            hash=lists.hash,
            unlabelled=unlabelled_hash,
            first_stage=self.suite.lists.stage(source).description(language),
            queries=len(lists.lists),
            answerable=len(queries_on(lists, "answerable")),
            floor=floor,
            ceiling=ceiling,
        )


def as_json(decisions: Sequence[Decision]) -> dict[str, Any]:
    """Return what `decide --json` prints. The decisions share one profile and one incumbent."""
    first = decisions[0]
    sides = [first.incumbent]
    comparisons = []
    for decision in decisions:
        sides.append(decision.challenger)
        comparison = decision.quality.model_dump(mode="json")
        comparison |= decision.model_dump(
            mode="json", include={"verdict", "overruled", "guardrails", "observed", "labelling"}
        )
        comparison["quality_verdict"] = decision.quality.verdict
        comparisons.append(comparison)
    return {
        "profile": first.profile,
        "queries": first.quality.queries,
        "answerable": sum(dataset.answerable for dataset in first.grounds.values()),
        "systems": [side.model_dump(mode="json") for side in sides],
        "comparisons": comparisons,
    }
