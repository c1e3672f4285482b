"""Records from JSON, CSV, TSV, Excel and Parquet files and plain lists, with the line that each came from."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from rankgate.data.formats.delimited import SEPARATORS, Cells, read_cells, split
from rankgate.data.formats.json_records import records_in
from rankgate.data.formats.workbooks import read_sheets
from rankgate.data.label_files.layouts import column_name
from rankgate.errors import RankgateError
from rankgate.files import open_text, read_json_lines, read_lines
from rankgate.words import excerpt, some

Records = Iterator[tuple[int, dict[str, Any]]]

MAX_JSON_CHARS = 500_000_000
_HEADER_WITHIN = 20
_NOT_A_LIST = re.compile(r"(?i)\s*(a|answer)\s*:.*|\S+\s+(0|Q0)\s+\S+\s+-?\d.*")
"""A line of a transcript, of qrels or of a run."""
_START_OF_JSON = re.compile(r'\s*(\{\s*$|\[\s*(["{]|$))')
_START_OF_JSON_LINES = re.compile(r'\s*\{\s*"|version https://git-lfs')
"""A Git LFS pointer counts too, since the reader of JSON Lines explains it."""
_ID_AND_TEXT = re.compile(r"[^\s?]*\d[^\s?]*\t[^\t]*\t*")
_COLUMN_NAME = re.compile(r"[^\W\d][\w ./()-]{0,30}")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_LIST_SUFFIXES = ("", ".txt", ".text", ".log", ".list", ".lst")


def read_records(path: Path, expected: Collection[str], role: str) -> Records:
    """Return the file's records, each with its line.

    A header is the first row with one of the `expected` columns; a title may precede it.
    Without one, a file may list texts, or ids and texts with a tab between: those are named `role`.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        return _workbook_records(path, expected, role)
    if suffix in (".xls", ".ods", ".numbers"):
        raise RankgateError(f"a {suffix} workbook cannot be read", "Save it as .xlsx or CSV.", path=path)
    if suffix == ".parquet":
        return _with_standard_names(_parquet_records(path))
    if suffix == ".json":
        return _with_standard_names(_json_records(path, expected, role))

    first_lines = [text for _, text in islice(_filled_lines(path), _HEADER_WITHIN)]
    if first_lines and _START_OF_JSON.match(first_lines[0]):
        return _with_standard_names(_json_records(path, expected, role))
    if not first_lines or suffix in (".jsonl", ".ndjson") or _START_OF_JSON_LINES.match(first_lines[0]):
        return _with_standard_names(read_json_lines(path))
    return _text_records(path, first_lines, expected, role, suffix)


def _with_standard_names(records: Records) -> Records:
    for line, record in records:
        yield line, {column_name(name): value for name, value in record.items()}


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, text in read_lines(path):
        if not _is_filler(text):
            yield number, text


def _is_filler(line: str) -> bool:
    """Return whether the line is blank, or the fence or the rule of a table that was pasted from Markdown."""
    text = line.strip()
    if not text:
        return True
    return text[0] in "`|:-" and bool(re.fullmatch("```[a-z]*|[-:| ]{6,}", text))


def _is_header(cells: Iterable[object], expected: Collection[str], least: int = 2) -> bool:
    """Return whether at least `least` cells are filled, and one of them is an expected name."""
    names = [column_name(cell) for cell in cells if str(cell).strip()]
    return len(names) >= least and any(name in expected for name in names)


def _text_records(
    path: Path, first_lines: Sequence[str], expected: Collection[str], role: str, suffix: str
) -> Records:
    """Return the records of a text file, whose first lines show whether it is a table or a list."""
    if all(_ID_AND_TEXT.fullmatch(text) for text in first_lines):
        return _ids_and_texts(path, role)

    is_table = suffix in _TABLE_SUFFIXES
    for text in first_lines:
        for separator in SEPARATORS:
            cells = split(text, separator)
            # In a list, a line like "query, meaning of" is no header, as the others lack its separator.
            if _is_header(cells, expected) and (is_table or _most_lines_hold(separator, first_lines)):
                return _table_records(read_cells(path, separator, len(cells)), path, expected, role)

    if not is_table and suffix not in _LIST_SUFFIXES:
        remedy = "Save it as CSV, TSV, xlsx, Parquet or JSON, or as .txt for a plain list."
        raise RankgateError(f"no table was found in this {suffix} file", remedy, path=path)
    separator, lines_split = _commonest_separator(first_lines)
    # A few queries may each have a comma by chance, but then a space follows it.
    by_chance = separator == "," and len(first_lines) < 5 and ", " in first_lines[0]
    if is_table or (lines_split >= 0.8 * len(first_lines) and not by_chance):
        return _table_records(read_cells(path, separator if lines_split else ",", 0), path, expected, role)
    rows = ((number, [text]) for number, text in _filled_lines(path))
    return _list_records(rows, path, expected, role)


def _most_lines_hold(separator: str, lines: Sequence[str]) -> bool:
    return len(lines) == 1 or 2 * sum(separator in line for line in lines) > len(lines)


def _commonest_separator(lines: Sequence[str]) -> tuple[str, int]:
    """Return the separator that splits the most lines, and how many it splits."""
    lines_split = {}
    for separator in SEPARATORS:
        lines_split[separator] = sum(len(split(line, separator)) > 1 for line in lines)
    return max(lines_split.items(), key=itemgetter(1))


def _ids_and_texts(path: Path, role: str) -> Records:
    """Yield lines of an id, a tab and a text, as MS MARCO's collections and queries are written."""
    for number, line in read_lines(path):
        if _is_filler(line):
            continue
        # Double quotes are text, unless the id has them too.
        cells = split(line, "\t") if line.startswith('"') else line.split("\t", 1)
        if len(cells) < 2:
            raise RankgateError(
                "the line has no tab", "Write an id, a tab and a text.", path=path, line=number
            )
        yield number, {"id": cells[0], role: cells[1].rstrip("\t")}


def _list_records(rows: Cells, path: Path, expected: Collection[str], role: str) -> Records:
    """Yield a record for each row of one cell. The first may be a header, and must be unless they are queries."""
    for place, (line, cells) in enumerate(rows):
        text, *more = filter(str.strip, cells)
        if more or "\t" in text.strip() or _NOT_A_LIST.fullmatch(text):
            cause = f"the line holds something other than one {role}"
            remedy = f"List one {role} on each line, or make it a table with a row that names the columns."
            raise RankgateError(cause, remedy, path=path, line=line)
        if place == 0:
            if _is_header([text], expected, least=1):
                continue
            if role != "query":
                remedy = f"Add a row that names the columns, one of them {role}. Documents go in a folder."
                raise RankgateError("no header row was found", remedy, path=path, line=line)
        yield line, {role: text}


def _table_records(rows: Cells, path: Path, expected: Collection[str], role: str) -> Records:
    """Yield the rows below the header as records."""
    filled = ((line, cells) for line, cells in rows if not _is_filler("".join(cells)))
    first_rows = []
    for line, cells in islice(filled, _HEADER_WITHIN):
        if _is_header(cells, expected):
            yield from _under_header(_header_names(cells, path, line), filled, path)
            return
        first_rows.append((line, cells))
    yield from _without_header(first_rows, filled, path, expected, role)


def _header_names(cells: list[str], path: Path, line: int) -> list[str]:
    names = [column_name(cell) for cell in cells]
    repeated = [name for name in names if name and names.count(name) > 1]
    if repeated:
        raise RankgateError(f"two columns are named '{min(repeated)}'", "Rename one.", path=path, line=line)
    return names


def _under_header(header: list[str], rows: Cells, path: Path) -> Records:
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            cause = f"{len(cells)} cells under {len(header)} columns"
            remedy = "Put double quotes around text that holds the separator."
            raise RankgateError(cause, remedy, path=path, line=line)
        # A row may repeat the header. Its first cell rules that out quickly.
        if column_name(cells[0]) == header[0] and [column_name(cell) for cell in cells] == header:
            continue
        yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _without_header(
    first_rows: list[tuple[int, list[str]]], rest: Cells, path: Path, expected: Collection[str], role: str
) -> Records:
    """Return the records of a table of one column. Raises if it has more, as they would need a header."""
    for place, (_, cells) in enumerate(first_rows):
        if _is_header(cells, expected, least=1):
            return _list_records(chain(first_rows[place:], rest), path, expected, role)
    for line, cells in first_rows:
        filled = [cell for cell in cells if cell.strip()]
        if len(filled) > 1:
            raise _no_header_error(filled, path, line, expected, role)
    return _list_records(chain(first_rows, rest), path, expected, role)


def _no_header_error(
    cells: list[str], path: Path, line: int, expected: Collection[str], role: str
) -> RankgateError:
    """Return the error for a table's first row, which is either a header with other names or no header at all."""
    remedy = f"Name one of the columns {' or '.join(list(expected)[:2])}"
    remedy += ", or map it with --column query=NAME." if role == "query" else "."
    names = [cell.strip() for cell in cells]
    if all(_COLUMN_NAME.fullmatch(name) for name in names):
        cause = f"no column holds the {role} (found: {some(names, 12)})"
        return RankgateError(cause, remedy, path=path, line=line)
    detail = f"The first row is: {excerpt(', '.join(cells))}"
    remedy = f"Add a row that names the columns. {remedy}"
    return RankgateError("no header row was found", remedy, path=path, line=line, detail=detail)


def _workbook_records(path: Path, expected: Collection[str], role: str) -> Records:
    """Return the records of the one sheet with a header, or else of the one sheet that is not empty."""
    sheets = read_sheets(path)
    filled = []
    with_header = []
    for name, rows in sheets.items():
        if any(any(row) for row in rows):
            filled.append(name)
        if any(_is_header(row, expected) for row in rows[:100]):
            with_header.append(name)
    names = with_header or filled
    if len(names) > 1:
        raise RankgateError(f"several sheets could be meant: {', '.join(names)}", "Keep one.", path=path)
    rows = sheets[names[0]] if names else []
    return _table_records(enumerate(rows, 1), path, expected, role)


def _json_records(path: Path, expected: Collection[str], role: str) -> Records:
    """Return the records of one JSON document, numbered in place of lines. The file may also be JSON Lines."""
    with open_text(path) as file:
        text = file.read(MAX_JSON_CHARS + 1)
    if len(text) > MAX_JSON_CHARS:
        cause = f"one JSON document may have up to {MAX_JSON_CHARS:,} characters"
        raise RankgateError(cause, "Save it as JSON Lines, named .jsonl.", path=path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        why = getattr(error, "msg", error)
        is_json_lines = why == "Extra data" and re.match(r"\s*\{.*\}\s*\n", text)
        if is_json_lines or not re.match(r"\s*[\[{]", text):
            return read_json_lines(path)
        line = getattr(error, "lineno", 1)
        remedy = "Correct it, or export it again."
        raise RankgateError(f"invalid JSON ({why})", remedy, path=path, line=line) from None
    try:
        records = records_in(document, expected, role)
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("an item is not an object")
    except (ValueError, TypeError) as error:
        remedy = "Write an array of objects, or one object on each line."
        raise RankgateError(f"the JSON is valid, but {error}", remedy, path=path) from None
    return enumerate(records, 1)


def _parquet_records(path: Path) -> Records:
    try:
        from pyarrow import ArrowException, parquet
    except ModuleNotFoundError:
        remedy = 'Install the "datasets" extra.'
        raise RankgateError("reading Parquet needs pyarrow", remedy, path=path) from None
    try:
        number = 1
        for batch in parquet.ParquetFile(path).iter_batches(1000):
            rows = batch.to_pylist()
            yield from enumerate(rows, number)
            number += len(rows)
    except (OSError, ArrowException) as error:
        cause = f"the Parquet file cannot be read ({error})"
        raise RankgateError(cause, "Export it again.", path=path) from None
