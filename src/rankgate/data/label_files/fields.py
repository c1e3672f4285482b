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
    if columns["dimensions"]:
        return _declared_slices(row, columns["dimensions"])
    others = {key: row.fields[key] for key in columns.unknown if key not in _NO_SLICE}
    folded = {key: fold(str(value)) for key, value in others.items() if isinstance(value, str | bool)}
    return {key: value for key, value in folded.items() if 0 < len(value) <= _LONGEST_SLICE}


def _declared_slices(row: Row, names: list[str]) -> dict[str, str]:
    """Each column holds an object of slices, or is one itself."""
    slices: dict[str, str] = {}
    for name in names:
        value = row.cell(name)
        if isinstance(value, dict):
            slices |= row.slices(name)
        elif isinstance(value, str | int | float) and not is_blank(value):
            slices[name] = fold(str(value))
    return slices


def rated_documents(row: Row, names: list[str]) -> list[tuple[Any, Any]]:
    """Documents that have their grades in the same cell: by id, by grade, or as a list of objects."""
    cell = row.cell(*names)
    if isinstance(cell, dict):
        return [
            pair
            for key, value in cell.items()
            for pair in ([(doc, key) for doc in value] if isinstance(value, list) else [(key, value)])
        ]
    objects = [Row(item, row.path, row.line) for item in row.items(*names) if isinstance(item, dict)]
    return [(each.get(*ROLES["document"], "id"), each.get(*ROLES["grade"], "score")) for each in objects]


def quotes_in(row: Row, columns: Columns) -> list[str]:
    layout, names = columns.layout, columns["evidence"] or columns["answer"]
    items, raw = row.items(*names), row.fields[names[0]] if names else None
    if isinstance(raw, str) and not all(isinstance(item, str) or _text_in(item) for item in items):
        items = [raw]  # A quote like [0, 255] or {"retries": 3}.
    elif layout.separator and items == [raw] and isinstance(raw, str):
        items = [piece for piece in re.split(layout.separator, raw) if piece.strip()]
    texts = texts_of(row, items)
    return (
        list(dict.fromkeys(re.sub(layout.noise, "", text).strip() for text in texts))
        if layout.noise
        else texts
    )


def texts_of(row: Row, items: list[Any]) -> list[str]:
    """Strings, from a list of them or of objects with a text."""
    texts = []
    for item in items:
        item = _text_in(item) if isinstance(item, dict) else item
        if type(item) not in (str, int, float) or is_blank(item):
            raise row.error(
                "a quote is blank, or is not text", 'Write ["a quote"], or objects with a "text".'
            )
        texts.append(str(item).strip())
    return list(dict.fromkeys(texts))


def _text_in(item: Any) -> Any:
    keys = (*TEXT_COLUMNS, "evidence_text", "quote") if isinstance(item, dict) else ()
    return next((item[key] for key in keys if key in item), None)
