"""Options and output that commands share."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankgate.errors import RankgateError
from rankgate.progress import Progress
from rankgate.reports.text import may_show_text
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
    from rankgate.suite.plan import Plan
    from rankgate.suite.suite import Options, Suite

    plan = Plan.find(folder)
    with working(show_text=may_show_text(plan.settings.publish_text)) as progress:
        suite = Suite(plan, Options(**options), progress)
        with suite.cleanup:
            yield suite


def show(*blocks: str) -> None:
    text = printable("\n\n".join(filter(None, blocks)))
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def show_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def working(*, show_text: bool) -> Iterator[Progress]:
    """Keeps standard output for the result.

    Whatever a scorer prints, from Python or not, goes to standard error; or nowhere, if it may not quote the data.
    """
    sys.stdout.flush()
    with ExitStack() as stack:
        ours = stack.enter_context(os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace"))
        theirs = ours if show_text else stack.enter_context(Path(os.devnull).open("w"))
        for descriptor in (1, 2):
            stack.callback(os.close, saved := os.dup(descriptor))
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(theirs.fileno(), descriptor)
        stack.callback(sys.stdout.flush)
        stack.callback(sys.stderr.flush)
        try:
            yield Progress(ours)
        except RankgateError as error:
            raise RankgateError(error.message(show_text=show_text)) from None


def chosen_metrics(extra: Sequence[str] | None) -> list[Metric]:
    from rankgate.metrics.measures import DEFAULT_METRICS, Metric

    try:
        return list(dict.fromkeys([*DEFAULT_METRICS, *map(Metric.parse, extra or ())]))
    except ValueError as error:
        raise RankgateError(str(error)) from None
