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
    """Also takes a `(document, score)` pair, as vector stores return them."""
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], float):
        item = item[0] if _first(item, _TEXT) is None else item
    if type(item) is str:
        return Passage(item, None, {})
    text = str(item) if isinstance(item, str) else _first(item, _TEXT)
    if not isinstance(text, str):
        remedy = "A passage is a string, or a dict or object with its text in page_content, text or content."
        raise RankgateError(f"a passage of type {type(item).__name__} has no text", remedy)
    name = _first(item, ("id", "_id"))
    fields = (
        item if isinstance(item, Mapping) else {key: _first(item, [key]) for key in (*_METADATA, "source")}
    )
    return Passage(text, None if name in (None, "") else str(name), metadata_of(fields))


def metadata_of(fields: Mapping[str, Any], without: Collection[str] = ()) -> dict[str, Any]:
    """A record's own fields and those of its `metadata`, other than its text, its id and blanks."""
    found = {key: value for key, value in fields.items() if key not in _NOT_METADATA and key not in without}
    if (nested := fields.get("metadata") or fields.get("meta")) and isinstance(nested, Mapping):
        found |= nested
    if not found:
        return found
    found = {key: v for key, v in found.items() if v is not None and not (isinstance(v, str) and not v)}
    if not found.keys().isdisjoint(_SOURCE):
        found["source"] = str(_first(found, _SOURCE))
    return found


def id_from_text(text: str) -> str:
    """The id of a passage that has none."""
    return f"p-{digest(text)[:12]}"


def _first(item: object, names: Iterable[str]) -> Any:
    values = (item.get(name) if isinstance(item, Mapping) else getattr(item, name, None) for name in names)
    return next((value for value in values if value is not None), None)
