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
from rankgate.stats.latency import Ratio, Timing
from rankgate.stats.readings import FIGURES
from rankgate.stats.scorecards import Scorecard, floor_and_ceiling
from rankgate.stats.verdict import Goal, Inference
from rankgate.suite.plan import Subject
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
        """`caveats` puts a scorecard's into the words that a decision stores."""
        self.suite, self._caveats = suite, caveats
        self.name, self.profile = suite.plan.profile(profile)
        self.budgets = self.profile.guardrails
        pinned = [pin.metric for pin in suite.plan.all_pins]
        metrics = [self.profile.metric, *suite.plan.metrics, self.budgets.recall_metric, *pinned]
        self.labelled = label_uncertainty.has_labels(suite, self.profile)
        self.contest = (
            Contest.of(suite.runs, suite.plan.scope(self.profile), metrics, self.profile.basis)
            if self.labelled
            else label_uncertainty.unlabelled_contest(suite, self.profile, metrics)
        )
        self.shown = list(dict.fromkeys([self.profile.metric, *suite.plan.metrics])) if self.labelled else []
        # An application's default may be a dict, which this makes known under its reference.
        defaults.configured(suite, self.name)
        self.incumbent = incumbent or defaults.incumbent(suite, self.name)

    def decide(self, challengers: Sequence[str], *, always_time: bool = False) -> list[Decision]:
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
        quality, labelling = label_uncertainty.weigh(self.suite, self.contest, self.profile, quality)
        times = self._time(quality.challenger) if timed else ContestTimes({}, {})
        incumbent, challenger = (self._side(name, times) for name in (self.incumbent, quality.challenger))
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
            grounds=dict(self._grounds(quality)),
            hardware=hardware(
                *(each.device for name, each in times.timings.items() if name not in times.elsewhere)
            ),
            rankgate=version("pytest-rankgate"),
            command=command,
        )

    def _time(self, challenger: str) -> ContestTimes:
        """In turns: here and now, or else when one of them was recorded."""
        suite, ratio, names = self.suite, None, (challenger, self.incumbent)
        if found := recorded_timing.together(suite, *names):
            return ContestTimes(found[0], dict.fromkeys(names, found[2]), found[1])
        live = [scorer for name in names if (scorer := suite.runs.live(name))]
        limits = [self.budgets.max_latency_ratio, FASTER if self.profile.goal is Goal.NO_WORSE else None]
        timings = {}
        if live:
            needed = all(scorer.takes_candidates for scorer in live)
            samples = sample(self.contest.lists, suite.settings.latency.queries, needs_candidates=needed)
            with ExitStack() as stack:
                watches = [stack.enter_context(stopwatch(suite, scorer, samples)) for scorer in live]
                if len(watches) == 2:
                    rounds = suite.settings.latency.max_rounds
                    ratio = in_turns(watches[0], watches[1], list(filter(None, limits)), rounds)
                timings = {scorer.name: watch.timing() for scorer, watch in zip(live, watches, strict=True)}
        stored = {name: each for name in names if (each := recorded_timing.stored(suite, name))}
        timings |= {name: each.timing for name, each in stored.items()}
        return ContestTimes(timings, {name: each.hardware for name, each in stored.items()}, ratio)

    def _side(self, name: str, times: ContestTimes) -> Side:
        suite, scorecards, timing = self.suite, self.contest.scorecards(name), times.timings.get(name)
        costs = [each.cost_per_1000 for each in self.contest.outputs(name).values()]
        if None in costs and timing:
            costs = [hourly_cost(suite, name, timing)]
        answerable = {
            source: queries_on(each, "answerable") for source, each in self.contest.candidates.items()
        }
        scorer = suite.runs.live(name)
        dependencies = scorer.dependencies(fetch=False) if scorer else None
        sizes = [len(scorecard.evaluation.queries) for scorecard in scorecards.values()]
        return Side(
            name=name,
            identity=defaults.named(suite, name).identity,
            libraries=library_versions(dependencies) if dependencies else {},
            weights=defaults.files_hash(suite, name),
            metrics={metric.key: self.contest.mean(name, metric) for metric in self.shown},
            answerable_metrics={
                m.key: fmean(
                    each.evaluation.mean(m, answerable[source]) for source, each in scorecards.items()
                )
                for m in self.shown
            },
            per_query_metrics={
                m.key: fmean([each.evaluation.mean(m) for each in scorecards.values()], sizes)
                for m in self.shown
            },
            datasets={
                str(source): each.evaluation.means() for source, each in scorecards.items() if self.labelled
            },
            footprint=Footprint(
                timing=timing,
                cost_per_1000=None if None in costs else fmean(cost or 0.0 for cost in costs),
                free=suite.runs.system(name).is_free,
                timed_on=times.elsewhere.get(name),
                recorded=suite.runs.system(name).settings.recorded,
            ),
            caveats=[line for scorecard in scorecards.values() for line in self._caveats(scorecard)],
        )

    def _observe(self, challenger: str, ratio: Ratio | None) -> Observed:
        contest, metric, limit = self.contest, self.profile.metric, self.suite.settings.quality.max_query_drop
        slices: list[Slice] = []
        degraded: dict[str, str] = {}
        fixed: list[str] = []
        new: list[str] = []
        for source, comparison in contest.comparisons(challenger, self.incumbent).items():
            candidates, changes = contest.candidates[source], comparison.changes(metric)
            degraded |= {
                contest.keys[source][query]: contest.qualified(source, query)
                for query, each in changes.items()
                if each.loses(limit)
            }
            slices += [
                Slice(
                    name=contest.qualified(source, label),
                    queries=len(members),
                    incumbent=comparison.before.mean(metric, members),
                    challenger=comparison.now.mean(metric, members),
                    large_enough=len(members) >= self.budgets.min_slice_queries,
                )
                for label, members in candidates.slices.items()
            ]
            for pin in self.suite.plan.pins_on(source):
                query = contest.lists[source].todays_id(pin.query)
                if query in contest.lists[source].lists and query not in candidates.lists:
                    continue
                floor, values = (
                    stated_floor(self.suite.root, pin, candidates),
                    comparison.of(pin.metric, query),
                )
                held, holds = (
                    value >= (values[0] if floor is None else floor) - ROUNDING for value in values
                )
                if held != holds:
                    (fixed if holds else new).append(contest.qualified(source, pin.query))
        recall = self.budgets.recall_metric
        return Observed(
            recall_delta=contest.mean(challenger, recall) - contest.mean(self.incumbent, recall),
            slices=[*self._pooled_slices(challenger), *slices] if self.labelled else [],
            labelled=self.labelled,
            degraded=list(degraded.values()),
            degraded_by=limit,
            degraded_share=len(degraded) / contest.difference(challenger, self.incumbent).queries,
            regressions_fixed=list(dict.fromkeys(fixed)),
            regressions_new=list(dict.fromkeys(new)),
            latency=ratio,
            probes=dict(self._probes(challenger)) if self.labelled else {},
            characters=(contest.characters(self.incumbent), contest.characters(challenger)),
            cuts=any(
                each.cuts for name in (self.incumbent, challenger) for each in contest.outputs(name).values()
            ),
        )

    def _pooled_slices(self, challenger: str) -> Iterator[Slice]:
        """Those that several datasets have."""
        before, every = self.contest.slices(self.incumbent), self.contest.candidates.values()
        for label, (size, now) in self.contest.slices(challenger).items():
            if sum(label in each.slices for each in every) > 1:
                yield Slice(
                    name=f"all datasets: {label}",
                    queries=size,
                    incumbent=before[label][1],
                    challenger=now,
                    large_enough=size >= self.budgets.min_slice_queries,
                )

    def _probes(self, challenger: str) -> Iterator[tuple[str, tuple[float, float]]]:
        def mean(scorer: str, figure: str) -> float | None:
            probe = FIGURES[figure].probe
            if not applies(probe, self.suite.runs.system(scorer)):
                return None
            readings = [
                measure(self.suite, Subject(scorer, source), probe) for source in self.contest.candidates
            ]
            values = [reading.figures[figure] for reading in readings if figure in reading.figures]
            return fmean(values) if len(values) == len(readings) else None

        for figure in self.budgets.max_probe_worsening or ():
            before, now = mean(self.incumbent, figure), mean(challenger, figure)
            if before is not None and now is not None:
                yield figure, (before, now)

    def _grounds(self, quality: Inference) -> Iterator[tuple[str, DatasetUsed]]:
        for source in self.contest.lists:
            lists = self.suite.lists.of(source)
            counted = self.contest.candidates.get(source) if len(quality.lifts) == 2 else None
            bounds = (
                [card.evaluation.means() for card in floor_and_ceiling(counted, self.shown)]
                if counted
                else []
            )
            floor, ceiling = bounds or ({}, {})
            ground = DatasetUsed(
                hash=lists.hash,
                unlabelled=lists.unlabelled.hash
                if lists.unlabelled and quality.goal is Goal.NO_WORSE
                else None,
                first_stage=self.suite.lists.stage(source).description(
                    language_of(self.suite.settings.datasets[source.dataset])
                ),
                queries=len(lists.lists),
                answerable=len(queries_on(lists, "answerable")),
                floor=floor,
                ceiling=ceiling,
            )
            yield str(source), ground


def as_json(decisions: Sequence[Decision]) -> dict[str, Any]:
    first = decisions[0]
    return {
        "profile": first.profile,
        "queries": first.quality.queries,
        "answerable": sum(ground.answerable for ground in first.grounds.values()),
        "systems": [
            side.model_dump(mode="json") for side in (first.incumbent, *(d.challenger for d in decisions))
        ],
        "comparisons": [
            d.quality.model_dump(mode="json")
            | d.model_dump(
                mode="json", include={"verdict", "overruled", "guardrails", "observed", "labelling"}
            )
            | {"quality_verdict": d.quality.verdict}
            for d in decisions
        ],
    }
