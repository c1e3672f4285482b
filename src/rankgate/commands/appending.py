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
    """The query's id, and the content of the file of labels with one more row."""
    cannot = RankgateError(
        "a row cannot be added to it", "Add the label there yourself, then pin its query's id.", path=path
    )
    before = LabelFile(path, settings) if path.is_file() else None
    columns = before and next((each for each in before.samples if each["evidence"] or each["answer"]), None)
    if not (before and columns):
        raise cannot
    known = next((name for name, entry in before.by_id.items() if fold(entry.text) == fold(question)), None)
    row: dict[str, Any] = {
        columns["query"][0]: question,
        (columns["evidence"] or columns["answer"])[0]: quote,
    }
    row |= {
        name: value for role, value in (("id", known), ("grade", 1)) for name in columns[role][:1] if value
    }
    blank = dict.fromkeys(before.samples[columns][0].fields)
    add = {".csv": _to_table, ".tsv": _to_table, ".jsonl": _to_json_lines, ".xlsx": _to_workbook}.get(
        path.suffix.lower()
    )
    if not (add and (content := add(path.read_bytes(), blank | row))):
        raise cannot
    (draft := scratch / path.name).write_bytes(content)
    try:
        after = LabelFile(draft, settings).by_id
    except RankgateError:
        raise cannot from None
    name = next((name for name, entry in after.items() if fold(entry.text) == fold(question)), "")
    others = [{key: entry for key, entry in each.items() if key != name} for each in (before.by_id, after)]
    if not name or others[0] != others[1] or quote.strip() not in after[name].strings:
        raise cannot
    return name, content


def with_pin(path: Path, pin: dict[str, Any]) -> str:
    """The text of the file of pins, with its comments and quoting, and one more pin."""
    from ruamel.yaml import YAML
    from ruamel.yaml.comments import CommentedMap
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString
    from ruamel.yaml.util import load_yaml_guess_indent

    raw = path.read_bytes().decode() if path.exists() else "version: 1\n"
    text, mark = raw.removeprefix("\ufeff").replace("\r\n", "\n"), "\ufeff" * raw.startswith("\ufeff")
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10**6
    data, indent, offset = load_yaml_guess_indent(text, yaml=yaml)
    data = data or yaml.load(text + "\nversion: 1\n")
    yaml.indent(
        mapping=2,
        sequence=indent if data.get("pins") and offset is not None else 4,
        offset=2 if offset is None else offset,
    )
    # Text that another reader could take for a number or a flag is quoted.
    entry = {
        key: DoubleQuotedScalarString(value) if key == "query" and not value[0].isalpha() else value
        for key, value in pin.items()
    }
    # On one line. Git takes lines that two branches both add for one, which would split two pins' settings.
    line = CommentedMap(entry)
    line.fa.set_flow_style()
    if data.get("pins"):
        data["pins"].append(line)
    else:
        data["pins"] = [line]
    yaml.dump(data, file := io.StringIO())
    return mark + file.getvalue().replace("\n", "\r\n" if "\r\n" in raw else "\n")


def _ending(content: bytes) -> tuple[bytes, str]:
    """The content with its last line ended, and how it ends its lines."""
    ending = "\r\n" if b"\r\n" in content else "\n"
    return content if content.endswith(b"\n") else content + ending.encode(), ending


def _to_table(content: bytes, row: dict[str, Any]) -> bytes | None:
    if any(str(value).startswith(("=", "@")) for value in row.values()):
        return None  # A spreadsheet would run it.
    for line in content.decode("utf-8-sig").splitlines():
        for mark in ",;\t|":
            header = list(map(column_name, next(csv.reader([line], delimiter=mark), [])))
            if all(name in header for name, value in row.items() if value):
                (content, ending), file = _ending(content), io.StringIO()
                csv.writer(file, delimiter=mark, lineterminator=ending).writerow(map(row.get, header))
                return content + file.getvalue().encode()
    return None


def _to_json_lines(content: bytes, row: dict[str, Any]) -> bytes:
    content, ending = _ending(content)
    filled = {name: value for name, value in row.items() if value is not None}
    return content + (json.dumps(filled, ensure_ascii=False) + ending).encode()


def _to_workbook(content: bytes, row: dict[str, Any]) -> bytes | None:
    import openpyxl

    if any(name.startswith(_LOST_IN_SAVING) for name in zipfile.ZipFile(io.BytesIO(content)).namelist()):
        return None
    book = openpyxl.load_workbook(io.BytesIO(content), rich_text=True)
    for sheet in book.worksheets:
        for cells in sheet.iter_rows(values_only=True):
            header = list(map(column_name, cells))
            if all(name in header for name, value in row.items() if value):
                sheet.append(list(map(row.get, header)))
                for cell in (cell for cell in sheet[sheet.max_row] if isinstance(cell.value, str)):
                    cell.data_type = "s"  # Never a formula.
                book.save(file := io.BytesIO())
                return file.getvalue()
    return None
