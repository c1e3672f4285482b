"""The cells of CSV and TSV files, and lists with one item on each line."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from rankgate.errors import RankgateError
from rankgate.files import MAX_LINE_CHARS, read_lines

Cells = Iterator[tuple[int, list[str]]]

SEPARATORS = "\t,;|"
_QUOTED = re.compile(r' *"((?:[^"]|"")*+)"')


def split(line: str, separator: str) -> list[str]:
    csv.field_size_limit(MAX_LINE_CHARS)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def read_cells(path: Path, separator: str, width: int) -> Cells:
    """Each record with the line that it starts on. `width` is the header's."""
    csv.field_size_limit(MAX_LINE_CHARS)
    lines = read_lines(path)
    ahead: list[tuple[int, str]] = []

    def rest() -> Iterator[tuple[int, str]]:
        while line := (ahead.pop() if ahead else next(lines, None)):
            yield line

    for number, text in rest():
        cells = text.split(separator)
        if '"' in text and separator == "\t" and len(cells) == width:
            peeked = []
            for line in rest():
                peeked.append(line)
                if line[1].strip():
                    break
            ahead += reversed(peeked)
            if _stands_alone(cells, peeked[-1][1] if peeked else ""):
                yield (
                    number,
                    [
                        m[1].replace('""', '"') if (m := _QUOTED.fullmatch(c)) else c.lstrip(" ")
                        for c in cells
                    ],
                )
                continue
        if '"' not in text:
            yield number, [cell.lstrip(" ") for cell in cells]
            continue
        more = (f"{line}\n" for line in chain([text], (line for _, line in rest())))
        try:
            yield number, next(csv.reader(more, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            remedy = 'Close the quote that opens here. Inside quotes, write " as "".'
            raise RankgateError(f"invalid CSV ({error})", remedy, path=path, line=number) from None


def _stands_alone(cells: Sequence[str], following: str) -> bool:
    """In plain TSV a double quote is text. A spreadsheet's opens a cell that may go on in the next line,
    and then that line is no whole record."""
    is_open = bool(re.fullmatch(r' *"(?:[^"]|"")*+', cells[-1]))
    return not is_open or not following.strip() or following.count("\t") == len(cells) - 1
