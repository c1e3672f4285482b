"""`rankgate check`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rankgate.cli.common import show, working


def check(
    spec: Annotated[str, typer.Argument(metavar="SPEC")],
    pipeline: Annotated[
        bool, typer.Option("--pipeline", help="SPEC is a pipeline, like app.py:search.")
    ] = False,
    query: Annotated[
        list[str] | None,
        typer.Option(help="One that the pipeline can answer; repeats. By default the suite's."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Other inputs, and another sample of cases.")] = 0,
) -> None:
    """Is this scorer or pipeline working at all? Needs no labels. Exits with 1 if it is broken."""
    from rankgate.gates.invariants.cases import SenseCases
    from rankgate.gates.invariants.checks import Checker
    from rankgate.gates.invariants.gate import suite_cases, suite_queries
    from rankgate.gates.invariants.names import checks_for
    from rankgate.layout import find_suite
    from rankgate.privacy import may_show_text
    from rankgate.reports.prose.invariants import explanation, status
    from rankgate.reports.prose.text import wrap
    from rankgate.suite.plan import Plan
    from rankgate.suite.suite import Options, Suite
    from rankgate.systems.specs import resolve_live, resolve_pipeline

    root = find_suite(Path())
    plan = Plan(root) if root else None
    show_text = may_show_text(bool(plan and plan.settings.publish_text))
    with working(show_text=show_text) as progress:
        scorer = resolve_pipeline(spec) if pipeline else resolve_live(spec)
        if plan:
            suite = Suite(plan, Options(), progress)
            cases = partial(suite_cases, suite, seed)
            queries = query or suite_queries(suite, scorer)
        else:
            cases = partial(SenseCases.of, [], seed)
            queries = query or []
        checker = Checker(scorer, cases, progress, seed, queries)
        outcomes = {name: checker.outcome(name) for name in checks_for(scorer)}
    lines = []
    for name, outcome in outcomes.items():
        lines.append(f"{status(outcome):8} {name}")
        if outcome.fault:
            fault = outcome.fault.for_showing(show_text=show_text)
            lines += explanation(outcome._replace(fault=fault))
    broken = [
        name for name, outcome in outcomes.items() if outcome.failed and outcome.blocked_by not in outcomes
    ]
    verdict = f"is BROKEN: it fails {', '.join(broken)}" if broken else "works"
    show(
        "\n".join(lines),
        wrap(f"{spec} {verdict} ({checker.budget.calls} calls, {scorer.as_shipped().code_path} code path)."),
    )
    raise typer.Exit(1 if broken else 0)
