"""Queries that bring their own passages, and so need no corpus."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from rankgate.data.dataset import Dataset, Query
from rankgate.data.label_files.column_checks import refuse_likelier_columns
from rankgate.data.label_files.queries import LabelFile, QueryRows
from rankgate.data.label_files.reader import query_of, without_repeats
from rankgate.data.label_matching import Passages, apply_labels
from rankgate.data.labels import Labels, Stated
from rankgate.errors import RankgateError
from rankgate.files import digest


def read_pools(entries: LabelFile) -> Dataset:
    """Candidates in a retriever's order, or positives and negatives, or positives alone, which make one corpus."""
    refuse_likelier_columns(entries, None)
    ranked = all(columns["candidates"] for columns in entries.samples)
    pooled = any(entry.ranked or 0 in entry.pool.values() for entry in entries.by_id.values())
    slices = entries.slices()
    queries: list[Query] = []
    unlabelled: list[Query] = []
    for name, entry in entries.by_id.items():
        pool = (
            list(entry.ranked) if ranked else shuffled(name, entry.ranked or entry.pool) if pooled else None
        )
        query = replace(_labelled(name, entry, slices[name], pool, entries), pool=pool)
        (queries if query.stated else unlabelled).append(query)
    if entries.are_labelled and not any(query.labels.relevant() for query in queries):
        remedy = (
            'Give the relevant candidates a "label" of 1 or more, or the query its "expected" quotes.\n'
            "If the grades go by another name, map it: --column grade=NAME."
        )
        raise RankgateError("no candidate is relevant", remedy, path=entries.path)
    content = digest(
        [
            [[query.id, query.text, query.labels.by_passage(), query.pool] for query in queries],
            entries.passages,
        ]
    )
    searched = "" if pooled else " No query lists irrelevant passages, so each is searched for among all."
    return Dataset(
        queries,
        entries.passages,
        {entries.path.name: content},
        len(unlabelled),
        ranked=ranked,
        labels_hash=content,
        metadata=entries.metadata,
        unlabelled=without_repeats(unlabelled, queries),
        notes=[entries.note(slices) + searched],
        slices_declared=entries.declares_slices,
    )


def shuffled(query: str, pool: Iterable[str]) -> list[str]:
    """Positives come first in most files, and ties keep the first stage's order: that would give them away."""
    return sorted(pool, key=lambda doc: digest([query, doc]))


def _labelled(
    name: str, entry: QueryRows, slices: list[str], pool: list[str] | None, entries: LabelFile
) -> Query:
    texts = {doc: entries.passages[doc] for doc in pool or entry.pool}
    passages = Passages(texts, {doc: entries.metadata[doc] for doc in texts if doc in entries.metadata})
    query = query_of(name, entry, slices, passages, entries.path)
    if not any(entry.pool.values()) and any(label.key not in entry.documents for label in query.stated):
        return apply_labels(query, passages)
    by_id = {label.key: label for label in query.stated if not label.quote}
    grades = {doc: grade for doc, grade in entry.pool.items() if grade is not None}
    grades |= {doc: label.grade for doc, label in by_id.items()}
    judges = {doc: label.judge for doc, label in by_id.items() if label.judge}
    stated = [
        Stated(doc, grade, "", (doc,), judges.get(doc, ""), True, entries.passages.get(doc, "") * (grade > 0))
        for doc, grade in grades.items()
    ]
    return Query(name, entry.text, Labels(grades, judges=judges), slices, stated=stated)
