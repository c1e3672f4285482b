"""`rankgate eval` and `rankgate compare`. They only measure, so they exit with 0 whatever the verdict."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from rankgate.cli.common import (
    DATASET,
    AsJson,
    Columns,
    Corpus,
    FirstStageSpec,
    Grades,
    Language,
    Margin,
    Metrics,
    OnlyQueriesOf,
    Pipelines,
    PrimaryMetric,
    Split,
    chosen_metrics,
    chosen_systems,
    dataset_settings,
    show,
    show_json,
    working,
)
from rankgate.errors import RankgateError
from rankgate.metrics.ties import Ties


def evaluate(
    dataset: Annotated[str, DATASET],
    scorer: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="Repeats; the first is the incumbent.")
    ] = None,
    pipeline: Pipelines = None,
    corpus: Corpus = None,
    first_stage: FirstStageSpec = None,
    top_k: Annotated[int | None, typer.Option(min=1, help="Candidates for each query. Default: 30.")] = None,
    max_chars: Annotated[int | None, typer.Option(min=1, help="Cut passages here.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N judged queries.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="A seeded sample of N judged queries.")] = None,
    language: Language = None,
    column: Columns = None,
    grade: Grades = None,
    split: Split = None,
    only_queries_of: OnlyQueriesOf = None,
    primary_metric: PrimaryMetric = "ndcg@10",
    metric: Metrics = None,
    probe: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A probe, or `all`. Repeats.")
    ] = None,
    margin: Margin = 0.02,
    ties: Annotated[Ties, typer.Option(help="The order of equal scores.")] = Ties.STABLE,
    as_json: AsJson = False,
) -> None:
    """Measure scorers or pipelines on a dataset. Needs no suite."""
    from rankgate.cache import Cache
    from rankgate.commands import evaluate as command
    from rankgate.commands.inputs import Inputs
    from rankgate.layout import find_suite
    from rankgate.privacy import may_show_text
    from rankgate.reports.prose.coverage import coverage
    from rankgate.reports.prose.text import wrap
    from rankgate.reports.terminal.results import eval_text

    if not (scorer or pipeline):
        raise RankgateError("there is nothing to measure", "Name a --scorer or a --pipeline.")
    metrics = chosen_metrics(primary_metric, metric)
    probes = command.chosen_probes(probe or [])
    settings = dataset_settings(
        dataset,
        column,
        grade,
        corpus=corpus,
        language=language,
        split=split,
        only_queries_of=only_queries_of,
        limit=limit,
        sample=sample,
    )
    with working(show_text=may_show_text(False)) as progress:
        overrides = {"max_chars": max_chars} if max_chars else {}
        systems = chosen_systems(scorer, pipeline, **overrides)
        inputs = Inputs.of(settings, systems, first_stage, top_k)
        candidates = inputs.candidates(Cache.locate(find_suite(Path())), progress)
        lines = coverage(Path(dataset).name, candidates, show_text=may_show_text(False))
        progress.say(wrap("\n".join(lines)))
        result = command.evaluate(candidates, systems, metrics, probes, ties, margin, progress)
    if as_json:
        return show_json(result.as_json())
    return show(*eval_text(result, metrics[0]))


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="INCUMBENT_RUN [CHALLENGER_RUN]...")],
    qrels: Annotated[Path, typer.Option(metavar="FILE", help="The judgments.")],
    margin: Margin = 0.02,
    ties: Annotated[Ties, typer.Option(help="The order of equal scores.")] = Ties.STABLE,
    primary_metric: PrimaryMetric = "ndcg@10",
    metric: Metrics = None,
    grade: Grades = None,
    threshold: Annotated[
        int | None,
        typer.Option(min=1, metavar="GRADE", help="The lowest relevant grade, for binary metrics."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare TREC runs, plain or gzipped. Needs no model and no suite."""
    from rankgate.commands.compare import measure_runs
    from rankgate.data.formats.trec import read_qrels
    from rankgate.stats.contestants import Contestant, verdicts

    metrics = chosen_metrics(primary_metric, metric)
    grades = dataset_settings("qrels", None, grade).grades if grade else {}
    labels = read_qrels(qrels, grades)
    names = [path.name.removesuffix(".gz").removesuffix(".run") for path in runs]
    if len(set(names)) < len(set(runs)):
        names = [str(path) for path in runs]

    scorecards = measure_runs(names, runs, labels, metrics, ties, threshold)
    incumbent, *challengers = [Contestant(card.name, [card.evaluation]) for card in scorecards]
    comparisons = verdicts(incumbent, challengers, metrics[0], margin)
    if as_json:
        return show_json({
            "queries": len(labels),
            "systems": [card.as_json(None) for card in scorecards],
            "comparisons": [comparison.model_dump(mode="json") for comparison in comparisons],
        })  # fmt: skip
    from rankgate.reports.terminal.results import compare_text

    return show(*compare_text(scorecards, comparisons))
