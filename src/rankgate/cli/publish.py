"""`rankgate report`, `leaderboard` and `export`. They work from stored results, and call no scorer."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import typer

from rankgate.cli.common import AsJson, Metrics, SuitePath, chosen_metrics, opened, show, show_json
from rankgate.errors import RankgateError
from rankgate.layout import relative

_IGNORED = "Default: in .rankgate/reports, which git ignores."


def report(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=_IGNORED)] = None,
    folder: SuitePath = Path(),
) -> None:
    """Write the evidence as one HTML file that opens offline."""
    from rankgate.commands.report_data import Gatherer
    from rankgate.files import write_text
    from rankgate.reports.html.report import render

    with opened(folder) as suite:
        out = out or _reports_folder(suite.root) / "report.html"
        write_text(out, render(Gatherer(suite, show_text=suite.show_text).evidence()))
    show(f"Wrote {relative(out)}")


def leaderboard(
    basis: Annotated[
        Literal["all", "answerable"], typer.Option(help="Or only the queries with a relevant candidate.")
    ] = "all",
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="The scorer that gaps are to. Default: the default.")
    ] = None,
    metric: Metrics = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    folder: SuitePath = Path(),
    as_json: AsJson = False,
) -> None:
    """The last run's scorers across datasets, with their gaps, slices and the queries that they make worse."""
    from rankgate.commands.leaderboard import study
    from rankgate.commands.report_data import Gatherer
    from rankgate.layout import pytest_command
    from rankgate.reports.prose import leaderboard as tables

    with opened(folder) as suite:
        evidence = Gatherer(suite, show_text=suite.show_text).evidence()
        extra = [chosen_metrics(name, None)[0] for name in metric or ()]
        found = study(evidence, basis, extra, against)
        if not found.boards:
            cause = f"the last run measured no scorer's quality on {basis} queries"
            raise RankgateError(cause, f"Run the gates first: {pytest_command(suite.root)}")
    if as_json:
        return show_json(found.model_dump(mode="json"))
    default = evidence.defaults.get(evidence.profile or "")
    sections = [tables.standings(board, default) for board in found.boards]
    sections += tables.details(found)
    text = tables.as_markdown(sections) if markdown else tables.as_text(sections)
    return show(text, *evidence.problems)


def export(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help=_IGNORED)] = None, folder: SuitePath = Path()
) -> None:
    """Write the evidence as JSON, CSV and TREC runs. It quotes your data only with publish_text."""
    from rankgate.commands.report_data import Gatherer
    from rankgate.files import write_text
    from rankgate.reports import export as formats

    with opened(folder, publishing=True) as suite:
        out = out or _reports_folder(suite.root) / "export"
        files = formats.export(Gatherer(suite, show_text=suite.settings.publish_text).evidence())
        for name in formats.WITH_TEXT:
            if name not in files and (out / name).exists():
                cause = "an earlier export left passage text here, and publish_text is now off"
                raise RankgateError(cause, "Delete it, or choose another folder.", path=out / name)
        for name, text in files.items():
            write_text(out / name, text)
    show(f"Wrote {len(files)} files to {relative(out)}")


def _reports_folder(root: Path) -> Path:
    from rankgate.cache import Cache

    return Cache(root / ".rankgate").folder("reports")
