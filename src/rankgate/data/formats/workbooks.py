"""The cells of Excel workbooks, as the sheet shows them."""

from __future__ import annotations

import re
import zipfile
from datetime import date, time
from pathlib import Path
from typing import IO, Any

from rankgate.errors import RankgateError

MAX_UNPACKED_BYTES = 200_000_000
_NUMBER_FORMAT = re.compile(r"(?P<thousands>#,##)?(?P<digits>0+)(?:\.(?P<decimals>0+))?(?P<percent>%)?")


def require_unpackable(path: Path, remedy: str) -> None:
    """Raise if an Office file, which is a zip archive, would unpack to too many bytes."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise RankgateError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes", remedy, path=path)


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return each sheet's rows by its name."""
    from openpyxl import load_workbook

    try:
        require_unpackable(path, "Save the sheet as CSV.")
        workbook = load_workbook(path, read_only=True, data_only=True)
        try:
            sheets = {}
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()
                rows = []
                for row in sheet.iter_rows():
                    rows.append([_as_shown(cell) for cell in row])
                _fill_merged(rows, sheet._get_source())
                sheets[sheet.title] = rows
        finally:
            workbook.close()
    except (OSError, ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        cause = f"the workbook cannot be read ({error})"
        raise RankgateError(cause, "Save it as .xlsx or CSV.", path=path) from None
    return sheets


def _fill_merged(rows: list[list[str]], source: IO[bytes]) -> None:
    """Copy a cell that is merged over several rows into each. openpyxl skips merges when it only reads."""
    from openpyxl.utils import range_boundaries

    with source:
        merges = re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read())
    for merge in merges:
        column, top, _, bottom = range_boundaries(merge.decode())
        merged_rows = rows[top - 1 : bottom]
        if not merged_rows or len(merged_rows[0]) < column:
            continue
        for row in merged_rows[1:]:
            row += [""] * (column - len(row))
            row[column - 1] = merged_rows[0][column - 1]


def _as_shown(cell: Any) -> str:
    """Return a cell as the sheet shows it. Excel stores a typed 7 as 7.0, 6% as 0.06 and 9:30 as a time."""
    value = cell.value
    cell_format = cell.number_format or ""
    if isinstance(value, time) and "s" not in cell_format:
        return f"{value.hour}:{value.minute:02}"
    if isinstance(value, date) and "h" not in cell_format.lower():
        return f"{value:%Y-%m-%d}"
    if type(value) in (int, float) and (number_format := _NUMBER_FORMAT.fullmatch(cell_format)):
        return format(value, _format_spec(number_format))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _format_spec(number_format: re.Match[str]) -> str:
    """Return Python's spelling of an Excel format: `,.2f` for `#,##0.00`."""
    digits = len(number_format["digits"])
    padding = f"0{digits}" if digits > 1 else ""
    thousands = "," if number_format["thousands"] else ""
    decimals = len(number_format["decimals"] or "")
    kind = number_format["percent"] or "f"
    return f"{padding}{thousands}.{decimals}{kind}"
