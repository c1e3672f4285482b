"""Plain text that reads well at 80 columns, and Markdown in which users' text stays text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from rankgate.stats.money import dollars as dollars
from rankgate.words import printable

WIDTH = 80
_UNFOLDED = 8
_HEADING = 14
_NAMES = 24
"""The least room for names, which wrap within it. Figures never do."""
Rows = Sequence[Sequence[str]]

_MARKUP = re.compile(
    r"[\\`*_\[\]<>|&~$]"
    r"|^[#=+-](?![\d.])"  # A heading or a list, but not a number's sign.
    r"|:(?=//|\w+:)"  # An address or an emoji.
    r"|(?<!\w)@"  # A mention.
    r"|(?<=www)\."  # An address with no scheme.
)


def wrap(text: str, indent: str = "", width: int = WIDTH) -> str:
    return "\n".join(
        textwrap.fill(
            line,
            width,
            initial_indent=indent,
            subsequent_indent=indent + "  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in text.splitlines()
    )


def table(header: Sequence[str], rows: Rows, labels: int = 1) -> str:
    """Return a table as text. The first `labels` columns are names, and the rest are figures."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    titles_width = sum(2 + cell_len(title) for title in header[labels:])
    if _NAMES + titles_width > WIDTH:  # As with a scorer over each column.
        header = [*header[:labels], *(textwrap.fill(title, _HEADING) for title in header[labels:])]
    grid = Table(box=None, pad_edge=False, header_style="")
    for index, title in enumerate(header):
        is_label = index < labels
        grid.add_column(
            Text(title), justify="left" if is_label else "right", overflow="fold", no_wrap=not is_label
        )
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    columns = list(zip(header, *rows, strict=True))
    figures_width = 0
    for column in columns[labels:]:
        lines = "\n".join(column).split("\n")
        figures_width += 2 + max(cell_len(line) for line in lines)
    console = Console(width=max(WIDTH, _NAMES + figures_width), color_system=None)
    with console.capture() as capture:
        console.print(grid)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def markdown(text: str) -> str:
    """Return text that Markdown shows as typed: no markup, HTML, links, mentions or formulas."""
    one_line = " ".join(printable(text).split())
    return _MARKUP.sub(r"\\\g<0>", one_line)


def markdown_table(header: Sequence[str], rows: Rows, labels: int = 1) -> str:
    rule = ["---" if index < labels else "---:" for index in range(len(header))]
    lines = [[markdown(title) for title in header], rule]
    for row in rows:
        lines.append([markdown(cell) for cell in row])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def folded(body: str, rows: int) -> str:
    """Return a Markdown table that, if it is long, is closed until the reader opens it."""
    if rows <= _UNFOLDED:
        return body
    return f"<details>\n<summary>{rows:,} rows</summary>\n\n{body}\n\n</details>"


def duration(ms: float) -> str:
    return f"{ms / 1000:.2f} s" if ms >= 1000 else f"{ms:.3g} ms"
