"""The `rankgate` command. Each command imports its work when it runs, so that the others start fast."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import typer
from typer.core import TyperCommand

from rankgate.cli import check, curate, diagnose, explore, judge, labelling, measure, publish, start
from rankgate.errors import RankgateError
from rankgate.privacy import may_show_text
from rankgate.words import printable

app = typer.Typer(
    help="Gate a reranker's quality, speed and sanity.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse an option that is given twice. By itself the parser takes the last value, and says nothing."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            may_repeat = option.multiple or getattr(option, "is_flag", False)
            if given.count(option) > 1 and not may_repeat:
                remedy = (
                    "It takes one value. A suite may have several datasets and first stages, in suite.yaml."
                )
                raise RankgateError(f"{option.opts[0]} is given more than once", remedy)
        return super().parse_args(ctx, args)


_command = partial(app.command, cls=_Command)
_command("init")(start.init)
_command("eval")(measure.evaluate)
_command("compare")(measure.compare)
_command("check")(check.check)
_command("decide")(judge.decide)
_command("diff")(judge.diff)
_command("report")(publish.report)
_command("leaderboard")(publish.leaderboard)
_command("export")(publish.export)
_command("matrix")(explore.matrix)
_command("sweep")(explore.sweep)
_command("label")(labelling.label)
_command("review")(labelling.review)
_command("lint")(curate.lint)
_command("pin")(curate.pin)
_command("diagnose")(diagnose.diagnose)


def main() -> None:
    try:
        app(prog_name="rankgate")
    except RankgateError as error:
        print(printable(f"error: {error.message(show_text=may_show_text(False))}"), file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: out of memory\nUse fewer queries or passages, or a larger machine.", file=sys.stderr)
        sys.exit(2)
    except Exception:
        # Python would exit with 1, which means "failed" or "reject".
        sys.excepthook(*sys.exc_info())
        sys.exit(2)
