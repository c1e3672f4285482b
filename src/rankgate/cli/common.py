"""Options and output that commands share."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankgate.errors import RankgateError
from rankgate.privacy import may_show_text, output_aside
from rankgate.progress import Progress
from rankgate.words import printable

if TYPE_CHECKING:
    from rankgate.data.dataset import DatasetSettings
    from rankgate.metrics.measures import Metric
    from rankgate.suite.suite import Suite
    from rankgate.systems.system import System

DATASET = typer.Option(metavar="PATH", help="A BEIR folder, a file of labels, or a name like beir/scifact.")
Corpus = Annotated[
    str | None, typer.Option(metavar="DIR", help="The documents that a file of labels is about.")
]
Language = Annotated[str | None, typer.Option(help="For BM25's stemmer and stopwords. Default: english.")]
FirstStageSpec = Annotated[
    str | None,
    typer.Option(metavar="SPEC", help="bm25, dense[=MODEL], hybrid[=MODEL], a run file or file.py:attr."),
]
Pipelines = Annotated[
    list[str] | None,
    typer.Option("--pipeline", metavar="SPEC", help="Your whole search, as file.py:attr. Repeats."),
]
Columns = Annotated[
    list[str] | None, typer.Option("--column", metavar="ROLE=COLUMN", help="Read a column as this. Repeats.")
]
Grades = Annotated[
    list[str] | None,
    typer.Option("--grade", metavar="WORD=N", help="The grade that a word stands for. Repeats."),
]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of a BEIR folder or a named dataset. Default: test.")
]
OnlyQueriesOf = Annotated[
    str | None, typer.Option(metavar="RUN", help="Leave out the queries that this run lacks.")
]
PrimaryMetric = Annotated[str, typer.Option(metavar="NAME", help="The metric that verdicts are on.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Margin = Annotated[
    float, typer.Option(min=0, max=1, help="The gain in the primary metric that is worth a change.")
]
Metrics = Annotated[
    list[str] | None, typer.Option("--metric", metavar="NAME", help="Another metric, such as top-1. Repeats.")
]


SuitePath = Annotated[Path, typer.Option("--suite", metavar="DIR", help="The suite, or any folder in it.")]


@contextmanager
def opened(folder: Path, **options: Any) -> Iterator[Suite]:
    """Yield the suite that holds `folder`. While it works, standard output is kept for the result."""
    from rankgate.reports.prose.coverage import coverage
    from rankgate.suite.plan import Plan
    from rankgate.suite.suite import Options, Suite

    plan = Plan.find(folder)
    with working(show_text=may_show_text(plan.settings.publish_text)) as progress:
        suite = Suite(plan, Options(**options), progress, coverage)
        with suite.cleanup:
            yield suite


def show(*blocks: str) -> None:
    text = printable("\n\n".join(filter(None, blocks)))
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def show_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def working(*, show_text: bool) -> Iterator[Progress]:
    """Keep standard output for the result."""
    from rankgate.processes.user_code import show_output

    show_output(show_text)
    with (
        os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace") as ours,
        output_aside(show_text=show_text),
    ):
        try:
            yield Progress(ours)
        except RankgateError as error:
            raise RankgateError(error.message(show_text=show_text)) from None


def chosen_metrics(primary: str, extra: Sequence[str] | None) -> list[Metric]:
    from rankgate.metrics.measures import DEFAULT_METRICS, Metric

    try:
        metrics = [Metric.parse(primary), *DEFAULT_METRICS]
        metrics += [Metric.parse(name) for name in extra or ()]
    except ValueError as error:
        raise RankgateError(str(error)) from None
    return list(dict.fromkeys(metrics))


def chosen_systems(
    scorers: Sequence[str] | None, pipelines: Sequence[str] | None, **overrides: Any
) -> list[System]:
    """Return the systems in the order in which they were typed. `overrides` are for the scorers."""
    from rankgate.systems.specs import resolve, resolve_pipeline

    systems = [resolve(spec, Path.cwd(), **overrides) for spec in scorers or ()]
    systems += [resolve_pipeline(spec) for spec in pipelines or ()]
    if scorers and pipelines:
        # The parser gives the two options apart, so only the command line tells how they were interleaved.
        typed = [word.rpartition("=")[2] if word.startswith("--") else word for word in sys.argv]
        systems.sort(key=lambda system: typed.index(system.name) if system.name in typed else 0)
    return systems


def pairs(given: Sequence[str] | None) -> dict[str, str]:
    """Return flags of the form NAME=VALUE as a dict."""
    values = {}
    for flag in given or ():
        if "=" not in flag:
            raise RankgateError(f"'{flag}' has no '='", "Write it like evidence=references, or Exact=2.")
        name, _, value = flag.partition("=")
        values[name.strip()] = value.strip()
    return values


def dataset_settings(
    path: str, columns: Sequence[str] | None, grades: Sequence[str] | None, **rest: Any
) -> DatasetSettings:
    """Return a dataset's settings, from the flags that were given."""
    from rankgate.config import validate
    from rankgate.data.dataset import DatasetSettings

    given = {"path": path, "columns": pairs(columns), "grades": pairs(grades), **rest}
    return validate(DatasetSettings, {key: value for key, value in given.items() if value})
