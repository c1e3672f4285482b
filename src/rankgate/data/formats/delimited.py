"""The cells of CSV and TSV files, and lists with one item on each line."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from rankgate.errors import RankgateError
from rankgate.files import MAX_LINE_CHARS, read_lines

Cells = Iterator[tuple[int, list[str]]]

SEPARATORS = "\t,;|"
_QUOTED = re.compile(r' *"((?:[^"]|"")*+)"')
_OPEN_QUOTE = re.compile(r' *"(?:[^"]|"")*+')


def split(line: str, separator: str) -> list[str]:
    """Return the cells of one line."""
    csv.field_size_limit(MAX_LINE_CHARS)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


class _Lines:
    """A file's numbered lines, with a way to look ahead."""

    def __init__(self, path: Path) -> None:
        self._lines = read_lines(path)
        self._ahead: deque[tuple[int, str]] = deque()

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Yield the lines that are left. Several iterators may take turns."""
        while True:
            line = self._ahead.popleft() if self._ahead else next(self._lines, None)
            if line is None:
                return
            yield line

    def peek(self) -> str:
        """Return the next line that is not blank, or "" if there is none. It stays to be read."""
        for _, text in self._ahead:
            if text.strip():
                return text
        for number, text in self._lines:
            self._ahead.append((number, text))
            if text.strip():
                return text
        return ""


def read_cells(path: Path, separator: str, width: int) -> Cells:
    """Yield each record's cells with the line that it starts on. `width` is the header's."""
    csv.field_size_limit(MAX_LINE_CHARS)
    lines = _Lines(path)
    for number, text in lines:
        cells = text.split(separator)
        if '"' not in text:
            yield number, [cell.lstrip(" ") for cell in cells]
        elif separator == "\t" and len(cells) == width and _is_whole_record(cells, lines.peek()):
            yield number, [_unquoted(cell) for cell in cells]
        else:
            # A quoted cell may go on in later lines. The reader takes only as many as it needs.
            texts = (f"{line}\n" for _, line in chain([(number, text)], lines))
            reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
            except csv.Error as error:
                remedy = 'Close the quote that opens here. Inside quotes, write " as "".'
                raise RankgateError(f"invalid CSV ({error})", remedy, path=path, line=number) from None
            yield number, cells


def _is_whole_record(cells: Sequence[str], next_line: str) -> bool:
    """Return whether a line of TSV that holds a double quote is a record by itself.

    In plain TSV a double quote is text. A spreadsheet's opens a cell that may go on in the next line,
    and then that line is no whole record.
    """
    if not _OPEN_QUOTE.fullmatch(cells[-1]):
        return True
    return not next_line or next_line.count("\t") == len(cells) - 1


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell.lstrip(" ")
