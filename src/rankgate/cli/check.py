"""`rankgate check`."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rankgate.cli.common import show, stdout_reserved


def check(
    spec: Annotated[str, typer.Argument(metavar="SPEC")],
    seed: Annotated[int, typer.Option(help="Other inputs, and another sample of cases.")] = 0,
) -> None:
    """Is this scorer working at all? Needs no labels. Exits with 1 if it is broken."""
    from rankgate.invariants.examination import CHECKS, Examination
    from rankgate.invariants.ground import Ground
    from rankgate.layout import find_suite
    from rankgate.progress import Progress
    from rankgate.reports.invariants import explanation, status
    from rankgate.reports.text import may_show_text, wrap
    from rankgate.scoring.specs import resolve_live
    from rankgate.suite.invariants import suite_ground
    from rankgate.suite.plan import Plan
    from rankgate.suite.suite import Options, Suite

    progress, root = Progress(sys.stderr), find_suite(Path())
    suite = root and Suite(Plan(root), Options(), progress)
    ground = partial(suite_ground, suite, seed) if suite else partial(Ground.of, [], seed)
    with stdout_reserved():
        exam = Examination(resolve_live(spec), ground, progress, seed)
        outcomes = {name: exam.outcome(name) for name in CHECKS if exam.applies(name)}
    lines = []
    for name, outcome in outcomes.items():
        lines.append(f"{status(outcome):8} {name}")
        if outcome.fault:
            lines += explanation(outcome, show_text=suite.show_text if suite else may_show_text(False))
    broken = [name for name, outcome in outcomes.items() if outcome.failed and outcome.fault]
    verdict = f"is BROKEN: it fails {', '.join(broken)}" if broken else "works"
    patient = exam.patient
    show(
        "\n".join(lines),
        wrap(f"{spec} {verdict} ({patient.calls} calls, {patient.scorer.code_path} code path)."),
    )
    raise typer.Exit(1 if broken else 0)
