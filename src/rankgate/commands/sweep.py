"""`rankgate sweep`: one scorer over a grid of settings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import product
from statistics import fmean
from typing import Any

from rankgate.backends.calls import ScoreResult
from rankgate.backends.price import cost_of
from rankgate.data.candidates import Candidates
from rankgate.errors import RankgateError
from rankgate.metrics.evaluate import Evaluation, evaluate
from rankgate.processes.scorer_process import ProcessLocation
from rankgate.stats.contestants import Contestant, verdicts
from rankgate.stats.label_evidence import judges_of, made_the_labels, models_in
from rankgate.stats.tradeoff import Point, cheapest, mark_unbeaten
from rankgate.stats.verdict import Goal, Verdict
from rankgate.suite.plan import Source, Subject
from rankgate.suite.settings import Scope
from rankgate.suite.suite import Suite
from rankgate.suite.timing import Stopwatch, sample
from rankgate.systems.first_stages.stage import FirstStage, build_candidates
from rankgate.systems.live import LiveSystem
from rankgate.systems.specs import resolve
from rankgate.systems.system import Output, requests_for
from rankgate.words import excerpt, some


def sweep(
    suite: Suite,
    spec: str,
    depths: Sequence[int],
    grid: Mapping[str, Sequence[Any]],
    scope: Scope,
    margin: float,
    *,
    timed: bool,
) -> list[Point]:
    sources, metric = list(filter(suite.is_gated, suite.plan.scope(scope))), scope.metric
    if not sources:
        raise RankgateError("a sweep needs labels", "Add some, with `rankgate label` if you have none.")
    _require_other_labels(suite, spec, sources)
    depths = sorted(set(depths or [suite.plan.sources[sources[0]].top_k]), reverse=True)
    lists = cache(partial(_lists, suite, depths[0]))
    points: list[Point] = []
    evaluations: list[list[Evaluation]] = []
    for changes in (dict(zip(grid, chosen, strict=True)) for chosen in product(*grid.values())):
        scorer = _changed(suite, spec, changes)
        if not scorer.takes_candidates and (len(depths) > 1 or "chunk_chars" in changes):
            cause = f"'{spec}' is a pipeline, which has its own depth and chunks"
            raise RankgateError(cause, "Sweep them through its arguments: --arg NAME=1,2,3.")
        deepest = {source: lists(source, changes.get("chunk_chars")) for source in sources}
        scorer.name = excerpt(" ".join([spec, *map(str, changes.values())]), 50)
        by_source = [
            _outputs(suite, Subject(spec, source), scorer, deepest[source], depths) for source in sources
        ]
        for depth, outputs in zip(depths, zip(*by_source, strict=True), strict=True):
            evaluations.append([evaluate(each.run, each.candidates.labels, [metric]) for each in outputs])
            ms = _time(suite, scorer, dict(zip(sources, outputs, strict=True))) if timed else None
            costs = [each.cost_per_1000 for each in outputs]
            by_time = cost_of({"seconds": ms} if ms else None, scorer.settings.price)
            docs = (
                doc
                for each in outputs
                for ask in requests_for(each.candidates)
                for doc in scorer.cut(ask.docs)
            )
            size = (
                sum(sum(each.characters.values()) for each in outputs)
                if not scorer.takes_candidates
                else sum(map(len, docs))
            )
            quality = fmean(each.mean(metric) for each in evaluations[-1])
            cost = by_time if None in costs else fmean(each or 0 for each in costs)
            points.append(
                Point(
                    ({} if not scorer.takes_candidates else {"top_k": depth}) | changes,
                    quality,
                    size,
                    ms,
                    cost,
                )
            )

    if judges := judges_of(each for one in evaluations[0] for each in one.labels.values()):
        suite.progress.say(f"This sweep rests on model labels ({some(judges)}).")
    top = max(point.quality for point in points)
    best = points.index(cheapest([point for point in points if point.quality == top]))
    points[best].no_worse = True
    others = [index for index in range(len(points)) if index != best]
    contestants = [
        Contestant(point.label, measured) for point, measured in zip(points, evaluations, strict=True)
    ]
    challengers = [contestants[index] for index in others]
    inferences = verdicts(contestants[best], challengers, metric, margin, Goal.NO_WORSE)
    for index, inference in zip(others, inferences, strict=True):
        points[index].no_worse = inference.verdict is Verdict.ADOPT
    mark_unbeaten(points)
    return sorted(points, key=lambda point: point.expense)


def _require_other_labels(suite: Suite, spec: str, sources: Sequence[Source]) -> None:
    """The setting that is most like the one which made the labels would win, whatever its merit."""
    judges = judges_of(labels for source in sources for labels in suite.lists.of(source).labels.values())
    if made_the_labels(models_in(suite.runs.system(spec).settings.identity()), judges):
        raise RankgateError(
            f"no setting of '{spec}' can be chosen on these labels, because it made some of them itself",
            "Label with another judge: rankgate label --judge SPEC.",
        )


def _changed(suite: Suite, spec: str, changes: Mapping[str, Any]) -> LiveSystem:
    """`args.NAME` changes one of the arguments of the user's code."""
    own = {
        key: value for key, value in changes.items() if key != "chunk_chars" and not key.startswith("args.")
    }
    if args := {
        key.removeprefix("args."): value for key, value in changes.items() if key.startswith("args.")
    }:
        own["args"] = getattr(suite.runs.system(spec).settings, "args", {}) | args
    if not (scorer := resolve(spec, suite.root, **own, recorded=False).live):
        raise RankgateError(f"'{spec}' is a run, which has no settings to sweep", "Name a scorer.")
    return scorer


def _lists(suite: Suite, depth: int, source: Source, chunk_chars: int | None) -> Candidates:
    stage, settings = (
        suite.plan.sources[source].model_copy(update={"top_k": depth}),
        suite.settings.datasets[source.dataset],
    )
    if chunk_chars:
        if not (settings.corpus and (suite.root / settings.corpus).is_dir()):
            raise RankgateError(
                f"rankgate does not cut the passages of {source.dataset}", "Leave --chunk-chars out."
            )
        overlap = settings.chunk_overlap * chunk_chars // settings.chunk_chars
        settings = settings.model_copy(update={"chunk_chars": chunk_chars, "chunk_overlap": overlap})
    dataset = suite.lists.dataset(source, settings)
    return build_candidates(dataset, FirstStage(stage, suite.root, suite.cache, suite.progress))


def _outputs(
    suite: Suite, subject: Subject, scorer: LiveSystem, deepest: Candidates, depths: Sequence[int]
) -> Iterator[Output]:
    """At each depth. A pointwise scorer's results are cut from the deepest ones."""
    score = partial(suite.scoring, subject)
    whole = scorer.rank_lists(deepest, score).require_an_order(f"{scorer.name} on {subject.source}")
    yield whole
    for depth in depths[1:]:
        cut = [_first(result, depth) for result in whole.results]
        yield scorer.rank_lists(
            deepest.to_depth(depth), (lambda *_, cut=cut: cut) if scorer.traits.pointwise else score
        )


def _first(result: ScoreResult, depth: int) -> ScoreResult:
    """A service that bills by the search charges a short list as much as a long one."""
    usage, scores = dict(result.usage or {}), result.scores[:depth]
    share = 1 if "search_units" in usage else len(scores) / max(1, len(result.scores))
    probabilities = result.probabilities and result.probabilities[:depth]
    return result._replace(
        scores=scores, probabilities=probabilities, usage={k: v * share for k, v in usage.items()}
    )


def _time(suite: Suite, scorer: LiveSystem, outputs: Mapping[Source, Output]) -> float:
    suite.progress.say(f"timing {scorer.name}")
    workload = sample(
        {source: each.candidates for source, each in outputs.items()}, suite.settings.latency.queries
    )
    with ExitStack() as cleanup:
        watch = Stopwatch(scorer, workload, ProcessLocation(suite.root), cleanup)
        watch.expect(lambda source, _: outputs[source])
        return watch.timing().mean_ms
