"""The records in one JSON document."""

from __future__ import annotations

from collections.abc import Collection
from itertools import chain
from typing import Any

from rankgate.data.label_files.layouts import column_name


def records_in(document: Any, expected: Collection[str], role: str) -> list[Any]:
    """Return the records. `expected` are the names of which a record has one, and a bare string is a record's `role`.

    Raises ValueError where the document holds no records, or several lists of them.
    """
    if isinstance(document, dict):
        return _records_in_object(document, expected, role)
    if not isinstance(document, list):
        raise ValueError("it is a single value")
    records = []
    for item in document:
        if isinstance(item, str):
            records.append({role: item})
        else:
            records += _flattened(item)
    return records


def _records_in_object(document: dict[str, Any], expected: Collection[str], role: str) -> list[Any]:
    if all(isinstance(document.get(key), dict) for key in ("queries", "corpus", "relevant_docs")):
        return _llama_index_records(document)
    if {"columns", "data"} <= document.keys():  # pandas, with orient="split".
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]

    tables = [value for value in document.values() if _is_table(value)]
    expected_values = [value for key, value in document.items() if column_name(key) in expected]
    # The object is itself one record.
    if any(isinstance(value, str) for value in expected_values) and not (tables and role == "text"):
        return [document]
    # It holds columns.
    if expected_values and not any(_is_table(value) for value in expected_values):
        return by_row(document)
    # It wraps one list of records.
    fitting = [table for table in tables if _has_expected_key(table[0], expected)] or tables
    if len(fitting) == 1:
        return records_in(fitting[0], expected, role)
    # It holds records, or texts, by id.
    if all(isinstance(value, dict) and _has_expected_key(value, expected) for value in document.values()):
        return [{"id": key} | value for key, value in document.items()]
    if role == "text" and all(isinstance(value, str) for value in document.values()):
        return [{"id": key, "text": value} for key, value in document.items()]
    raise ValueError(f"no one list of records is among its keys: {', '.join(list(document)[:8])}")


def by_row(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the records in these columns. Each is a list, or as pandas writes it, an object by row."""
    indexed: dict[str, dict[Any, Any]] = {}
    for name, column in columns.items():
        if isinstance(column, list):
            indexed[name] = dict(enumerate(column))
        elif isinstance(column, dict):
            indexed[name] = column
    if len({frozenset(column) for column in indexed.values()}) != 1:
        raise ValueError(f"its columns differ in their rows: {', '.join(list(columns)[:8])}")

    first_column = next(iter(indexed.values()))
    records = []
    for row in first_column:
        records.append({name: column[row] for name, column in indexed.items()})
    return records


def _flattened(item: Any) -> list[Any]:
    """Return the records in one item of a list, which is usually just the item.

    SQuAD nests its questions in paragraphs, and those in articles. Each takes the fields of what holds it.
    """
    if not isinstance(item, dict):
        return [item]
    placeholders = item.get("placeholders")
    if isinstance(placeholders, dict) and "$query" in placeholders:
        return [item | {"query": placeholders["$query"]}]  # Quepid's export for the Rated Ranking Evaluator.

    children_key = "paragraphs" if "paragraphs" in item else "qas"
    children = item.get(children_key)
    if not isinstance(children, list):
        return [item]
    inherited = {key: value for key, value in item.items() if key not in (children_key, "id", "document_id")}
    records = []
    for child in children:
        records += _flattened({"title": ""} | inherited | dict(child))
    return records


def _llama_index_records(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a record for each query. LlamaIndex keeps queries, passages and labels in three objects."""
    queries = document["queries"]
    corpus = document["corpus"]
    relevant = document["relevant_docs"]
    absent = [doc for doc in chain.from_iterable(relevant.values()) if doc not in corpus]
    if absent:
        raise ValueError(f"relevant_docs names '{absent[0]}', which its corpus lacks")
    for name in relevant:
        if name not in queries:
            raise ValueError(f"relevant_docs names '{name}', which its queries lack")

    records = []
    for name, text in queries.items():
        passages = [{"id": doc, "text": corpus[doc]} for doc in relevant.get(name, [])]
        records.append({"id": name, "query": text, "relevant_docs": passages, "corpus": corpus})
    return records


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _has_expected_key(record: dict[str, Any], expected: Collection[str]) -> bool:
    return any(column_name(key) in expected for key in record)
