"""The rows of a recording: a scorer's scores for one list, or what a pipeline returned for one query."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rankgate.backends.calls import Request, Retrieved, ScoreResult, dropped_to_none, none_to_dropped
from rankgate.data.dataset import Query
from rankgate.data.labels import Label
from rankgate.files import digest_texts
from rankgate.stored import Record
from rankgate.systems.cache.keys import fields_text
from rankgate.systems.live import LiveSystem
from rankgate.systems.pipelines.returned import PipelineRequest, ReturnedPassages, contexts, labels_hash


class RecordedRow(Record):
    """One query's result, or else the timings. It holds no query and no passage."""

    query: str = ""
    hash: str = ""
    unordered: str | None = None
    """For a pointwise scorer, the hash of the list sorted by text. The scores are then in that order."""
    fields: str | None = None
    """The hash of the documents' ids and metadata, if the scorer could see them."""
    stamp: str | None = None
    """The stamp of the header that it was written under, since a merge can bring rows from another."""
    scores: list[float | None] = []
    probabilities: list[float | None] | None = None
    usage: dict[str, float] | None = None
    model: str | None = None
    signals: dict[str, float] | None = None
    passages: list[tuple[str, int, str]] = []
    """Each passage that a pipeline returned: its id, its size and the hash of its text."""
    labels: str | None = None
    """The hash of the labels that those passages were held against, with the outcome in the next two."""
    grades: dict[str, float] = {}
    targets: list[tuple[str, float, list[str]]] = []
    timings: dict[str, Any] | None = None


def rows_of(
    scorer: LiveSystem, requests: Sequence[Request], results: Sequence[ScoreResult]
) -> list[RecordedRow]:
    """Return the row that records each result."""
    if scorer.takes_candidates:
        return [
            _scorer_row(scorer, request, result) for request, result in zip(requests, results, strict=True)
        ]
    queries = [request.labelled for request in requests if isinstance(request, PipelineRequest)]
    returned = contexts(queries, [result.passages or () for result in results])
    return [
        _pipeline_row(query, result, context)
        for query, result, context in zip(queries, results, returned, strict=True)
    ]


def reader(
    scorer: LiveSystem, rows: Sequence[RecordedRow], cut: int | None
) -> Callable[[Request], ScoreResult | None]:
    """Return a function that answers a request from these rows, or gives None if they do not hold it.

    `cut` is the `max_chars` that the rows were made with.
    """
    index: dict[object, RecordedRow] = {}
    for row in rows:
        index["unordered", row.unordered] = row
        index[row.hash] = row
        index[row.query, row.hash] = row

    def read(request: Request) -> ScoreResult | None:
        docs = [doc[:cut] for doc in request.docs]
        exact_hash = digest_texts([request.query, *docs])
        row = index.get((request.name, exact_hash)) or index.get(exact_hash)
        if isinstance(request, PipelineRequest):
            if row and row.labels == labels_hash(request.labelled):
                return _pipeline_result(row, request)
            return None
        if not row and scorer.traits.pointwise:
            row = index.get(("unordered", digest_texts([request.query, *sorted(docs)])))
        if row and _fits(row, request, docs):
            return _scorer_result(row, request, docs)
        return None

    return read


def _scorer_row(scorer: LiveSystem, request: Request, result: ScoreResult) -> RecordedRow:
    docs = scorer.cut(request.docs)
    row = RecordedRow(
        query=request.name,
        hash=digest_texts([request.query, *docs]),
        unordered=digest_texts([request.query, *sorted(docs)]) if scorer.traits.pointwise else None,
        # A stand-in for the hash, which needs the order, which depends on whether this is set.
        fields="seen" if scorer.sees_fields else None,
    )
    result = _reordered(result, _stored_order(request, docs, row))
    return row.model_copy(
        update={
            "fields": _fields_hash(request, docs, row) if row.fields else None,
            "scores": dropped_to_none(result.scores),
            "probabilities": dropped_to_none(result.probabilities) if result.probabilities else None,
            "usage": result.usage and dict(result.usage),
            "model": result.model,
            "signals": result.signals and dict(result.signals),
        }
    )


def _fits(row: RecordedRow, request: Request, docs: Sequence[str]) -> bool:
    """Whether the row has a score for each document, made with the ids and metadata that they have today."""
    if len(row.scores) != len(docs):
        return False
    if row.probabilities and len(row.probabilities) != len(docs):
        return False
    return not row.fields or row.fields == _fields_hash(request, docs, row)


def _scorer_result(row: RecordedRow, request: Request, docs: Sequence[str]) -> ScoreResult:
    """Return the row's scores in the order of the request's documents."""
    probabilities = none_to_dropped(row.probabilities) if row.probabilities else None
    result = ScoreResult(0, none_to_dropped(row.scores), probabilities, row.usage, row.model, row.signals)
    if not row.unordered:
        return result
    # The argsort of a permutation is its inverse.
    return _reordered(result, _argsort(_stored_order(request, docs, row)))


def _pipeline_row(query: Query, result: ScoreResult, context: ReturnedPassages) -> RecordedRow:
    passages = []
    for key in context.listed:
        passage = context.passages[key]
        passages.append((key, passage.characters, passage.hash))
    return RecordedRow(
        query=query.id,
        hash=digest_texts([query.text]),
        passages=passages,
        labels=labels_hash(query),
        grades=context.labels.grades,
        targets=[(target.key, target.grade, list(target.passages)) for target in context.labels.targets],
        usage=result.usage and dict(result.usage),
    )


def _pipeline_result(row: RecordedRow, request: PipelineRequest) -> ScoreResult:
    """Return what the pipeline returned, with a placeholder for each passage's text."""
    keys = []
    passages = []
    for key, size, text_hash in row.passages:
        placeholder = f"[recorded: {size:,} characters, hash {text_hash}]"
        keys.append(key)
        passages.append(Retrieved(placeholder, key, {}, size, text_hash))
    targets = [Label(*target) for target in row.targets]
    labels = request.labelled.labels._replace(grades=row.grades, targets=targets)
    context = ReturnedPassages(keys, dict(zip(keys, passages, strict=True)), labels)
    return ScoreResult(0, [], usage=row.usage, passages=passages, context=context)


def _stored_order(request: Request, docs: Sequence[str], row: RecordedRow) -> Sequence[int]:
    """Return the documents' positions, in the order in which the row holds their scores."""
    if not row.unordered:
        return range(len(docs))
    if not row.fields:
        return _argsort(docs)
    fields = [fields_text(doc) for doc in request.docs]
    return _argsort(list(zip(docs, fields, strict=True)))


def _fields_hash(request: Request, docs: Sequence[str], row: RecordedRow) -> str:
    order = _stored_order(request, docs, row)
    return digest_texts(fields_text(request.docs[index]) for index in order)


def _argsort(items: Sequence[Any]) -> list[int]:
    """Return the items' positions, in the order that sorts the items."""
    return sorted(range(len(items)), key=items.__getitem__)


def _reordered(result: ScoreResult, order: Sequence[int]) -> ScoreResult:
    probabilities = result.probabilities and [result.probabilities[index] for index in order]
    return result._replace(scores=[result.scores[index] for index in order], probabilities=probabilities)
