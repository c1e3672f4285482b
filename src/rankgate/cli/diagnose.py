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
    typer.echo(scorer.forecast(requests[:1] * (6 + len(idle or ()) + sum(shared or ()))), err=True)
    found = {
        "timings": list(diagnostics.timings(scorer, requests[0], idle or ())),
        "shared": list(diagnostics.shared_cost(scorer, requests, shared or ())),
    }

    def cell(value: Any) -> str:
        return (
            "not reported" if value is None else f"{value:,.4g}" if isinstance(value, float) else str(value)
        )

    if as_json:
        return show_json(found)
    tables = (rows for rows in found.values() if rows)
    return show(*(table(list(rows[0]), [list(map(cell, row.values())) for row in rows]) for rows in tables))
