"""How far two rankings differ when there are no labels: the most that any labels could make of it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from rankgate.metrics.measures import NDCG_10, Metric
from rankgate.stored import Record

TOP = 10
_NAMED = 10


def discount(rank: float) -> float:
    return 1 / math.log2(rank + 1)


def worst_loss(before: Sequence[Hashable], now: Sequence[Hashable], metric: Metric = NDCG_10) -> float:
    """The most that any grades of passages could make `now` score below `before`.

    For nDCG, any grades are a stack of yes-or-no labellings, so the worst is one of those: for some m, the
    m passages that fell furthest are the only relevant ones. For MAP, any change counts as the whole range.
    """
    before, now = before[: metric.k], now[: metric.k]
    rank = {doc: place for place, doc in enumerate(now, 1)}
    if metric.measure in ("ndcg", "ndcg_candidates", "mrr"):
        worth = (lambda place: 1 / place) if metric.measure == "mrr" else discount
        falls = [worth(n) - (worth(rank[doc]) if doc in rank else 0) for n, doc in enumerate(before, 1)]
        if metric.measure == "mrr":
            return max([0.0, *falls])
        ideals = accumulate(discount(rank) for rank in range(1, len(falls) + 1))
        losses = zip(accumulate(sorted(falls, reverse=True)), ideals, strict=True)
        return max([0.0, *(loss / ideal for loss, ideal in losses)])
    left = sum(doc not in rank for doc in before)
    if metric.measure == "precision" and metric.k:
        return left / metric.k
    return float(left > 0 if metric.measure in ("recall", "top") else list(before) != list(now))


class Shift(NamedTuple):
    """What changed in one query's ranking."""

    top_changed: bool
    overlap: float
    worst_loss: float
    best_gain: float

    @classmethod
    def of(cls, before: Sequence[Hashable], now: Sequence[Hashable], metric: Metric = NDCG_10) -> Shift:
        tops = set(before[:TOP]), set(now[:TOP])
        return cls(
            list(before[:1]) != list(now[:1]),
            len(tops[0] & tops[1]) / max(map(len, tops)) if any(tops) else 1.0,
            worst_loss(before, now, metric),
            worst_loss(now, before, metric),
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
        means = dict(zip(Shift._fields, map(fmean, zip(*shifts.values(), strict=True)), strict=True))
        moved = sorted(
            (name for name in shifts if shifts[name].worst_loss), key=lambda n: -shifts[n].worst_loss
        )
        return cls(queries=len(shifts), moved_most=moved[:_NAMED], **means)


def as_known_to(theirs: Mapping[str, str], ours: Mapping[str, str]) -> list[Hashable]:
    """Our passages, under the ids that they have in another ranking. Both map ids to texts, best first.

    Ids shift when a document is edited, and differ between pipelines, so a passage is known by its text.
    """
    spare: dict[str, list[str]] = {}
    for doc, text in reversed(list(theirs.items())):
        if ours.get(doc) != text:
            spare.setdefault(text, []).append(doc)
    return [
        doc if theirs.get(doc) == text else spare[text].pop() if spare.get(text) else ("new", doc)
        for doc, text in ours.items()
    ]
