"""`rankgate decide` and `rankgate diff`: the commands whose exit status is a judgment."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from rankgate.cli.common import AsJson, SuitePath, opened, show, show_json
from rankgate.errors import RankgateError


def decide(
    challengers: Annotated[list[str], typer.Argument(metavar="CHALLENGER...")],
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the one named default.")
    ] = None,
    incumbent: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Default: the profile's default.")
    ] = None,
    record: Annotated[bool, typer.Option("--record", help="Store it, and add it to DECISIONS.md.")] = False,
    overrule: Annotated[
        str | None, typer.Option(metavar="REASON", help="With --record: allow the flip without an adopt.")
    ] = None,
    folder: SuitePath = Path(),
    as_json: AsJson = False,
) -> None:
    """Should a profile's default flip? Exits with 0 for adopt, 1 for reject, 3 for inconclusive."""
    from rankgate.commands import decide as deciding
    from rankgate.decisions.files import record_decision
    from rankgate.reports.prose.decision import as_markdown, as_text
    from rankgate.reports.terminal.results import caveats
    from rankgate.stats.verdict import Verdict

    if overrule is not None and not (record and overrule.strip() and len(challengers) == 1):
        raise RankgateError("--overrule takes a written reason, one challenger and --record")
    with opened(folder, publishing=record) as suite:
        decider = deciding.Decider(suite, profile, incumbent, caveats)
        decisions = decider.decide(challengers, always_time=record)
        if overrule and not decisions[0].permits_flip:
            decisions = [decisions[0].model_copy(update={"overruled": overrule.strip()})]
        if record:
            for decision in decisions:
                record_decision(suite.root, decision, as_markdown)
    if as_json:
        show_json(deciding.as_json(decisions))
    else:
        texts = [as_text(decision) for decision in decisions]
        show(*texts, "Recorded in DECISIONS.md." if record else "")
    if not any(decision.permits_flip for decision in decisions):
        raise typer.Exit(1 if all(decision.verdict is Verdict.REJECT for decision in decisions) else 3)


def diff(
    ref: Annotated[str, typer.Argument(metavar="GIT_REF")],
    base_python: Annotated[
        str, typer.Option(metavar="PYTHON", help="An interpreter that has the base's dependencies.")
    ] = "",
    latency: Annotated[bool, typer.Option(help="Time both sides too.")] = True,
    folder: SuitePath = Path(),
) -> None:
    """Quality and latency of the working tree against a commit. Exits with 1 past the suite's limits."""
    from rankgate.commands import diff as diffing
    from rankgate.reports.terminal.results import diff_text

    with opened(folder, gating=True, base=ref, base_python=base_python) as suite:
        result = diffing.diff(suite, timed=latency)
    show(*diff_text(result))
    raise typer.Exit(1 if result.findings else 0)
