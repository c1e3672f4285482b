"""`rankgate matrix` and `rankgate sweep`. They only measure, and store nothing but the cache."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rankgate.cli.common import AsJson, Margin, SuitePath, opened, pairs, show, show_json
from rankgate.errors import RankgateError

Numbers = Annotated[str, typer.Option(metavar="N,N,...", show_default=False)]
MetricOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: the suite's primary metric.")
]


def matrix(
    scorer: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="Default: those gated. Repeats.")
    ] = None,
    metric: MetricOption = None,
    folder: SuitePath = Path(),
    as_json: AsJson = False,
) -> None:
    """Every first stage with every reranker, and with none, on every dataset of the suite."""
    from rankgate.commands import matrix as joint
    from rankgate.config import validate
    from rankgate.reports.terminal.results import matrix_text
    from rankgate.suite.settings import Scope

    with opened(folder) as suite:
        chosen = validate(Scope, {"metric": metric or suite.plan.metrics[0]}).metric
        rows = list(joint.matrix(suite, scorer or suite.settings.scorers, chosen))
    if as_json:
        return show_json({"metric": chosen.key, "rows": rows})
    return show(*matrix_text(rows, chosen))


def sweep(
    spec: Annotated[str, typer.Argument(metavar="SPEC")],
    top_k: Numbers = "",
    max_chars: Numbers = "",
    max_tokens: Numbers = "",
    batch_size: Numbers = "",
    top_n: Numbers = "",
    chunk_chars: Numbers = "",
    min_score: Annotated[str, typer.Option(metavar="X,X,...", show_default=False)] = "",
    arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=X,X,...", help="One of your code's `args`. Repeats.")
    ] = None,
    instruction: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Repeats.")] = None,
    first_stage: Annotated[str | None, typer.Option(metavar="NAME", help="As in suite.yaml.")] = None,
    metric: MetricOption = None,
    margin: Margin = 0.02,
    latency: Annotated[
        bool, typer.Option(help="Time each setting too, which makes calls of its own.")
    ] = True,
    folder: SuitePath = Path(),
    as_json: AsJson = False,
) -> None:
    """Quality against latency and cost, for every combination of these settings."""
    from rankgate.commands import sweep as sweeping
    from rankgate.config import validate
    from rankgate.reports.terminal.results import sweep_text
    from rankgate.stats.tradeoff import cheapest
    from rankgate.suite.settings import Scope

    given = {
        "max_chars": max_chars,
        "max_tokens": max_tokens,
        "batch_size": batch_size,
        "top_n": top_n,
        "chunk_chars": chunk_chars,
    }
    grid: dict[str, list[Any]] = {key: _numbers(text) for key, text in given.items() if text}
    if instruction:
        grid["instruction"] = instruction
    if min_score:
        grid["min_score"] = _values(min_score)
    for name, text in pairs(arg).items():
        grid[f"args.{name}"] = _values(text)
    with opened(folder) as suite:
        scope = validate(Scope, {"metric": metric or suite.plan.metrics[0], "first_stage": first_stage})
        points = sweeping.sweep(suite, spec, _numbers(top_k), grid, scope, margin, timed=latency)
    if as_json:
        choice = cheapest([point for point in points if point.no_worse])
        return show_json(
            {"metric": scope.metric.key, "points": list(map(asdict, points)), "cheapest": choice.settings}
        )
    return show(*sweep_text(points, scope.metric, margin))


def _numbers(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not all(part.isdecimal() and int(part) for part in parts):
        raise RankgateError(f"'{text}' is not a list of whole numbers above 0", "Write it like 10,20,30.")
    return list(dict.fromkeys(map(int, parts)))


def _values(text: str) -> list[Any]:
    """Return comma-separated values: as JSON where they can be read so, like a scorer's `args`, or else as words."""
    try:
        return list(json.loads(f"[{text}]"))
    except ValueError:
        if "," not in text:
            return [text.strip()]
        values = []
        for word in text.split(","):
            values += _values(word)
        return values
