"""Queries that bring their own passages, and so need no corpus."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from rankgate.data.dataset import Dataset, Query
from rankgate.data.label_files.column_checks import refuse_likelier_columns
from rankgate.data.label_files.queries import LabelFile, QueryRows
from rankgate.data.label_files.reader import query_of, without_repeats
from rankgate.data.label_matching import Passages, apply_labels
from rankgate.data.labels import Labels, StatedLabel
from rankgate.errors import RankgateError
from rankgate.files import digest


def read_pools(file: LabelFile) -> Dataset:
    """Return the dataset of a file that holds its own passages.

    Those are candidates in a retriever's order, or positives and negatives, or positives alone, which make one corpus.
    """
    refuse_likelier_columns(file, None)
    is_ranked = all(columns["candidates"] for columns in file.samples)
    has_pools = file.has_pools
    slices = file.slices()
    queries: list[Query] = []
    unlabelled: list[Query] = []
    for name, entry in file.by_id.items():
        if is_ranked:
            pool = list(entry.ranked)
        elif has_pools:
            pool = shuffled(name, entry.ranked or entry.pool)
        else:
            pool = None
        query = replace(_labelled_query(name, entry, slices[name], pool, file), pool=pool)
        if query.stated:
            queries.append(query)
        else:
            unlabelled.append(query)
    if file.is_labelled and not any(query.labels.relevant() for query in queries):
        remedy = (
            'Give the relevant candidates a "label" of 1 or more, or the query its "expected" quotes.\n'
            "If the grades go by another name, map it: --column grade=NAME."
        )
        raise RankgateError("no candidate is relevant", remedy, path=file.path)

    hashed_queries = [[query.id, query.text, query.labels.by_passage(), query.pool] for query in queries]
    labels_hash = digest([hashed_queries, file.passages])
    note = file.note(slices)
    if not has_pools:
        note += " No query lists irrelevant passages, so each is searched for among all."
    return Dataset(
        queries,
        file.passages,
        sources={file.path.name: labels_hash},
        unjudged=len(unlabelled),
        ranked=is_ranked,
        labels_hash=labels_hash,
        metadata=file.metadata,
        unlabelled=without_repeats(unlabelled, queries),
        notes=[note],
        slices_declared=file.declares_slices,
    )


def shuffled(query: str, pool: Iterable[str]) -> list[str]:
    """Return the pool in an arbitrary order that is the same in every run.

    Positives come first in most files, and ties keep the first stage's order: that would give them away.
    """
    return sorted(pool, key=lambda doc: digest([query, doc]))


def _labelled_query(
    name: str, entry: QueryRows, slices: list[str], pool: list[str] | None, file: LabelFile
) -> Query:
    """Return the query with its labels among its own passages."""
    texts = {doc: file.passages[doc] for doc in pool or entry.pool}
    metadata = {doc: file.metadata[doc] for doc in texts if doc in file.metadata}
    passages = Passages(texts, metadata)
    query = query_of(name, entry, slices, passages, file.path)

    # Quotes and files are looked for only if the passages have no grades other than zero.
    has_quotes_or_files = any(label.key not in entry.documents for label in query.stated)
    if has_quotes_or_files and not any(entry.pool.values()):
        return apply_labels(query, passages)

    by_id = {label.key: label for label in query.stated if not label.quote}
    grades = {doc: grade for doc, grade in entry.pool.items() if grade is not None}
    grades |= {doc: label.grade for doc, label in by_id.items()}
    judges = {doc: label.judge for doc, label in by_id.items() if label.judge}
    stated = []
    for doc, grade in grades.items():
        text = file.passages.get(doc, "") if grade > 0 else ""
        stated.append(
            StatedLabel(doc, grade, documents=(doc,), judge=judges.get(doc, ""), by_id=True, text=text)
        )
    return Query(name, entry.text, Labels(grades, judges=judges), slices, stated=stated)
