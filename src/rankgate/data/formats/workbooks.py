"""The cells of Excel workbooks, as the sheet shows them."""

from __future__ import annotations

import re
import zipfile
from datetime import date, time
from pathlib import Path
from typing import IO, Any

from rankgate.errors import RankgateError

MAX_UNPACKED_BYTES = 200_000_000


def require_unpackable(path: Path, remedy: str) -> None:
    """Office files are zip archives."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise RankgateError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes", remedy, path=path)


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    try:
        require_unpackable(path, "Save the sheet as CSV.")
        workbook = load_workbook(path, read_only=True, data_only=True)
        try:
            sheets = {}
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()
                sheets[sheet.title] = [list(map(_cell, row)) for row in sheet.iter_rows()]
                _fill_merged(sheets[sheet.title], sheet._get_source())
        finally:
            workbook.close()
    except (OSError, ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        cause = f"the workbook cannot be read ({error})"
        raise RankgateError(cause, "Save it as .xlsx or CSV.", path=path) from None
    return sheets


def _fill_merged(rows: list[list[str]], source: IO[bytes]) -> None:
    """A cell that is merged over several rows stands in each. openpyxl skips merges when it only reads."""
    from openpyxl.utils import range_boundaries

    with source:
        merges = re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read())
    for column, top, _, bottom in (range_boundaries(each.decode()) for each in merges):
        first, *rest = rows[top - 1 : bottom] or [[]]
        for row in rest if column <= len(first) else ():
            row += [""] * (column - len(row))
            row[column - 1] = first[column - 1]


def _cell(cell: Any) -> str:
    """Excel stores a typed 7 as 7.0, 6% as 0.06 and 9:30 as a time."""
    value, shown_as = cell.value, cell.number_format or ""
    if isinstance(value, time) and "s" not in shown_as:
        return f"{value.hour}:{value.minute:02}"
    if isinstance(value, date) and "h" not in shown_as.lower():
        return f"{value:%Y-%m-%d}"
    if type(value) in (int, float) and (match := re.fullmatch(r"(#,##)?(0+)(?:\.(0+))?(%)?", shown_as)):
        digits = f"0{len(match[2])}" if len(match[2]) > 1 else ""
        return format(value, f"{digits}{',' if match[1] else ''}.{len(match[3] or '')}{match[4] or 'f'}")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
