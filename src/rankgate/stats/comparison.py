"""Two runs under the same labels, query by query. Every gate, command and report that compares reads this."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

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
        """The queries that lost, the largest loss first."""
        deltas = self.deltas(metric)
        return [self.now.queries[i] for i in np.argsort(deltas, kind="stable") if deltas[i] < -EPSILON]

    def better(self, metric: Metric) -> list[str]:
        return Comparison(self.now, self.before).worse(metric)

    def fall(self, query: str) -> list[Move]:
        """The relevant passage whose fall cost most, and the best-placed lesser one that overtook it."""
        before, now = (side.run.get(query, Ranking([], [])).ids for side in (self.before, self.now))
        had, has = self.before.labels[query].grades, self.now.labels[query].grades
        then, rank = ({doc: place for place, doc in enumerate(ids, 1)} for ids in (before, now))

        def cost(doc: str) -> float:
            kept = 1 / math.log2(rank[doc] + 1) if doc in rank and has.get(doc, 0) > 0 else 0.0
            return had[doc] * (1 / math.log2(then[doc] + 1) - kept)

        # A quote or a file counts once, where it is first met.
        met = [then.keys() & each.passages for each in self.before.labels[query].targets]
        counted = {min(docs, key=then.__getitem__) for docs in met if docs} if met else then
        fallen = max(
            (doc for doc in before if doc in counted and had.get(doc, 0) > 0), key=cost, default=None
        )
        if fallen is None or cost(fallen) <= 0:
            return []
        # A passage that no longer holds the answer, as after another chunking, is not where the answer went.
        place = rank.get(fallen) if has.get(fallen, 0) > 0 else None
        overtakers = [
            Move(doc, then.get(doc), rank[doc])
            for doc in now[:place]
            if doc != fallen and has.get(doc, 0) < had[fallen] and then.get(doc, math.inf) > then[fallen]
        ]
        return [Move(fallen, then[fallen], place), *overtakers[:1]]
