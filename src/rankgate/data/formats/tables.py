"""Records from JSON, CSV, TSV, Excel and Parquet files and plain lists, with the line that each came from."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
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


def read_records(path: Path, expected: Collection[str], role: str) -> Records:
    """A header is the first row with one of the `expected` columns; a title may precede it.
    Without one, a file may list texts, or ids and texts with a tab between: those are named `role`."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        return _workbook_rows(path, expected, role)
    if suffix in (".xls", ".ods", ".numbers"):
        raise RankgateError(f"a {suffix} workbook cannot be read", "Save it as .xlsx or CSV.", path=path)
    if suffix == ".parquet":
        rows = _parquet_rows(path)
    elif suffix == ".json":
        rows = _json_document(path, expected, role)
    else:
        start = list(islice((text for _, text in read_lines(path) if not _is_filler(text)), _HEADER_WITHIN))
        if start and re.match(r'\s*(\{\s*$|\[\s*(["{]|$))', start[0]):
            rows = _json_document(path, expected, role)
        elif (
            not start
            or suffix in (".jsonl", ".ndjson")
            or re.match(r'\s*\{\s*"|version https://git-lfs', start[0])
        ):
            rows = read_json_lines(path)
        else:
            return _text_rows(path, start, expected, role, suffix)
    return ((line, {column_name(name): value for name, value in row.items()}) for line, row in rows)


def _is_filler(line: str) -> bool:
    """A blank line, or the fence or the rule of a table that was pasted from Markdown."""
    return not (text := line.strip()) or (
        text[0] in "`|:-" and bool(re.fullmatch("```[a-z]*|[-:| ]{6,}", text))
    )


def _is_header(cells: Iterable[object], expected: Collection[str], least: int = 2) -> bool:
    names = [column_name(cell) for cell in cells if str(cell).strip()]
    return len(names) >= least and any(name in expected for name in names)


def _text_rows(
    path: Path, start: Sequence[str], expected: Collection[str], role: str, suffix: str
) -> Records:
    is_table = suffix in (".csv", ".tsv", ".tab")
    if all(re.fullmatch(r"[^\s?]*\d[^\s?]*\t[^\t]*\t*", text) for text in start):
        return _ids_and_texts(path, role)
    for text in start:
        for mark in SEPARATORS:
            # In a list, a line like "query, meaning of" is no header, as the others lack its separator.
            if _is_header(cells := split(text, mark), expected) and (
                is_table or len(start) == 1 or 2 * sum(mark in line for line in start) > len(start)
            ):
                return _under_header(read_cells(path, mark, len(cells)), path, expected, role)
    if not is_table and suffix not in ("", ".txt", ".text", ".log", ".list", ".lst"):
        remedy = "Save it as CSV, TSV, xlsx, Parquet or JSON, or as .txt for a plain list."
        raise RankgateError(f"no table was found in this {suffix} file", remedy, path=path)
    splitting = {mark: sum(len(split(text, mark)) > 1 for text in start) for mark in SEPARATORS}
    mark = max(splitting, key=splitting.__getitem__)
    # A few queries may each have a comma by chance, but then a space follows it.
    by_chance = mark == "," and len(start) < 5 and ", " in start[0]
    if is_table or (splitting[mark] >= 0.8 * len(start) and not by_chance):
        return _under_header(read_cells(path, mark if splitting[mark] else ",", 0), path, expected, role)
    return _listed(
        ((number, [text]) for number, text in read_lines(path) if not _is_filler(text)), path, expected, role
    )


def _ids_and_texts(path: Path, role: str) -> Records:
    """As MS MARCO's collections and queries are. Quotes are text, unless the id has them too."""
    for number, line in read_lines(path):
        if _is_filler(line):
            continue
        name, *texts = split(line, "\t")[:2] if line.startswith('"') else line.split("\t", 1)
        if texts:
            yield number, {"id": name, role: texts[0].rstrip("\t")}
        else:
            raise RankgateError(
                "the line has no tab", "Write an id, a tab and a text.", path=path, line=number
            )


def _listed(rows: Cells, path: Path, expected: Collection[str], role: str) -> Records:
    for place, (line, cells) in enumerate(rows):
        text, *more = filter(str.strip, cells)
        if more or "\t" in text.strip() or _NOT_A_LIST.fullmatch(text):
            remedy = f"List one {role} on each line, or make it a table with a row that names the columns."
            raise RankgateError(
                f"the line holds something other than one {role}", remedy, path=path, line=line
            )
        if not place and role != "query" and not _is_header([text], expected, 1):
            remedy = f"Add a row that names the columns, one of them {role}. Documents go in a folder."
            raise RankgateError("no header row was found", remedy, path=path, line=line)
        if place or not _is_header([text], expected, 1):
            yield line, {role: text}


def _under_header(rows: Cells, path: Path, expected: Collection[str], role: str) -> Records:
    filled = ((line, cells) for line, cells in rows if not _is_filler("".join(cells)))
    above = []
    for line, cells in islice(filled, _HEADER_WITHIN):
        if _is_header(cells, expected):
            break
        above.append((line, cells))
    else:
        yield from _without_header(above, filled, path, expected, role)
        return
    header = [column_name(cell) for cell in cells]
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise RankgateError(f"two columns are named '{min(twice)}'", "Rename one.", path=path, line=line)
    for line, cells in filled:
        if any(cell.strip() for cell in cells[len(header) :]):
            remedy = "Put double quotes around text that holds the separator."
            raise RankgateError(
                f"{len(cells)} cells under {len(header)} columns", remedy, path=path, line=line
            )
        if column_name(cells[0]) != header[0] or [column_name(cell) for cell in cells] != header:
            yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _without_header(
    start: list[tuple[int, list[str]]], rest: Cells, path: Path, expected: Collection[str], role: str
) -> Records:
    wide = [(line, named) for line, cells in start if len(named := list(filter(str.strip, cells))) > 1]
    alone = next((place for place, (_, cells) in enumerate(start) if _is_header(cells, expected, 1)), None)
    if not wide or alone is not None:
        return _listed((row for rows in (start[alone:], rest) for row in rows), path, expected, role)
    line, names = wide[0]
    remedy = f"Name one of the columns {' or '.join(list(expected)[:2])}"
    remedy += ", or map it with --column query=NAME." if role == "query" else "."
    if all(re.fullmatch(r"[^\W\d][\w ./()-]{0,30}", name.strip()) for name in names):
        cause = f"no column holds the {role} (found: {some(map(str.strip, names), 12)})"
        raise RankgateError(cause, remedy, path=path, line=line)
    detail = f"The first row is: {excerpt(', '.join(names))}"
    remedy = f"Add a row that names the columns. {remedy}"
    raise RankgateError("no header row was found", remedy, path=path, line=line, detail=detail)


def _workbook_rows(path: Path, expected: Collection[str], role: str) -> Records:
    sheets = {name: rows for name, rows in read_sheets(path).items() if any(map(any, rows))}
    fitting = [name for name, rows in sheets.items() if any(_is_header(row, expected) for row in rows[:100])]
    if len(fitting := fitting or list(sheets)) > 1:
        raise RankgateError(f"several sheets could be meant: {', '.join(fitting)}", "Keep one.", path=path)
    return _under_header(enumerate(sheets[fitting[0]] if fitting else [], 1), path, expected, role)


def _json_document(path: Path, expected: Collection[str], role: str) -> Records:
    """Its records are numbered in place of lines. JSON Lines go by this name too."""
    with open_text(path) as file:
        text = file.read(MAX_JSON_CHARS + 1)
    if len(text) > MAX_JSON_CHARS:
        cause = f"one JSON document may have up to {MAX_JSON_CHARS:,} characters"
        raise RankgateError(cause, "Save it as JSON Lines, named .jsonl.", path=path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        why, line = getattr(error, "msg", error), getattr(error, "lineno", 1)
        if not re.match(r"\s*[\[{]", text) or (why == "Extra data" and re.match(r"\s*\{.*\}\s*\n", text)):
            return read_json_lines(path)
        raise RankgateError(
            f"invalid JSON ({why})", "Correct it, or export it again.", path=path, line=line
        ) from None
    try:
        records = records_in(document, expected, role)
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("an item is not an object")
    except (ValueError, TypeError) as error:
        remedy = "Write an array of objects, or one object on each line."
        raise RankgateError(f"the JSON is valid, but {error}", remedy, path=path) from None
    return enumerate(records, 1)


def _parquet_rows(path: Path) -> Records:
    try:
        from pyarrow import ArrowException, parquet
    except ModuleNotFoundError:
        raise RankgateError(
            "reading Parquet needs pyarrow", 'Install the "datasets" extra.', path=path
        ) from None
    try:
        batches = parquet.ParquetFile(path).iter_batches(1000)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except (OSError, ArrowException) as error:
        raise RankgateError(
            f"the Parquet file cannot be read ({error})", "Export it again.", path=path
        ) from None
