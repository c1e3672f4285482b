"""How far two rankings differ when there are no labels: the most that any labels could make of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from rankgate.metrics.measures import NDCG_10, Metric
from rankgate.stored import Record

TOP = 10
_MOST_QUERIES_NAMED = 10


def discount(rank: float) -> float:
    return 1 / math.log2(rank + 1)


def worst_loss(before: Sequence[Hashable], now: Sequence[Hashable], metric: Metric = NDCG_10) -> float:
    """Return the most that any grades of passages could make `now` score below `before`.

    For nDCG, any grades are a stack of yes-or-no labellings, so the worst is one of those: for some m, the
    m passages that fell furthest are the only relevant ones. For MAP, any change counts as the whole range.
    """
    before = before[: metric.k]
    now = now[: metric.k]
    if metric.measure == "mrr":
        return max([0.0, *_falls(before, now, lambda rank: 1 / rank)])
    if metric.measure in ("ndcg", "ndcg_candidates"):
        falls = sorted(_falls(before, now, discount), reverse=True)
        worst = 0.0
        loss = 0.0
        ideal = 0.0
        for rank, fall in enumerate(falls, 1):
            loss += fall
            ideal += discount(rank)
            worst = max(worst, loss / ideal)
        return worst

    still_listed = set(now)
    dropped_out = sum(doc not in still_listed for doc in before)
    if metric.measure == "precision" and metric.k:
        return dropped_out / metric.k
    if metric.measure in ("recall", "top"):
        return float(dropped_out > 0)
    return float(list(before) != list(now))


def _falls(before: Sequence[Hashable], now: Sequence[Hashable], worth: Callable[[int], float]) -> list[float]:
    """Return the worth that each passage of `before` has lost. One that `now` lacks has lost all of it."""
    new_ranks = {doc: rank for rank, doc in enumerate(now, 1)}
    falls = []
    for old_rank, doc in enumerate(before, 1):
        kept = worth(new_ranks[doc]) if doc in new_ranks else 0
        falls.append(worth(old_rank) - kept)
    return falls


class Shift(NamedTuple):
    """What changed in one query's ranking."""

    top_changed: bool
    overlap: float
    worst_loss: float
    best_gain: float

    @classmethod
    def of(cls, before: Sequence[Hashable], now: Sequence[Hashable], metric: Metric = NDCG_10) -> Shift:
        old_top = set(before[:TOP])
        new_top = set(now[:TOP])
        size = max(len(old_top), len(new_top))
        return cls(
            top_changed=list(before[:1]) != list(now[:1]),
            overlap=len(old_top & new_top) / size if size else 1.0,
            worst_loss=worst_loss(before, now, metric),
            best_gain=worst_loss(now, before, metric),
        )


class Drift(Record):
    """The means of many queries' shifts."""

    queries: int
    top_changed: float
    overlap: float
    worst_loss: float
    best_gain: float
    moved_most: list[str]
    """The queries with the largest worst case. Labels for these would tell most."""

    @classmethod
    def of(cls, shifts: Mapping[str, Shift]) -> Drift:
        columns = zip(*shifts.values(), strict=True)
        means = {field: fmean(column) for field, column in zip(Shift._fields, columns, strict=True)}
        moved = [name for name, shift in shifts.items() if shift.worst_loss]
        moved.sort(key=lambda name: -shifts[name].worst_loss)
        return cls(queries=len(shifts), moved_most=moved[:_MOST_QUERIES_NAMED], **means)


def match_ids_by_text(theirs: Mapping[str, str], ours: Mapping[str, str]) -> list[Hashable]:
    """Return our passages, under the ids that they have in another ranking. Both map ids to texts, best first.

    Ids shift when a document is edited, and differ between pipelines, so a passage is known by its text.
    """
    spare: dict[str, list[str]] = {}
    for doc, text in reversed(list(theirs.items())):
        if ours.get(doc) != text:
            spare.setdefault(text, []).append(doc)
    known_as: list[Hashable] = []
    for doc, text in ours.items():
        if theirs.get(doc) == text:
            known_as.append(doc)
        elif spare.get(text):
            known_as.append(spare[text].pop())
        else:
            known_as.append(("new", doc))
    return known_as
