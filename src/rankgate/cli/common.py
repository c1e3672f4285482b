"""Options and output that commands share."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankgate.errors import RankgateError
from rankgate.words import printable

if TYPE_CHECKING:
    from rankgate.metrics.measures import Metric
    from rankgate.suite.suite import Suite

DATASET = typer.Option(metavar="PATH", help="A BEIR folder, a file of labels, or a name like beir/scifact.")
Corpus = Annotated[
    str | None, typer.Option(metavar="DIR", help="The documents that a file of labels is about.")
]
Language = Annotated[str | None, typer.Option(help="For BM25's stemmer and stopwords. Default: english.")]
FirstStageSpec = Annotated[
    str | None,
    typer.Option(metavar="SPEC", help="bm25, dense[=MODEL], hybrid[=MODEL], a run file or file.py:attr."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Margin = Annotated[float, typer.Option(min=0, max=1, help="The gain in nDCG@10 that is worth a change.")]
Metrics = Annotated[
    list[str] | None, typer.Option("--metric", metavar="NAME", help="Another metric, such as top-1. Repeats.")
]


SuitePath = Annotated[Path, typer.Option("--suite", metavar="DIR", help="The suite, or any folder in it.")]


@contextmanager
def opened(folder: Path, **options: Any) -> Iterator[Suite]:
    """The suite that holds `folder`. While it works, standard output is kept for the result."""
    from rankgate.progress import Progress
    from rankgate.suite.plan import Plan
    from rankgate.suite.suite import Options, Suite

    suite = Suite(Plan.find(folder), Options(**options), Progress(sys.stderr))
    with stdout_reserved(), suite.cleanup:
        yield suite


def show(*blocks: str) -> None:
    text = printable("\n\n".join(filter(None, blocks)))
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def show_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Whatever a scorer prints, from Python or not, goes to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def chosen_metrics(extra: Sequence[str] | None) -> list[Metric]:
    from rankgate.metrics.measures import DEFAULT_METRICS, Metric

    try:
        return list(dict.fromkeys([*DEFAULT_METRICS, *map(Metric.parse, extra or ())]))
    except ValueError as error:
        raise RankgateError(str(error)) from None
