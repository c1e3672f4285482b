"""`rankgate eval`: systems on one dataset, with no suite and nothing stored but the cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankgate.backends.calls import Request, ScoreResult
from rankgate.cache import Cache
from rankgate.data.candidates import Candidates
from rankgate.decisions.contest import has_first_stage
from rankgate.decisions.paired_rankings import shifts
from rankgate.errors import RankgateError
from rankgate.gates.probes.probes import PROBES, Bench, UnmeasurableError, applies
from rankgate.gates.quality.context import context_of
from rankgate.labelling.judge_labels import outputs_on
from rankgate.layout import find_suite
from rankgate.metrics.measures import Metric
from rankgate.metrics.ties import Ties
from rankgate.progress import Progress
from rankgate.stats.contestants import Contestant, verdicts
from rankgate.stats.drift import Drift
from rankgate.stats.gaps import probe_gaps
from rankgate.stats.label_evidence import judges_of, models_in
from rankgate.stats.readings import Reading
from rankgate.stats.scorecards import Scorecard, floor_and_ceiling
from rankgate.stats.verdict import Inference
from rankgate.systems.live import LiveSystem
from rankgate.systems.runner import Runner
from rankgate.systems.system import Output, System
from rankgate.words import suggest


@dataclass(frozen=True)
class Measured:
    system: System
    output: Output
    scorecard: Scorecard
    readings: dict[str, Reading]

    def as_json(self, answerable: list[str]) -> dict[str, Any]:
        fields = self.scorecard.as_json(answerable)
        fields["probes"] = {
            probe: reading.model_dump(exclude={"probe"}) for probe, reading in self.readings.items()
        }
        fields["cost_per_1000"] = self.output.cost_per_1000
        fields["code_path"] = self.system.code_path
        if self.output.cuts:
            fields["context"] = context_of(self.system.name, self.output).model_dump(exclude={"name"})
        return fields


@dataclass(frozen=True)
class Evaluated:
    candidates: Candidates
    floor: Scorecard | None
    """None where there is no first stage."""
    ceiling: Scorecard | None
    systems: list[Measured]
    inferences: list[Inference]
    drift: list[tuple[str, str, Drift]]
    """For the queries with no labels: the incumbent, each challenger, and how far apart they are."""

    @property
    def answerable(self) -> list[str]:
        return self.candidates.answerable if self.floor else list(self.candidates.lists)

    @property
    def readings(self) -> dict[str, dict[str, Reading]]:
        return {measured.system.name: measured.readings for measured in self.systems}

    def as_json(self) -> dict[str, Any]:
        candidates = self.candidates
        unmatched = {}
        for name, candidate_list in candidates.lists.items():
            if candidate_list.query.unmatched:
                unmatched[name] = len(candidate_list.query.unmatched)
        return {
            "queries": len(candidates.lists),
            "answerable": len(self.answerable),
            "unjudged_queries": candidates.unjudged,
            "first_stage_misses": candidates.misses if self.floor else [],
            "unmatched_labels": unmatched,
            "floor": self.floor.evaluation.means() if self.floor else None,
            "ceiling": self.ceiling.evaluation.means() if self.ceiling else None,
            "systems": [measured.as_json(self.answerable) for measured in self.systems],
            "probe_gaps": [gap.model_dump() for gap in probe_gaps(self.readings)],
            "comparisons": [inference.model_dump(mode="json") for inference in self.inferences],
            "drift": [
                {"incumbent": incumbent, "challenger": challenger} | drift.model_dump()
                for incumbent, challenger, drift in self.drift
            ],
        }


def chosen_probes(names: Sequence[str]) -> list[str]:
    """Return the probes that these names ask for, in the order in which they run."""
    for name in set(names) - {"all", *PROBES}:
        raise RankgateError(f"unknown probe '{name}'", suggest(name, ["all", *PROBES]))
    return [name for name in PROBES if name in names or "all" in names]


def evaluate(
    candidates: Candidates,
    systems: Sequence[System],
    metrics: Sequence[Metric],
    probes: Sequence[str],
    ties: Ties,
    margin: float,
    progress: Progress,
) -> Evaluated:
    """Measure the systems and compare them. The first system is the incumbent, and the first metric decides."""
    drift = _drift(candidates.unlabelled, systems, progress) if candidates.unlabelled else []
    if not candidates.lists:
        return Evaluated(candidates, None, None, [], [], drift)
    measured = [_measure(candidates, system, metrics, probes, ties, progress) for system in systems]
    floor, ceiling = floor_and_ceiling(candidates, metrics) if has_first_stage(candidates) else (None, None)
    primary = metrics[0]
    contestants = []
    for system in measured:
        lift = None
        if floor and system.output.has_floor:
            lift = system.scorecard.over(floor).mean(primary).delta
        models = models_in(system.system.settings.identity())
        contestants.append(Contestant(system.scorecard.name, [system.scorecard.evaluation], models, lift))
    judges = judges_of(candidates.labels.values())
    inferences = verdicts(contestants[0], contestants[1:], primary, margin, judges=judges)
    return Evaluated(candidates, floor, ceiling, measured, inferences, drift)


def _drift(
    unlabelled: Candidates, systems: Sequence[System], progress: Progress
) -> list[tuple[str, str, Drift]]:
    if len(systems) < 2:
        return []
    outputs = outputs_on(unlabelled, systems, Cache.locate(find_suite(Path())), progress)
    ordered = [output.require_an_order(system.name) for system, output in zip(systems, outputs, strict=True)]
    drifts = []
    for challenger, output in zip(systems[1:], ordered[1:], strict=True):
        moved = shifts(ordered[0], output)
        if moved:
            drifts.append((systems[0].name, challenger.name, Drift.of(moved)))
    return drifts


def _measure(
    candidates: Candidates,
    system: System,
    metrics: Sequence[Metric],
    probes: Sequence[str],
    ties: Ties,
    progress: Progress,
) -> Measured:
    cache = Cache.locate(find_suite(Path()))

    def score(
        scorer: LiveSystem | None, requests: list[Request], *, cached: bool = True
    ) -> list[ScoreResult]:
        assert scorer
        return Runner(scorer, cache, progress, cached=cached).score(requests)

    output = system.rank_lists(candidates, score)
    readings = {}
    bench = Bench(output, lambda requests, part, cached=True: score(system.live, requests, cached=cached))
    for name in probes:
        try:
            if not applies(name, system):
                raise UnmeasurableError("the probe does not apply to it")
            readings[name] = PROBES[name](bench)
        except UnmeasurableError as error:
            progress.say(f"{system.name}, {name}: {error.cause}")
    scorecard = Scorecard.of(system.name, output.run, output.candidates.labels, metrics, ties)
    return Measured(system, output, scorecard, readings)
