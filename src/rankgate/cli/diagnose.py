"""`rankgate diagnose`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from rankgate.cli.common import AsJson, show, show_json


def diagnose(
    spec: Annotated[str, typer.Argument(metavar="SPEC")],
    idle: Annotated[
        list[float] | None,
        typer.Option(min=0, metavar="SECONDS", help="Time a call after this pause. Repeats."),
    ] = None,
    shared: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Jev: cost when N queries share a call. Repeats."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Where a remote scorer's time goes: connecting, the server's own work, and cold starts."""
    from rankgate.gates.invariants.cases import built_in
    from rankgate.reports.prose.text import table
    from rankgate.systems import diagnostics
    from rankgate.systems.system import requests_for

    scorer = diagnostics.resolve_remote(spec)
    requests = requests_for(built_in())
    calls = 6 + len(idle or ()) + sum(shared or ())
    typer.echo(scorer.forecast(requests[:1] * calls), err=True)
    found = {
        "timings": list(diagnostics.timings(scorer, requests[0], idle or ())),
        "shared": list(diagnostics.shared_cost(scorer, requests, shared or ())),
    }

    if as_json:
        return show_json(found)
    tables = []
    for rows in found.values():
        if rows:
            tables.append(table(list(rows[0]), [_cells(row) for row in rows]))
    return show(*tables)


def _cells(row: dict[str, Any]) -> list[str]:
    cells = []
    for value in row.values():
        if value is None:
            cells.append("not reported")
        elif isinstance(value, float):
            cells.append(f"{value:,.4g}")
        else:
            cells.append(str(value))
    return cells
