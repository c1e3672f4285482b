"""The quotes, rated documents and slices in one row of a file of labels."""

from __future__ import annotations

import re
from typing import Any

from rankgate.data.formats.rows import TEXT_COLUMNS, Row
from rankgate.data.label_files.cells import is_blank
from rankgate.data.label_files.columns import Columns
from rankgate.data.label_files.layouts import CANDIDATE_GRADES, ROLES
from rankgate.data.strings import fold

_NO_SLICE = {
    "",
    *ROLES["query"],
    *ROLES["id"],
    *ROLES["evidence"],
    *ROLES["answer"],
    *ROLES["document"],
    *CANDIDATE_GRADES,
}
_LONGEST_SLICE = 40


def slices_in(row: Row, columns: Columns) -> dict[str, str]:
    """Return the values that may put the row's query in a slice: its dimensions, or else short unread cells."""
    if columns["dimensions"]:
        return _declared_slices(row, columns["dimensions"])
    slices = {}
    for name in columns.unknown:
        value = row.fields[name]
        if name in _NO_SLICE or not isinstance(value, str | bool):
            continue
        folded = fold(str(value))
        if 0 < len(folded) <= _LONGEST_SLICE:
            slices[name] = folded
    return slices


def _declared_slices(row: Row, names: list[str]) -> dict[str, str]:
    """Return the slices in these columns. Each holds an object of slices, or is one itself."""
    slices: dict[str, str] = {}
    for name in names:
        value = row.cell(name)
        if isinstance(value, dict):
            slices |= row.slices(name)
        elif isinstance(value, str | int | float) and not is_blank(value):
            slices[name] = fold(str(value))
    return slices


def rated_documents(row: Row, names: list[str]) -> list[tuple[Any, Any]]:
    """Return each document with its grade, if one cell holds both: by id, by grade, or as a list of objects."""
    rated: list[tuple[Any, Any]] = []
    cell = row.cell(*names)
    if isinstance(cell, dict):
        for key, value in cell.items():
            if isinstance(value, list):  # Like {"2": ["a", "b"]}.
                rated += [(doc, key) for doc in value]
            else:  # Like {"a": 2}.
                rated.append((key, value))
        return rated
    for item in row.items(*names):
        if isinstance(item, dict):
            rating = Row(item, row.path, row.line)
            rated.append((rating.get(*ROLES["document"], "id"), rating.get(*ROLES["grade"], "score")))
    return rated


def quotes_in(row: Row, columns: Columns) -> list[str]:
    """Return the quotes in the row's evidence, or else in its answers, each once."""
    names = columns["evidence"] or columns["answer"]
    if not names:
        return []
    layout = columns.layout
    items = row.items(*names)
    cell = row.fields[names[0]]
    if isinstance(cell, str):
        if not all(isinstance(item, str) or _text_field(item) for item in items):
            items = [cell]  # A quote like [0, 255] or {"retries": 3}.
        elif layout.separator and items == [cell]:
            items = [piece for piece in re.split(layout.separator, cell) if piece.strip()]
    quotes = texts_of(row, items)
    if not layout.noise:
        return quotes
    cleaned = [re.sub(layout.noise, "", quote).strip() for quote in quotes]
    return list(dict.fromkeys(cleaned))


def texts_of(row: Row, items: list[Any]) -> list[str]:
    """Return the distinct texts in a list of strings, or of objects with a text."""
    texts = []
    for item in items:
        text = _text_field(item) if isinstance(item, dict) else item
        if type(text) not in (str, int, float) or is_blank(text):
            remedy = 'Write ["a quote"], or objects with a "text".'
            raise row.error("a quote is blank, or is not text", remedy)
        texts.append(str(text).strip())
    return list(dict.fromkeys(texts))


def _text_field(item: Any) -> Any:
    """Return an object's text, or None if it has none or is no object."""
    if isinstance(item, dict):
        for key in (*TEXT_COLUMNS, "evidence_text", "quote"):
            if key in item:
                return item[key]
    return None
