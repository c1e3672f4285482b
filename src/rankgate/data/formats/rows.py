"""Fields of the records in users' files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankgate.data.formats.json_records import by_row
from rankgate.data.formats.tables import read_records
from rankgate.data.label_files.cells import cell_detail, is_blank, unpacked
from rankgate.data.strings import fold
from rankgate.errors import RankgateError
from rankgate.words import some

ID_COLUMNS = ("_id", "id", "docid", "doc_id")
TEXT_COLUMNS = ("text", "contents", "content", "passage", "page_content", "passage_text")
_MAX_SLICE_VALUES = 20


@dataclass(slots=True)
class Row:
    """One record, with where it came from. Methods that take `names` read the first of them that it has."""

    fields: dict[str, Any]
    path: Path
    line: int

    def error(self, cause: str, remedy: str, *cell: object) -> RankgateError:
        return RankgateError(cause, remedy, path=self.path, line=self.line, detail=cell_detail(*cell))

    def get(self, *names: str) -> Any:
        """Return a field that must be there."""
        for name in names:
            if name in self.fields:
                return self.fields[name]
        raise self.error(f"no '{names[0]}' field (found: {some(self.fields, 8)})", "Add or rename it.")

    def has(self, *names: str) -> bool:
        return not self.fields.keys().isdisjoint(names)

    def id(self, *names: str) -> str:
        return self.as_id(self.get(*(names or ID_COLUMNS)))

    def cell(self, *names: str) -> Any:
        """Return a field, with a list or object that is written in it unpacked, or None if it is absent."""
        if not self.has(*names):
            return None
        try:
            return unpacked(self.get(*names))
        except ValueError as error:
            raise self.error(f"{error}, in '{names[0]}'", "Export the file as JSON Lines.") from None

    def items(self, *names: str) -> list[Any]:
        """Return a field as a list. It may be absent or blank, one item, a list of them, or an object of lists."""
        value = self.cell(*names)
        if isinstance(value, dict) and value and all(isinstance(column, list) for column in value.values()):
            try:
                return by_row(value)
            except ValueError as error:
                raise self.error(f"in '{names[0]}', {error}", "List objects with a 'text'.") from None
        if isinstance(value, list):
            return value
        return [] if is_blank(value) else [value]

    def ids(self, *names: str) -> list[str]:
        return [self.as_id(item) for item in self.items(*names) if not is_blank(item)]

    def passage(self) -> str:
        """Return the record's text, under its title if it has one."""
        title = self.text("title") if self.has("title") else ""
        text = self.text(*TEXT_COLUMNS)
        return f"{title}\n{text}" if title else text

    def as_id(self, value: Any) -> str:
        """Return a value as an id. Ids are text, whether a file writes `1` or `"1"`."""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) not in (str, int) or not str(value).strip():
            raise self.error("a cell is not an id", "Use a string or a whole number.", value)
        return str(value).strip()

    def text(self, *names: str) -> str:
        value = self.get(*names)
        if value is not None and not isinstance(value, str):
            raise self.error(f"'{names[0]}' is not a string", "Put its value in double quotes.")
        return value or ""

    def query_text(self, *names: str) -> str:
        value = self.get(*names)  # pandas writes a search for 404 as a number.
        text = str(value) if type(value) is int else self.text(*names).strip()
        if not text:
            raise self.error("the query has no text", "Give it one, or remove it with its labels.")
        return text

    def slices(self, name: str) -> dict[str, str]:
        """Return the plain values of a field that holds an object, folded."""
        values = self.cell(name)
        if not isinstance(values, dict):
            return {}
        return {
            key: fold(str(value)) for key, value in values.items() if isinstance(value, str | int | float)
        }


def read_table(path: Path, expected: Collection[str], role: str = "text") -> Iterator[Row]:
    """Yield the file's rows. `expected` are column names, any of which marks a header. A bare line is a `role`."""
    empty = True
    for line, fields in read_records(path, expected, role):
        empty = False
        yield Row(fields, path, line)
    if empty:
        raise RankgateError("the file is empty", "Put one record on each line.", path=path)


def read_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield the file's rows with their ids, which must differ."""
    seen: dict[str, int] = {}
    for row in read_table(path, ID_COLUMNS):
        name = row.id()
        first_line = seen.setdefault(name, row.line)
        if first_line != row.line:
            raise row.error(f"the id is already used on line {first_line}", "Give each its own id.", name)
        yield name, row


def grouping(metadata: dict[str, dict[str, str]]) -> dict[str, list[str]]:
    """Return each query's slices: the metadata that groups queries.

    A key with a value for each query, such as a URL, is no slice.
    """
    values = defaultdict(set)
    for fields in metadata.values():
        for key, value in fields.items():
            values[key].add(value)
    most = min(_MAX_SLICE_VALUES, len(metadata) - 1)
    slices = {}
    for name, fields in metadata.items():
        slices[name] = [f"{key}={value}" for key, value in fields.items() if len(values[key]) <= most]
    return slices
