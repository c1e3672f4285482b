"""A run's metrics, query by query."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rankgate.data.labels import Labels
from rankgate.metrics.measures import JudgedRanking, Metric
from rankgate.metrics.ties import Ties, break_ties
from rankgate.runs import Ranking, Run

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Evaluation:
    queries: list[str]
    """Every judged query, sorted by id."""
    values: dict[Metric, Values]
    missing: Sequence[str]
    """Judged queries that the run lacks. They score 0."""
    run: Run
    labels: dict[str, Labels]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {query: position for position, query in enumerate(self.queries)}

    def of(self, metric: Metric, query: str) -> float:
        return float(self.values[metric][self._positions[query]])

    def mean(self, metric: Metric, among: Iterable[str] | None = None) -> float:
        values = self.values[metric]
        if among is not None:
            values = values[[self._positions[query] for query in among if query in self._positions]]
        return float(values.mean()) if len(values) else 0.0

    def means(self, among: Sequence[str] | None = None) -> dict[str, float]:
        return {metric.key: self.mean(metric, among) for metric in self.values}


def evaluate(
    run: Run,
    labels: dict[str, Labels],
    metrics: Sequence[Metric],
    ties: Ties = Ties.STABLE,
    threshold: float | None = None,
) -> Evaluation:
    """Return each metric for each judged query.

    `threshold` is the lowest grade that binary metrics count as relevant; nDCG uses the grades.
    """
    queries = sorted(labels)
    nothing = Ranking([], [])
    table = np.zeros((len(queries), len(metrics)))
    for row, query in enumerate(queries):
        label = labels[query]
        ids = break_ties(run.get(query, nothing), label, ties)
        judged = JudgedRanking(ids, label, label.relevant(threshold))
        table[row] = [metric(judged) for metric in metrics]
    values = dict(zip(metrics, table.T, strict=True))
    missing = [query for query in queries if query not in run]
    return Evaluation(queries, values, missing, run, labels)


def tie_ranges(
    run: Run, labels: dict[str, Labels], evaluation: Evaluation, threshold: float | None = None
) -> dict[Metric, tuple[float, float]]:
    """Return the lowest and highest mean over all tie orders, for the metrics that ties can move."""
    tied = {query: label for query, label in labels.items() if query in run and run[query].has_ties}
    if not tied:
        return {}
    metrics = list(evaluation.values)
    worst = evaluate(run, tied, metrics, Ties.WORST, threshold)
    best = evaluate(run, tied, metrics, Ties.BEST, threshold)
    ranges = {}
    for metric in metrics:
        mean = evaluation.mean(metric)
        mean_of_tied = evaluation.mean(metric, tied)
        low = mean + (worst.mean(metric) - mean_of_tied) * len(tied) / len(labels)
        high = mean + (best.mean(metric) - mean_of_tied) * len(tied) / len(labels)
        if high - low > 1e-12:
            ranges[metric] = (low, high)
    return ranges


def wins_losses_ties(differences: Values) -> tuple[int, int, int]:
    wins = int((differences > 1e-9).sum())
    losses = int((differences < -1e-9).sum())
    return wins, losses, len(differences) - wins - losses
