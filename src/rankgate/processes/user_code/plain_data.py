"""What the user's code returns, as plain data that can leave its process without its libraries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from typing import Any

_AS_THEY_ARE = {str, float, int, bool, bytes, type(None)}
_FIELDS = ("page_content", "text", "content", "id", "_id", "metadata", "meta", "source", "score")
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
    """Runs a generator to its end. `within` holds the ids of the containers around the value."""
    if type(value) in _AS_THEY_ARE:
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return _copy(type(value).__name__, "...", {})
    path = (*within, id(value))
    if isinstance(value, Mapping):
        keys = (key if type(key) in _AS_THEY_ARE else str(plain(key, path)) for key in value)
        return {key: plain(item, path) for key, item in zip(keys, value.values(), strict=True)}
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
    fields = {}
    for name in _FIELDS:
        with suppress(Exception):
            if not callable(field := getattr(value, name)):
                fields[name] = plain(field, path)
    if "id" not in fields and "text" in fields and hasattr(value, "node_id"):  # As LlamaIndex names it.
        fields["id"] = str(value.node_id)
    if isinstance(value, str):
        vars(text := Text(str.__str__(value))).update(fields)
        return text if fields else str(text)
    has_text = bool(fields.keys() & _FIELDS[:3])
    if isinstance(value, tuple) and not has_text:
        return tuple(plain(item, path) for item in value)
    if isinstance(value, Iterable) and not within and not has_text:
        return plain(list(value), path)
    return _copy(type(value).__name__, "" if has_text else str(value), fields)


def _copy(name: str, text: str, fields: Mapping[str, Any]) -> Copy:
    return _named(name)(text, fields)


@cache
def _named(name: str) -> type[Copy]:
    return type(name, (Copy,), {})
