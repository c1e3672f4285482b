"""The records in one JSON document."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from rankgate.data.label_files.layouts import column_name


def records_in(document: Any, expected: Collection[str], role: str) -> list[Any]:
    """`expected` are the names of which a record has one, and a bare string is a record's `role`.

    Raises ValueError where the document holds no records, or several lists of them.
    """
    if isinstance(document, list):
        return [
            record
            for item in document
            for record in ([{role: item}] if isinstance(item, str) else _flattened(item, expected))
        ]
    if not isinstance(document, dict):
        raise ValueError("it is a single value")
    if all(isinstance(document.get(key), dict) for key in ("queries", "corpus", "relevant_docs")):
        return _question_context_pairs(document)
    if {"columns", "data"} <= document.keys():  # pandas, with orient="split".
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    tables = [key for key, value in document.items() if _is_table(value)]
    own = [value for key, value in document.items() if column_name(key) in expected]
    if any(isinstance(value, str) for value in own) and not (tables and role == "text"):
        return [document]
    if own and not any(map(_is_table, own)):
        return by_row(document)
    if len(fitting := [key for key in tables if _names(document[key][0], expected)] or tables) == 1:
        return records_in(document[fitting[0]], expected, role)
    if not tables and all(isinstance(value, dict) and _names(value, expected) for value in document.values()):
        return [{"id": key} | value for key, value in document.items()]
    if role == "text" and all(isinstance(value, str) for value in document.values()):
        return [{"id": key, "text": value} for key, value in document.items()]
    raise ValueError(f"no one list of records is among its keys: {', '.join(list(document)[:8])}")


def by_row(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Records from columns: each a list, or as pandas writes it, an object by row."""
    indexed = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in columns.items()}
    indexed = {key: values for key, values in indexed.items() if isinstance(values, dict)}
    if len({frozenset(values) for values in indexed.values()}) != 1:
        raise ValueError(f"its columns differ in their rows: {', '.join(list(columns)[:8])}")
    return [{key: values[row] for key, values in indexed.items()} for row in next(iter(indexed.values()))]


def _flattened(item: Any, expected: Collection[str]) -> list[Any]:
    """SQuAD nests its questions in paragraphs, and those in articles. Each takes the fields of what holds it."""
    if isinstance(item, dict) and isinstance(filled := item.get("placeholders"), dict) and "$query" in filled:
        return [item | {"query": filled["$query"]}]  # Quepid's export for the Rated Ranking Evaluator.
    inner = next((key for key in ("paragraphs", "qas") if isinstance(item, dict) and key in item), None)
    if inner is None or not isinstance(item[inner], list):
        return [item]
    outer = {"title": ""} | {
        key: value for key, value in item.items() if key not in (inner, "id", "document_id")
    }
    return [each for child in item[inner] for each in _flattened(outer | dict(child), expected)]


def _question_context_pairs(document: dict[str, Any]) -> list[dict[str, Any]]:
    """LlamaIndex keeps queries, passages and labels in three objects."""
    corpus, relevant = document["corpus"], document["relevant_docs"]
    if absent := [doc for docs in relevant.values() for doc in docs if doc not in corpus]:
        raise ValueError(f"relevant_docs names '{absent[0]}', which its corpus lacks")
    if absent := [name for name in relevant if name not in document["queries"]]:
        raise ValueError(f"relevant_docs names '{absent[0]}', which its queries lack")
    passages = {name: [{"id": doc, "text": corpus[doc]} for doc in docs] for name, docs in relevant.items()}
    return [
        {"id": name, "query": text, "relevant_docs": passages.get(name, []), "corpus": corpus}
        for name, text in document["queries"].items()
    ]


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _names(record: dict[str, Any], expected: Collection[str]) -> bool:
    return any(column_name(key) in expected for key in record)
