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
from rankgate.data.labels import Labels
from rankgate.errors import RankgateError
from rankgate.metrics.evaluate import Evaluation, evaluate
from rankgate.metrics.measures import Metric
from rankgate.processes.scorer_process import ProcessLocation
from rankgate.stats.contestants import Contestant, verdicts
from rankgate.stats.label_evidence import judges_of, made_the_labels, models_in
from rankgate.stats.tradeoff import Point, cheapest, mark_unbeaten
from rankgate.stats.verdict import Goal, Verdict
from rankgate.suite.plan import Source, Subject
from rankgate.suite.runs import Runs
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
    """Return a point for each depth and each combination of the grid's settings, the cheapest first."""
    metric = scope.metric
    sources = [source for source in suite.plan.scope(scope) if suite.is_gated(source)]
    if not sources:
        raise RankgateError("a sweep needs labels", "Add some, with `rankgate label` if you have none.")
    _require_other_labels(suite.runs, spec, sources)
    depths = sorted(set(depths or [suite.plan.sources[sources[0]].top_k]), reverse=True)
    deepest_lists = cache(partial(_candidates, suite, depths[0]))

    points: list[Point] = []
    evaluations: list[list[Evaluation]] = []  # For each point, one for each dataset.
    for values in product(*grid.values()):
        changes = dict(zip(grid, values, strict=True))
        scorer = _scorer_with(suite, spec, changes)
        if not scorer.takes_candidates and (len(depths) > 1 or "chunk_chars" in changes):
            cause = f"'{spec}' is a pipeline, which has its own depth and chunks"
            raise RankgateError(cause, "Sweep them through its arguments: --arg NAME=1,2,3.")
        deepest = {source: deepest_lists(source, changes.get("chunk_chars")) for source in sources}
        scorer.name = excerpt(" ".join([spec, *map(str, changes.values())]), 50)
        by_source = [
            _outputs(suite, Subject(spec, source), scorer, deepest[source], depths) for source in sources
        ]
        by_depth = zip(*by_source, strict=True)
        for depth, outputs in zip(depths, by_depth, strict=True):
            measured = [evaluate(output.run, output.candidates.labels, [metric]) for output in outputs]
            evaluations.append(measured)
            quality = fmean(evaluation.mean(metric) for evaluation in measured)
            ms = _mean_ms(suite, scorer, dict(zip(sources, outputs, strict=True))) if timed else None
            settings = {"top_k": depth} | changes if scorer.takes_candidates else dict(changes)
            cost = _cost_per_1000(scorer, outputs, ms)
            points.append(Point(settings, quality, _characters(scorer, outputs), ms, cost))

    labels: list[Labels] = []
    for evaluation in evaluations[0]:
        labels += evaluation.labels.values()
    judges = judges_of(labels)
    if judges:
        suite.progress.say(f"This sweep rests on model labels ({some(judges)}).")
    _mark_no_worse(points, evaluations, metric, margin)
    mark_unbeaten(points)
    return sorted(points, key=lambda point: point.expense)


def _cost_per_1000(scorer: LiveSystem, outputs: Sequence[Output], ms: float | None) -> float | None:
    """Return the mean of the outputs' own costs or, if any has none, the cost of the time taken."""
    costs = [output.cost_per_1000 for output in outputs]
    if None in costs:
        # 1,000 queries take as many seconds as one takes milliseconds.
        return cost_of({"seconds": ms} if ms else None, scorer.settings.price)
    return fmean(cost or 0 for cost in costs)


def _characters(scorer: LiveSystem, outputs: Sequence[Output]) -> int:
    """Return how much text a scorer is sent, or how much a pipeline returns."""
    total = 0
    for output in outputs:
        if scorer.takes_candidates:
            for request in requests_for(output.candidates):
                total += sum(len(doc) for doc in scorer.cut(request.docs))
        else:
            total += sum(output.characters.values())
    return total


def _mark_no_worse(
    points: list[Point], evaluations: list[list[Evaluation]], metric: Metric, margin: float
) -> None:
    """Mark the best point, and each that is shown to be within the margin of it."""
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


def _require_other_labels(runs: Runs, spec: str, sources: Sequence[Source]) -> None:
    """Refuse a scorer that made the labels: the setting most like the one that made them would win."""
    labels: list[Labels] = []
    for source in sources:
        labels += runs.lists.of(source).labels.values()
    models = models_in(runs.system(spec).settings.identity())
    if made_the_labels(models, judges_of(labels)):
        raise RankgateError(
            f"no setting of '{spec}' can be chosen on these labels, because it made some of them itself",
            "Label with another judge: rankgate label --judge SPEC.",
        )


def _scorer_with(suite: Suite, spec: str, changes: Mapping[str, Any]) -> LiveSystem:
    """Return the scorer with these settings changed. `args.NAME` is an argument of the user's code."""
    settings = {}
    args = {}
    for key, value in changes.items():
        if key.startswith("args."):
            args[key.removeprefix("args.")] = value
        elif key != "chunk_chars":  # That is the dataset's setting.
            settings[key] = value
    if args:
        settings["args"] = getattr(suite.runs.system(spec).settings, "args", {}) | args
    scorer = resolve(spec, suite.root, **settings, recorded=False).live
    if not scorer:
        raise RankgateError(f"'{spec}' is a run, which has no settings to sweep", "Name a scorer.")
    return scorer


def _candidates(suite: Suite, depth: int, source: Source, chunk_chars: int | None) -> Candidates:
    stage = suite.plan.sources[source].model_copy(update={"top_k": depth})
    settings = suite.settings.datasets[source.dataset]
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
    """Yield the output at each depth. A pointwise scorer's results are cut from the deepest ones."""
    score = partial(suite.scoring, subject)
    whole = scorer.rank_lists(deepest, score).require_an_order(f"{scorer.name} on {subject.source}")
    yield whole
    for depth in depths[1:]:
        candidates = deepest.to_depth(depth)
        if scorer.traits.pointwise:
            results = [_truncated(result, depth) for result in whole.results]
            yield scorer.rank_lists(candidates, lambda *_, results=results: results)
        else:
            yield scorer.rank_lists(candidates, score)


def _truncated(result: ScoreResult, depth: int) -> ScoreResult:
    """Return the result for the first `depth` candidates, with their share of the usage."""
    scores = result.scores[:depth]
    probabilities = result.probabilities and result.probabilities[:depth]
    usage = result.usage or {}
    # A service that bills by the search charges a short list as much as a long one.
    share = 1 if "search_units" in usage else len(scores) / max(1, len(result.scores))
    usage = {unit: amount * share for unit, amount in usage.items()}
    return result._replace(scores=scores, probabilities=probabilities, usage=usage)


def _mean_ms(suite: Suite, scorer: LiveSystem, outputs: Mapping[Source, Output]) -> float:
    suite.progress.say(f"timing {scorer.name}")
    lists = {source: output.candidates for source, output in outputs.items()}
    workload = sample(lists, suite.settings.latency.queries)
    with ExitStack() as cleanup:
        watch = Stopwatch(scorer, workload, ProcessLocation(suite.root), cleanup)
        watch.expect(lambda source, _: outputs[source])
        return watch.timing().mean_ms
