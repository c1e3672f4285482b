"""A file of labels that grows a row at a time. Each row is on disk when `add` returns."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.files import read_json_lines, read_lines, write_text

Row = Mapping[str, Any]

_COLUMNS = ("id", "query", "expected", "document", "grade", "judge", "match", "dimensions", "candidates")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def as_cell(text: str) -> str:
    """Return text that is safe in a spreadsheet. What starts like a formula is run, unless a space comes first."""
    return f" {text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


class Journal:
    """JSON Lines, or CSV or TSV if its name says so. Threads and processes may share it."""

    def __init__(self, path: Path, cache: Cache) -> None:
        self.path = path
        self._cache = cache
        self._thread_lock = Lock()
        self._separator = _SEPARATORS.get(path.suffix.lower())
        if path.is_dir() or not (self._separator or path.suffix.lower() in (".jsonl", ".ndjson")):
            remedy = "Name a .jsonl, .csv or .tsv file."
            raise RankgateError("labels cannot be written here", remedy, path=path)
        if not path.is_file():
            return
        first_lines = [line for _, line in islice(read_lines(path), 2)]
        if not first_lines:
            return
        if not self._has_our_layout(first_lines):
            cause = "this file has another layout than rankgate writes, so it is left as it is"
            raise RankgateError(cause, "Name a new file.", path=path)
        self._mend_last_row()

    def add(self, *rows: Row) -> None:
        data = self._lines(rows).encode(errors="backslashreplace")
        if not data:
            return
        with self._locked(), self.path.open("ab") as file:
            if self._separator and file.tell() == 0:
                header = self._separator.join(_COLUMNS) + "\n"
                data = header.encode() + data
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows so far. Only JSON Lines can be read back."""
        if not self.path.exists():
            return []
        return [row for _, row in read_json_lines(self.path)]

    def replace(self, is_outdated: Callable[[Row], bool], rows: Iterable[Row] = ()) -> None:
        """Drop the outdated rows and add these, in one step."""
        with self._locked():
            kept = [row for row in self.rows() if not is_outdated(row)]
            write_text(self.path, self._lines([*kept, *rows]))

    def _has_our_layout(self, first_lines: list[str]) -> bool:
        first = first_lines[0]
        if self._separator:
            return first == self._separator.join(_COLUMNS)
        # Its only row may be one that a crash cut short.
        return self._is_whole(first) or (len(first_lines) == 1 and first.startswith('{"'))

    def _lines(self, rows: Iterable[Row]) -> str:
        return "".join(self._line(row) for row in rows)

    def _line(self, row: Row) -> str:
        if not self._separator:
            return json.dumps(row, ensure_ascii=False) + "\n"
        cells = []
        for column in _COLUMNS:
            value = row.get(column, "")
            if isinstance(value, str):
                cells.append(as_cell(" ".join(value.split())))
            else:
                cells.append(json.dumps(value, ensure_ascii=False))
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator, lineterminator="\n").writerow(cells)
        return text.getvalue()

    def _mend_last_row(self) -> None:
        """Drop part of a row that a crash left, or end a whole one that an editor left with no line break."""
        with self._locked(), self.path.open("r+b") as file:
            data = file.read()
            _, _, tail = data.rpartition(b"\n")
            if not tail:
                return
            if self._is_whole(tail.decode(errors="replace")):
                file.write(b"\n")
            else:
                file.truncate(len(data) - len(tail))

    def _is_whole(self, line: str) -> bool:
        try:
            if self._separator:
                cells = next(csv.reader([line], delimiter=self._separator, strict=True))
                return len(cells) == len(_COLUMNS)
            return isinstance(json.loads(line.removeprefix("\ufeff")), dict)
        except (ValueError, csv.Error):
            return False

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._thread_lock, self._cache.lock("journal", str(self.path.resolve())):
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                yield
            except OSError as error:
                remedy = "Check the folder's permissions and free space."
                raise RankgateError(f"cannot be written ({error.strerror})", remedy, path=self.path) from None
