"""How far a measured difference can be trusted. Seeded, so the same input gives the same output."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankgate.metrics.evaluate import Values, wins_losses_ties

DRAWS = 10_000
_GAMMA_COSTS = 8
"""About how many exponential draws take as long as one from a gamma distribution."""
_BLOCK = 65_536
"""Random numbers held at once, whatever the number of queries."""


class Group(NamedTuple):
    """Queries that are resampled together."""

    values: Values
    counts: Values
    """How many queries have each value."""
    weights: Values
    """What each of those weighs in the mean, where the imaginary query weighs 1."""


@dataclass(frozen=True)
class Difference:
    """Challenger minus incumbent, for each query of each dataset. Each dataset counts once."""

    datasets: Sequence[Values]
    keys: Sequence[Sequence[Hashable]] | None = None
    """What tells each query from the others. One that several datasets share is one piece of evidence."""

    @property
    def queries(self) -> int:
        return len(self._query_means)

    @property
    def delta(self) -> float:
        return float(np.mean([values.mean() for values in self.datasets]))

    @property
    def per_query_delta(self) -> float:
        return float(self._query_means.mean())

    @property
    def record(self) -> tuple[int, int, int]:
        """Wins, losses and ties."""
        return wins_losses_ties(self._query_means)

    @property
    def repeats(self) -> int:
        """How many of the values belong to a query that an earlier dataset has too."""
        return sum(map(len, self.datasets)) - self.queries

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The usual 95% paired bootstrap interval. It is reported, but no verdict rests on it."""
        low, high = np.percentile(self.bootstrap(), [2.5, 97.5])
        return float(low), float(high)

    def bootstrap(self) -> Values:
        rng = np.random.default_rng(0)
        means = np.zeros(DRAWS)
        for values, weights in self._strata:
            weighted = values * weights
            for rows in _blocks(DRAWS, len(values)):
                picks = rng.integers(len(values), size=(rows.stop - rows.start, len(values)))
                total = weights.take(picks, mode="clip").sum(axis=1) if self.repeats else len(values)
                means[rows] += weighted.take(picks, mode="clip").sum(axis=1) / total
        return means / len(self._strata)

    @cached_property
    def bound(self) -> Bound:
        groups = []
        for stratum in self._strata:
            # Each distinct row is a value and a weight.
            distinct, counts = np.unique(np.column_stack(stratum), axis=0, return_counts=True)
            groups.append(Group(distinct[:, 0], counts.astype(float), distinct[:, 1]))
        return Bound.draw(groups, DRAWS)

    def bound_with(self, queries: float) -> Bound:
        """Return roughly the bound that `queries` queries like these would give."""
        groups = []
        for values, weights in self._strata:
            parts = np.array_split(np.arange(len(values)), min(len(values), 100))
            rows = []
            for part in parts:
                mean = np.average(values[part], weights=weights[part])
                rows.append((mean, len(part), weights[part].mean()))
            means, sizes, mean_weights = np.array(rows).T
            groups.append(Group(means, sizes * queries / self.queries, mean_weights))
        return Bound.draw(groups, DRAWS // 5)

    @cached_property
    def _query_numbers(self) -> NDArray[np.intp]:
        """For each value, the number of its query."""
        if self.keys is None:
            return np.arange(sum(map(len, self.datasets)))
        numbers: dict[Hashable, int] = {}
        query_numbers = []
        for keys in self.keys:
            for key in keys:
                query_numbers.append(numbers.setdefault(key, len(numbers)))
        return np.array(query_numbers, np.intp)

    @cached_property
    def _query_means(self) -> Values:
        """Each query's mean over the datasets that have it."""
        sums = np.bincount(self._query_numbers, np.concatenate(self.datasets))
        return np.asarray(sums / np.bincount(self._query_numbers), float)

    @cached_property
    def _strata(self) -> list[tuple[Values, Values]]:
        """The values and weights of queries that are drawn apart from the others, sorted.

        Datasets that share queries are one stratum, so that a query is drawn for all of its datasets at once.
        """
        if not self.repeats:
            return [(np.sort(values), np.ones(len(values))) for values in self.datasets]
        sizes = [len(values) for values in self.datasets]
        shares = np.repeat(1 / np.array(sizes), sizes)
        centred = np.concatenate([values - values.mean() + self.delta for values in self.datasets])
        weights = np.bincount(self._query_numbers, shares)
        values = (np.bincount(self._query_numbers, shares * centred) / weights).round(12)
        weights_by_dataset = np.split(weights[self._query_numbers], np.cumsum(sizes)[:-1])
        heaviest = max(of_dataset.mean() for of_dataset in weights_by_dataset)
        weights = (weights / heaviest).round(12)
        order = np.lexsort((values, weights))
        return [(values[order], weights[order])]


@dataclass(frozen=True)
class Bound:
    """Gaffke's bound: Bayesian-bootstrap means after one imaginary query joins the smallest dataset.

    A plain bootstrap cannot see a rare, large change that the sample missed. The imaginary query stands
    for it: it loses everything in `lower`, and gains everything in `upper`.
    """

    lower: Values
    upper: Values

    @classmethod
    def draw(cls, groups: Sequence[Group], draws: int) -> Bound:
        rng = np.random.default_rng(0)
        smallest = int(np.argmin([group.counts.sum() for group in groups]))
        centre = np.zeros(draws)
        pull = np.zeros(draws)  # How far the imaginary query moves the mean, either way.
        for index, group in enumerate(groups):
            sums = _weighted_sums(rng, group, draws)
            imaginary = rng.standard_exponential(draws) if index == smallest else 0.0
            total_weight = sums[:, 1] + imaginary
            centre += sums[:, 0] / total_weight
            pull += imaginary / total_weight
        return cls((centre - pull) / len(groups), (centre + pull) / len(groups))

    def bet(self, sign: int) -> tuple[float, float]:
        """Return the chance that the true difference has this sign, and the mean loss from acting as if it had.

        The imaginary query is taken to be as likely to win as to lose.
        """
        draws = sign * np.concatenate([self.lower, self.upper])
        return float((draws > 0).mean()), float(np.maximum(-draws, 0).mean())

    @cached_property
    def low(self) -> float:
        return float(np.percentile(self.lower, 5))

    @cached_property
    def high(self) -> float:
        return float(np.percentile(self.upper, 95))


def holm(shares: Sequence[float]) -> list[float]:
    """Holm's correction: the more challengers are tried, the clearer each one's evidence must be."""
    adjusted = [0.0] * len(shares)
    largest = 0.0
    for step, index in enumerate(np.argsort(shares, kind="stable")):
        scaled = (len(shares) - step) * shares[index]
        largest = min(1.0, max(largest, scaled))
        adjusted[index] = largest
    return adjusted


def _weighted_sums(rng: np.random.Generator, group: Group, draws: int) -> Values:
    """Return, for each draw of flat Dirichlet weights, before normalising: the weighted sum, and the total weight.

    Each query's weight is exponential, so n queries with one value share a single Gamma(n) weight.
    """
    counts = group.counts
    columns = np.column_stack([group.values * group.weights, group.weights])
    few = (counts <= _GAMMA_COSTS) & (counts % 1 == 0)
    alone = np.repeat(columns[few], counts[few].astype(int), axis=0).astype(np.float32)
    shared = columns[~few]
    shapes = counts[~few]
    sums = np.zeros((draws, 2))
    for rows in _blocks(draws, len(alone) + len(shared)):
        size = rows.stop - rows.start
        # -log(u) is exponential; with u from raw bits, it is several times faster than the generator's own.
        needed = size * len(alone)
        bits = rng.bit_generator.random_raw(needed // 2 + 1).view(np.uint32)[:needed]
        # The top 23 bits, plus a half, give a float32 strictly between 0 and 1.
        uniform = (bits >> 9).view(np.int32).astype(np.float32)
        uniform += 0.5
        uniform *= 2.0**-23
        sums[rows] = rng.standard_gamma(shapes, (size, len(shared))) @ shared
        sums[rows] -= np.log(uniform, out=uniform).reshape(size, len(alone)) @ alone
    return sums


def _blocks(draws: int, width: int) -> Iterator[slice]:
    """Yield slices of the draws, each needing about `_BLOCK` random numbers at `width` to a draw."""
    step = max(1, _BLOCK // width)
    for start in range(0, draws, step):
        yield slice(start, min(start + step, draws))
