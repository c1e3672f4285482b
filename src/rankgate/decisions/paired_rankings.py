"""Two systems' rankings of the same queries, side by side, whatever labels there are."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from rankgate.data.pairs import Pair
from rankgate.metrics.measures import NDCG_10, Metric
from rankgate.stats.drift import TOP, Shift, discount, match_ids_by_text
from rankgate.systems.system import Output


class WeightedPair(NamedTuple):
    pair: Pair
    weight: float
    """How much one grade of the passage adds to the challenger's DCG@10, less what it adds to the incumbent's."""


def shifts(before: Output, now: Output, metric: Metric = NDCG_10) -> dict[str, Shift]:
    """Return how far each query's ranking moved. A query that neither saved run has is left out."""
    found = {}
    for name in before.candidates.lists:
        if name in before.run or name in now.run:
            theirs = texts_of(before, name)
            found[name] = Shift.of(list(theirs), match_ids_by_text(theirs, texts_of(now, name)), metric)
    return found


def texts_of(output: Output, query: str, depth: int | None = None) -> dict[str, str]:
    """Return the ranked passages' texts by id, best first.

    A passage that a saved run names, but the lists lack, has its id for a text.
    """
    ids = output.run[query].ids[:depth] if query in output.run else ()
    return {doc: output.candidates.passages.get(doc, doc) for doc in ids}


def weighed(before: Output, now: Output, query: str) -> list[WeightedPair]:
    """Return the passages of both top 10s. Those with one text are one pair, as they get one grade."""
    pairs: dict[Hashable, WeightedPair] = {}
    for sign, output in ((-1, before), (1, now)):
        for rank, pair in enumerate(top_pairs(output, query), 1):
            key = pair.id if pair.text else pair.doc
            known = pairs.get(key, WeightedPair(pair, 0.0))
            pairs[key] = known._replace(weight=known.weight + sign * discount(rank))
    return list(pairs.values())


def top_pairs(output: Output, query: str, depth: int = TOP) -> Iterator[Pair]:
    return (Pair.of(output.candidates, query, doc) for doc in texts_of(output, query, depth))
