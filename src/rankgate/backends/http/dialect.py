"""A service's dialect: a template for its request, and paths into its reply.

A template is parsed data, and is filled in before it is encoded. So a query or a passage is always one
string of the request, whatever quotes, braces or placeholders it holds.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import jmespath
from pydantic import AfterValidator, Field

from rankgate.config import Settings

_PLACEHOLDER = re.compile(r"\$(\{)?(?P<name>query|count|document|index)(?(1)\}|\b)")
"""Matches `$query` and `${query}`."""
_DOCUMENT_PLACEHOLDERS = {"document", "index"}


def placeholders(template: Any) -> set[str]:
    """Return the names that a template uses. A `$` before any other word is the service's own."""
    return {found["name"] for found in _PLACEHOLDER.finditer(json.dumps(template))}


def fill(template: Mapping[str, Any], query: str, documents: Sequence[str] = ()) -> dict[str, Any]:
    """Return the fields of one request.

    `$query` is the query, and `$count` the number of documents. An item of a list that holds `$document`, or
    its `$index`, is repeated for each document. Raises ValueError if one of those two is in no list.
    """
    misplaced = _placeholders_outside_lists(template) & _DOCUMENT_PLACEHOLDERS
    if misplaced:
        raise ValueError(f"${min(misplaced)} belongs in a list, like documents: [$document]")
    values = {"query": query, "count": len(documents)}
    return dict(_fill_part(template, values, documents))


def _fill_part(part: Any, values: Mapping[str, Any], documents: Sequence[str]) -> Any:
    if isinstance(part, Mapping):
        return {key: _fill_part(value, values, documents) for key, value in part.items()}
    if isinstance(part, list):
        return _fill_list(part, values, documents)
    if isinstance(part, str):
        return _fill_text(part, values)
    return part


def _fill_list(items: list[Any], values: Mapping[str, Any], documents: Sequence[str]) -> list[Any]:
    is_inside_repeated_item = "document" in values
    filled = []
    for item in items:
        names_a_document = _placeholders_outside_lists(item) & _DOCUMENT_PLACEHOLDERS
        if names_a_document and not is_inside_repeated_item:
            for index, text in enumerate(documents):
                with_document = {**values, "document": text, "index": str(index)}
                filled.append(_fill_part(item, with_document, documents))
        else:
            filled.append(_fill_part(item, values, documents))
    return filled


def _fill_text(text: str, values: Mapping[str, Any]) -> Any:
    # A placeholder that stands alone keeps its value's type, so `$count` becomes a number.
    alone = _PLACEHOLDER.fullmatch(text)
    if alone:
        return values[alone["name"]]
    return _PLACEHOLDER.sub(lambda found: str(values[found["name"]]), text)


def _placeholders_outside_lists(part: Any) -> set[str]:
    if isinstance(part, str):
        return placeholders(part)
    names: set[str] = set()
    if isinstance(part, Mapping):
        for value in part.values():
            names |= _placeholders_outside_lists(value)
    return names


def _valid_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except ValueError:
        raise ValueError(f"'{path}' is no JMESPath; write it like hits.hits or fields.text[0]") from None
    return path


ReplyPath = Annotated[str, Field(max_length=200), AfterValidator(_valid_path)]


class ReplyPaths(Settings):
    """Where a reply keeps its list of results. A subclass adds a path for each field of a result."""

    results: ReplyPath = "@"

    def rows(self, reply: Any) -> list[dict[str, Any]]:
        """Return each result's fields, in the reply's order. A field that the result lacks is None."""
        results = jmespath.search(self.results, reply)
        if not isinstance(results, list):
            raise ValueError(f"there is no list at '{self.results}'")
        field_paths = {}
        for name, path in self:
            if path and name != "results":
                field_paths[name] = jmespath.compile(path)
        rows = []
        for result in results:
            rows.append({name: path.search(result) for name, path in field_paths.items()})
        return rows
