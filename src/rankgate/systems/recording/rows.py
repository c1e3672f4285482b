"""The rows of a recording: a scorer's scores for one list, or what a pipeline returned for one query."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rankgate.backends.calls import Request, Retrieved, ScoreResult, dropped_to_none, none_to_dropped
from rankgate.data.labels import Label
from rankgate.files import digest_texts
from rankgate.stored import Record
from rankgate.systems.cache.keys import fields_text
from rankgate.systems.live import LiveSystem
from rankgate.systems.pipelines.returned import Asked, Context, contexts, labels_hash


class RecordedRow(Record):
    """One query's result, or else the timings. It holds no query and no passage."""

    query: str = ""
    hash: str = ""
    unordered: str | None = None
    """For a pointwise scorer, the hash of the list sorted by text. The scores are then in that order."""
    fields: str | None = None
    """The hash of the documents' ids and metadata, if the scorer could see them."""
    stamp: str | None = None
    """That of the header that it was written under, since a merge can bring rows from another."""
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
    if scorer.takes_candidates:
        return [_scores(scorer, ask, result) for ask, result in zip(requests, results, strict=True)]
    queries = [ask.labelled for ask in requests if isinstance(ask, Asked)]
    found = contexts(queries, [result.passages or () for result in results])
    return [
        RecordedRow(
            query=query.id,
            hash=digest_texts([query.text]),
            passages=[(key, passages[key].characters, passages[key].hash) for key in listed],
            labels=labels_hash(query),
            grades=labels.grades,
            targets=[(each.key, each.grade, list(each.passages)) for each in labels.targets],
            usage=result.usage and dict(result.usage),
        )
        for query, result, (listed, passages, labels) in zip(queries, results, found, strict=True)
    ]


def reader(
    scorer: LiveSystem, rows: Sequence[RecordedRow], cut: int | None
) -> Callable[[Request], ScoreResult | None]:
    """What answers a request from these rows, if they hold it. `cut` is the one that they were made with."""
    by_list: dict[object, RecordedRow] = {}
    for row in rows:
        by_list |= {("unordered", row.unordered): row, row.hash: row, (row.query, row.hash): row}

    def read(ask: Request) -> ScoreResult | None:
        docs = [doc[:cut] for doc in ask.docs]
        exact = digest_texts([ask.query, *docs])
        found = by_list.get((ask.name, exact)) or by_list.get(exact)
        if isinstance(ask, Asked):
            return _returned(found, ask) if found and found.labels == labels_hash(ask.labelled) else None
        if not found and scorer.traits.pointwise:
            found = by_list.get(("unordered", digest_texts([ask.query, *sorted(docs)])))
        if not found or not len(found.scores) == len(found.probabilities or found.scores) == len(docs):
            return None
        if found.fields and found.fields != _fields_hash(ask, docs, found):
            return None
        probabilities = none_to_dropped(found.probabilities) if found.probabilities else None
        result = ScoreResult(
            0, none_to_dropped(found.scores), probabilities, found.usage, found.model, found.signals
        )
        return _reordered(result, _sorting(_order(ask, docs, found))) if found.unordered else result

    return read


def _scores(scorer: LiveSystem, ask: Request, result: ScoreResult) -> RecordedRow:
    docs = scorer.cut(ask.docs)
    row = RecordedRow(
        query=ask.name,
        hash=digest_texts([ask.query, *docs]),
        unordered=digest_texts([ask.query, *sorted(docs)]) if scorer.traits.pointwise else None,
        fields="seen" if scorer.sees_fields else None,
    )
    result = _reordered(result, _order(ask, docs, row))
    return row.model_copy(
        update={
            "fields": row.fields and _fields_hash(ask, docs, row),
            "scores": dropped_to_none(result.scores),
            "probabilities": dropped_to_none(result.probabilities) if result.probabilities else None,
            "usage": result.usage and dict(result.usage),
            "model": result.model,
            "signals": result.signals and dict(result.signals),
        }
    )


def _returned(row: RecordedRow, ask: Asked) -> ScoreResult:
    listed = [
        Retrieved(f"[recorded: {size:,} characters, hash {text}]", key, {}, size, text)
        for key, size, text in row.passages
    ]
    keys = [key for key, _, _ in row.passages]
    labels = ask.labelled.labels._replace(grades=row.grades, targets=[Label(*each) for each in row.targets])
    context = Context(keys, dict(zip(keys, listed, strict=True)), labels)
    return ScoreResult(0, [], usage=row.usage, passages=listed, context=context)


def _order(ask: Request, docs: Sequence[str], row: RecordedRow) -> Sequence[int]:
    """The order in which the row holds the documents."""
    if not row.unordered:
        return range(len(docs))
    return _sorting(
        list(zip(docs, (fields_text(doc) for doc in ask.docs), strict=True)) if row.fields else docs
    )


def _fields_hash(ask: Request, docs: Sequence[str], row: RecordedRow) -> str:
    return digest_texts(fields_text(ask.docs[index]) for index in _order(ask, docs, row))


def _sorting(items: Sequence[Any]) -> list[int]:
    """The positions in sorted order. Of such positions, this gives the way back."""
    return sorted(range(len(items)), key=items.__getitem__)


def _reordered(result: ScoreResult, order: Sequence[int]) -> ScoreResult:
    probabilities = result.probabilities and [result.probabilities[index] for index in order]
    return result._replace(scores=[result.scores[index] for index in order], probabilities=probabilities)
