"""Adding to a user's own files. The rest of each stays as it was, and the result is read back before it is kept."""

from __future__ import annotations

import csv
import io
import json
import zipfile
from pathlib import Path
from typing import Any

from rankgate.data.dataset import DatasetSettings
from rankgate.data.label_files.layouts import column_name
from rankgate.data.label_files.queries import LabelFile
from rankgate.data.strings import fold
from rankgate.errors import RankgateError

_LOST_IN_SAVING = ("xl/drawings/", "xl/charts/", "xl/pivot", "xl/media/", "xl/vbaProject")


def with_label(
    path: Path, settings: DatasetSettings, question: str, quote: str, scratch: Path
) -> tuple[str, bytes]:
    """Return the query's id, and the content of the file of labels with one more row."""
    cannot = RankgateError(
        "a row cannot be added to it", "Add the label there yourself, then pin its query's id.", path=path
    )
    if not path.is_file():
        raise cannot
    before = LabelFile(path, settings)
    row = _new_row(before, question, quote)
    appenders = {".csv": _to_table, ".tsv": _to_table, ".jsonl": _to_json_lines, ".xlsx": _to_workbook}
    append = appenders.get(path.suffix.lower())
    if not row or not append:
        raise cannot
    content = append(path.read_bytes(), row)
    if not content:
        raise cannot

    # Read the result back: it must have the new quote, and every other query as it was.
    draft = scratch / path.name
    draft.write_bytes(content)
    try:
        after = LabelFile(draft, settings)
    except RankgateError:
        raise cannot from None
    query_id = _id_of(after, question)
    others_before = {key: entry for key, entry in before.by_id.items() if key != query_id}
    others_after = {key: entry for key, entry in after.by_id.items() if key != query_id}
    if not query_id or others_before != others_after or quote.strip() not in after.by_id[query_id].strings:
        raise cannot
    return query_id, content


def _new_row(labels: LabelFile, question: str, quote: str) -> dict[str, Any] | None:
    """Return a row in the file's own columns, or None if it has no column for a quote."""
    for columns, sample in labels.samples.items():
        quote_columns = columns["evidence"] or columns["answer"]
        if not quote_columns:
            continue
        row: dict[str, Any] = dict.fromkeys(sample[0].fields)
        row[columns["query"][0]] = question
        row[quote_columns[0]] = quote
        known_id = _id_of(labels, question)
        if known_id and columns["id"]:
            row[columns["id"][0]] = known_id
        if columns["grade"]:
            row[columns["grade"][0]] = 1
        return row
    return None


def _id_of(labels: LabelFile, question: str) -> str | None:
    for query_id, entry in labels.by_id.items():
        if fold(entry.text) == fold(question):
            return query_id
    return None


def with_pin(path: Path, pin: dict[str, Any]) -> str:
    """Return the text of the file of pins, with its comments and quoting, and one more pin."""
    from ruamel.yaml import YAML
    from ruamel.yaml.comments import CommentedMap
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString
    from ruamel.yaml.util import load_yaml_guess_indent

    raw = path.read_bytes().decode() if path.exists() else "version: 1\n"
    byte_order_mark = "\ufeff" if raw.startswith("\ufeff") else ""
    ending = "\r\n" if "\r\n" in raw else "\n"
    text = raw.removeprefix("\ufeff").replace("\r\n", "\n")
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 10**6
    data, indent, offset = load_yaml_guess_indent(text, yaml=yaml)
    data = data or yaml.load(text + "\nversion: 1\n")
    yaml.indent(
        mapping=2,
        sequence=indent if data.get("pins") and offset is not None else 4,
        offset=2 if offset is None else offset,
    )
    # Text that another reader could take for a number or a flag is quoted.
    entry = dict(pin)
    if "query" in pin and not pin["query"][0].isalpha():
        entry["query"] = DoubleQuotedScalarString(pin["query"])
    # On one line. Git takes lines that two branches both add for one, which would split two pins' settings.
    line = CommentedMap(entry)
    line.fa.set_flow_style()
    if data.get("pins"):
        data["pins"].append(line)
    else:
        data["pins"] = [line]
    file = io.StringIO()
    yaml.dump(data, file)
    return byte_order_mark + file.getvalue().replace("\n", ending)


def _with_last_line_ended(content: bytes) -> tuple[bytes, str]:
    """Return the content with its last line ended, and the line ending that it uses."""
    ending = "\r\n" if b"\r\n" in content else "\n"
    if not content.endswith(b"\n"):
        content += ending.encode()
    return content, ending


def _is_header_for(row: dict[str, Any], header: list[str]) -> bool:
    return all(name in header for name, value in row.items() if value)


def _to_table(content: bytes, row: dict[str, Any]) -> bytes | None:
    if any(str(value).startswith(("=", "@")) for value in row.values()):
        return None  # A spreadsheet would run it.
    for line in content.decode("utf-8-sig").splitlines():
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter), [])
            header = [column_name(cell) for cell in cells]
            if _is_header_for(row, header):
                content, ending = _with_last_line_ended(content)
                file = io.StringIO()
                writer = csv.writer(file, delimiter=delimiter, lineterminator=ending)
                writer.writerow([row.get(name) for name in header])
                return content + file.getvalue().encode()
    return None


def _to_json_lines(content: bytes, row: dict[str, Any]) -> bytes:
    content, ending = _with_last_line_ended(content)
    filled = {name: value for name, value in row.items() if value is not None}
    return content + (json.dumps(filled, ensure_ascii=False) + ending).encode()


def _to_workbook(content: bytes, row: dict[str, Any]) -> bytes | None:
    import openpyxl

    if any(name.startswith(_LOST_IN_SAVING) for name in zipfile.ZipFile(io.BytesIO(content)).namelist()):
        return None
    book = openpyxl.load_workbook(io.BytesIO(content), rich_text=True)
    for sheet in book.worksheets:
        for cells in sheet.iter_rows(values_only=True):
            header = [column_name(cell) for cell in cells]
            if _is_header_for(row, header):
                sheet.append([row.get(name) for name in header])
                for cell in sheet[sheet.max_row]:
                    if isinstance(cell.value, str):
                        cell.data_type = "s"  # Never a formula.
                file = io.BytesIO()
                book.save(file)
                return file.getvalue()
    return None
