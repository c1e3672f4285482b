"""What the user's code returns, as plain data that can leave its process without its libraries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from typing import Any

_AS_THEY_ARE = {str, float, int, bool, bytes, type(None)}
_TEXT_FIELDS = ("page_content", "text", "content")
_FIELDS = (*_TEXT_FIELDS, "id", "_id", "metadata", "meta", "source", "score")
"""Where the frameworks' documents keep what a passage is made of."""
_DEEPEST = 20


class Text(str):
    """A string with fields, such as `id` and `metadata`."""


class Copy:
    """Stands in for an object of the user's: it has its type's name, its `str` and the fields of a passage."""

    def __init__(self, text: str, fields: Mapping[str, Any]) -> None:
        self._text = text
        vars(self).update(fields)

    def __str__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy, (type(self).__name__, self._text, vars(self))


def plain(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Return the value as plain data, running a generator to its end.

    `within` holds the ids of the containers around the value.
    """
    if type(value) in _AS_THEY_ARE:
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return _copy(type(value).__name__, "...", {})
    path = (*within, id(value))
    if isinstance(value, Mapping):
        items = zip(value, value.values(), strict=True)
        return {_plain_key(key, path): plain(item, path) for key, item in items}
    if isinstance(value, list):
        return [item if type(item) in _AS_THEY_ARE else plain(item, path) for item in value]
    if isinstance(value, set | frozenset):
        return set(map(str, value))
    if isinstance(value, Path):
        return Path(value)
    if hasattr(value, "tolist"):
        return plain(value.tolist(), path)
    if isinstance(value, Number) and hasattr(value, "__float__"):
        return int(value) if isinstance(value, int) else float(value)

    fields = _passage_fields(value, path)
    if isinstance(value, str):
        text = Text(str.__str__(value))
        vars(text).update(fields)
        return text if fields else str(text)
    if any(name in fields for name in _TEXT_FIELDS):
        return _copy(type(value).__name__, "", fields)
    if isinstance(value, tuple):
        return tuple(plain(item, path) for item in value)
    if isinstance(value, Iterable) and not within:
        return plain(list(value), path)
    return _copy(type(value).__name__, str(value), fields)


def _plain_key(key: Any, within: tuple[int, ...]) -> Any:
    return key if type(key) in _AS_THEY_ARE else str(plain(key, within))


def _passage_fields(value: Any, within: tuple[int, ...]) -> dict[str, Any]:
    """Return those of a passage's fields that the object has, as plain data."""
    fields = {}
    for name in _FIELDS:
        with suppress(Exception):
            field = getattr(value, name)
            if not callable(field):
                fields[name] = plain(field, within)
    if "id" not in fields and "text" in fields and hasattr(value, "node_id"):  # As LlamaIndex names it.
        fields["id"] = str(value.node_id)
    return fields


def _copy(name: str, text: str, fields: Mapping[str, Any]) -> Copy:
    return _copy_class(name)(text, fields)


@cache
def _copy_class(name: str) -> type[Copy]:
    return type(name, (Copy,), {})
