"""A passage as the user's code returns it: a string, a dict, or a framework's document."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from rankgate.errors import RankgateError
from rankgate.files import digest

_TEXT = ("page_content", "text", "content")
_METADATA = ("metadata", "meta")
_SOURCE = ("source", "file_path", "file", "path", "file_name", "filename", "url")
_NOT_METADATA = {*_TEXT, *_METADATA, "id", "_id", "embedding", "vector"}


class Passage(NamedTuple):
    text: str
    id: str | None
    metadata: dict[str, Any]
    """With `source` as a string, if the passage names its file under any of the usual keys."""


def read_passage(item: object) -> Passage:
    """Return the item as a passage. It may also be a `(document, score)` pair, as vector stores return them."""
    if isinstance(item, tuple) and _is_scored_pair(item):
        item = item[0]
    if type(item) is str:
        return Passage(item, None, {})

    text = str(item) if isinstance(item, str) else _first_field(item, _TEXT)
    if not isinstance(text, str):
        remedy = "A passage is a string, or a dict or object with its text in page_content, text or content."
        raise RankgateError(f"a passage of type {type(item).__name__} has no text", remedy)
    name = _first_field(item, ("id", "_id"))
    return Passage(text, None if name in (None, "") else str(name), metadata_of(_fields_of(item)))


def _fields_of(item: object) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    return {key: getattr(item, key, None) for key in (*_METADATA, "source")}


def _is_scored_pair(item: tuple[object, ...]) -> bool:
    # A named tuple with a text of its own is the passage itself.
    return len(item) == 2 and isinstance(item[1], float) and _first_field(item, _TEXT) is None


def metadata_of(fields: Mapping[str, Any], without: Collection[str] = ()) -> dict[str, Any]:
    """Return a record's own fields and those of its `metadata`, other than its text, its id and blanks."""
    metadata = {
        key: value for key, value in fields.items() if key not in _NOT_METADATA and key not in without
    }
    nested = fields.get("metadata") or fields.get("meta")
    if nested and isinstance(nested, Mapping):
        metadata |= nested
    if not metadata:
        return metadata

    filled = {}
    for key, value in metadata.items():
        is_empty = value is None or (isinstance(value, str) and not value)
        if not is_empty:
            filled[key] = value
    if not filled.keys().isdisjoint(_SOURCE):
        filled["source"] = str(_first_field(filled, _SOURCE))
    return filled


def id_from_text(text: str) -> str:
    """Return the id of a passage that has none."""
    return f"p-{digest(text)[:12]}"


def _first_field(item: object, names: Iterable[str]) -> Any:
    """Return the first of these keys or attributes whose value is not None."""
    for name in names:
        value = item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
        if value is not None:
            return value
    return None
