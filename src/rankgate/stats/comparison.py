"""Two runs under the same labels, query by query. Every gate, command and report that compares reads this."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankgate.data.labels import Labels
from rankgate.metrics.evaluate import Evaluation, Values
from rankgate.metrics.measures import Metric
from rankgate.runs import Ranking
from rankgate.stats.statistics import Difference

EPSILON = 1e-9


class Change(NamedTuple):
    before: float
    now: float

    @property
    def delta(self) -> float:
        return self.now - self.before

    def falls_more_than(self, limit: float) -> bool:
        return -self.delta > limit + EPSILON

    def loses(self, amount: float) -> bool:
        return self.falls_more_than(0) and -self.delta >= amount - EPSILON


class Move(NamedTuple):
    """A passage's ranks, counted from 1. None where a run does not list it."""

    doc: str
    before: int | None
    now: int | None


@dataclass(frozen=True)
class Comparison:
    """`before` and `now` cover the same queries. Each may have passages of its own."""

    before: Evaluation
    now: Evaluation

    def deltas(self, metric: Metric) -> Values:
        return self.now.values[metric] - self.before.values[metric]

    def difference(self, metric: Metric) -> Difference:
        return Difference([self.deltas(metric)])

    def mean(self, metric: Metric, among: Iterable[str] | None = None) -> Change:
        return Change(self.before.mean(metric, among), self.now.mean(metric, among))

    def of(self, metric: Metric, query: str) -> Change:
        return Change(self.before.of(metric, query), self.now.of(metric, query))

    def changes(self, metric: Metric) -> dict[str, Change]:
        return self._changes[metric]

    @cached_property
    def _changes(self) -> dict[Metric, dict[str, Change]]:
        changes = {}
        for metric, before in self.before.values.items():
            rows = zip(self.now.queries, before.tolist(), self.now.values[metric].tolist(), strict=True)
            changes[metric] = {query: Change(then, now) for query, then, now in rows}
        return changes

    def worse(self, metric: Metric) -> list[str]:
        """Return the queries that lost, the largest loss first."""
        deltas = self.deltas(metric)
        order = np.argsort(deltas, kind="stable")
        return [self.now.queries[index] for index in order if deltas[index] < -EPSILON]

    def better(self, metric: Metric) -> list[str]:
        return Comparison(self.now, self.before).worse(metric)

    def fall(self, query: str) -> list[Move]:
        """Return the relevant passage whose fall cost most, and the best-placed lesser one that overtook it."""
        old_ids = self.before.run.get(query, Ranking([], [])).ids
        new_ids = self.now.run.get(query, Ranking([], [])).ids
        old_grades = self.before.labels[query].grades
        new_grades = self.now.labels[query].grades
        old_ranks = {doc: rank for rank, doc in enumerate(old_ids, 1)}
        new_ranks = {doc: rank for rank, doc in enumerate(new_ids, 1)}

        def rank_if_relevant(doc: str) -> int | None:
            # A passage that no longer holds the answer, as after another chunking, is not where the answer went.
            return new_ranks.get(doc) if new_grades.get(doc, 0) > 0 else None

        def cost(doc: str) -> float:
            rank = rank_if_relevant(doc)
            kept = 0.0 if rank is None else 1 / math.log2(rank + 1)
            return old_grades[doc] * (1 / math.log2(old_ranks[doc] + 1) - kept)

        counted = _passages_that_count(old_ranks, self.before.labels[query])
        relevant = [doc for doc in old_ids if doc in counted and old_grades.get(doc, 0) > 0]
        fallen = max(relevant, key=cost, default=None)
        if fallen is None or cost(fallen) <= 0:
            return []

        new_rank = rank_if_relevant(fallen)
        fall = Move(fallen, old_ranks[fallen], new_rank)
        for doc in new_ids[:new_rank]:
            is_lesser = new_grades.get(doc, 0) < old_grades[fallen]
            was_below = old_ranks.get(doc, math.inf) > old_ranks[fallen]
            if is_lesser and was_below:
                return [fall, Move(doc, old_ranks.get(doc), new_ranks[doc])]
        return [fall]


def _passages_that_count(ranks: dict[str, int], labels: Labels) -> set[str]:
    """Return the ranked passages that can earn a gain. A quote or a file counts once, where it is first met."""
    if not labels.targets:
        return set(ranks)
    counted = set()
    for target in labels.targets:
        met = ranks.keys() & target.passages
        if met:
            counted.add(min(met, key=lambda doc: ranks[doc]))
    return counted
