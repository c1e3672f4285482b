"""Correcting a difference that was measured on a model's grades, from people's grades of a random few.

The difference in DCG@10 is a weighted sum of grades, so a sample of (person minus model) estimates its error
with no bias, however bad the judge is. nDCG is no such sum: its normaliser would be the model's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from rankgate.metrics.evaluate import Values
from rankgate.stats.drift import TOP, discount
from rankgate.stats.statistics import DRAWS, Bound, Group
from rankgate.stats.verdict import Goal, Verdict, verdict_thresholds
from rankgate.stored import Record

HIGHEST_GRADE = 3
LOOKS = (50, 100, 150, 200, 300, 400, 600, 900, 1500, 3000)
"""The bound moves only at these numbers of answers, and once all pairs have one. They share the risk."""
RISK = 0.05
_ENOUGH_TO_OBJECT = 10
_FULL_TOP = sum(discount(rank) for rank in range(1, TOP + 1))
_KINDS = 2 * (HIGHEST_GRADE + 1)
"""Kinds of pair: each grade of the model's, favouring either side."""
_PRIOR = 4
"""How many answers the mean of a broader kind is worth beside that of a narrower one."""
_POWER = 0.84
"""Standard errors to spare, for a verdict four times in five."""

Indices = NDArray[np.intp]


class Corrected(Record):
    """Challenger minus incumbent, in DCG@10 with grades from 0 to 3."""

    answers: int
    pairs: int
    """Those that could be drawn."""
    margin: float
    model_delta: float
    delta: float
    bound_at: int = 0
    """How many draws the bound rests on."""
    safe_low: float | None = None
    safe_high: float | None = None
    next_look: int | None = None
    verdict: Verdict = Verdict.INCONCLUSIVE
    contradicts: bool = False
    """Whether the model's difference clears the bar, and the corrected one does not."""
    answers_to_settle: int | None = None
    in_full_to_settle: int | None = None
    """About how many answers a verdict takes by this audit, and by labelling some queries' top 10s in full."""


@dataclass(frozen=True)
class Audit:
    """Each array has an item for each pair of a query and a passage in either top 10."""

    dataset: Indices
    """For each query, its dataset. Each dataset counts once."""
    query: Indices
    weight: Values
    """The passage's discount under the challenger, less that under the incumbent."""
    model: Values
    person: Values
    """NaN where nobody has answered."""
    luck: Values
    """Uniform between 0 and 1, and fixed for a pair. Infinite if it needs no audit."""

    @cached_property
    def _reach(self) -> Values:
        """How far one grade of each pair moves the difference."""
        sizes = np.bincount(self.dataset)
        return np.abs(self.weight) / sizes[self.dataset[self.query]] / np.count_nonzero(sizes)

    @cached_property
    def _clocks(self) -> Values:
        """Each pair's exponential waiting time, with its reach as the rate. Pairs are drawn as their times come."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isfinite(self.luck), -np.log(self.luck) / self._reach, np.inf)

    @cached_property
    def order(self) -> Indices:
        """The draws: without replacement, each in proportion to how far it can move the difference."""
        return np.argsort(self._clocks, kind="stable")[: np.isfinite(self._clocks).sum()]

    @cached_property
    def looks(self) -> list[int]:
        """The numbers of draws at which the bound moves. The last is all of them."""
        early = [look for look in LOOKS if look < len(self.order)]
        return [*early, len(self.order)]

    @property
    def drawn(self) -> int:
        """How far people have got. A few skipped pairs do not end that, and a stray answer does not extend it."""
        # An answer counts 1 and a pair without one -2. People have got to where the running total peaks.
        progress = np.cumsum(np.where(np.isnan(self.person[self.order]), -2, 1))
        drawn = int(np.argmax(np.append(0, progress)))
        nearly_all = len(self.order) - drawn <= drawn // 20
        return len(self.order) if drawn and nearly_all else drawn

    def corrected(self, margin: float, goal: Goal, challengers: int = 1, draws: int = DRAWS) -> Corrected:
        """Return the difference as people's answers correct it, with its bound and verdict.

        `margin` is in nDCG. It is taken as it would be for a query with one perfect passage.
        """
        margin *= HIGHEST_GRADE
        must_clear, must_reach = verdict_thresholds(margin, goal)
        answers = len(self._answered(self.drawn))
        model_delta = self._mean(self.by_query(0))
        delta = self._mean(self.by_query(self.drawn))
        look = max((size for size in self.looks if size <= self.drawn), default=0)
        next_look = min((size for size in self.looks if size > self.drawn), default=None)
        low, high = self._bound(look, self._risk / challengers, draws) if look else (None, None)
        verdict = Verdict.INCONCLUSIVE
        if high is not None and high < must_reach:
            verdict = Verdict.REJECT
        elif low is not None and low > must_clear and (goal is Goal.NO_WORSE or delta >= margin):
            verdict = Verdict.ADOPT
        enough = answers >= min(_ENOUGH_TO_OBJECT, len(self.order))
        guess = delta if look else model_delta
        by_audit, in_full = self._to_settle(max(guess - must_clear, must_reach - guess))
        return Corrected(
            answers=answers,
            pairs=len(self.order),
            margin=margin,
            model_delta=model_delta,
            delta=delta,
            bound_at=look,
            safe_low=low,
            safe_high=high,
            next_look=next_look,
            verdict=verdict,
            contradicts=bool(answers) and (verdict is Verdict.REJECT or (enough and delta <= must_clear)),
            answers_to_settle=by_audit,
            in_full_to_settle=in_full,
        )

    @cached_property
    def _risk(self) -> float:
        """What each look may risk, so that all together risk `RISK` (Pocock's boundary, found by simulation).

        Looks share their draws, so their errors go together. The last, which has none left, is taken apart.
        """
        variances = np.array([self._variance(look) for look in self.looks[-2::-1]])
        steps = np.random.default_rng(0).standard_normal((DRAWS, len(self.looks)))
        step_sizes = np.sqrt(np.diff(variances, prepend=0))
        errors = np.cumsum(steps[:, 1:] * step_sizes, axis=1) / np.sqrt(variances)
        worst = np.column_stack([steps[:, 0], errors]).max(axis=1)
        return min(RISK, 1 - NormalDist().cdf(float(np.quantile(worst, 1 - RISK))))

    def _variance(self, look: int) -> float:
        """Return what the draws add to the estimate's variance, if the model is off by one grade."""
        reach = self._reach[self.order]
        chance = self._chance(look)[self.order]
        return float((reach**2 * (1 / chance - 1)).sum())

    def _chance(self, drawn: int) -> Values:
        """Return each pair's chance of being among the first draws."""
        if drawn >= len(self.order):
            return np.ones(len(self.weight))
        return -np.expm1(-self._reach * float(self._clocks[self.order[drawn]]))

    def by_query(self, drawn: int, skipped: Values | None = None) -> Values:
        """Return an unbiased estimate of each query's difference. Their spread is that of both kinds of sampling.

        `skipped` gives the grades to assume for drawn pairs that have no answer.
        """
        sample = self.order[:drawn]
        grades = self._expected(drawn)
        assumed = grades if skipped is None else skipped
        person = np.where(np.isnan(self.person), assumed, self.person)
        grades[sample] += (person - grades)[sample] / self._chance(drawn)[sample]
        return np.bincount(self.query, self.weight * grades, len(self.dataset)).astype(float)

    def _expected(self, drawn: int) -> Values:
        """Return the model's grades, plus the mean of (person minus model) for pairs like each: those with its
        grade, that favour the same side. That leaves less for the draws to find, so fewer are needed.

        A query's own answers are left out of its means, which keeps the estimate unbiased.
        """
        seen = self._answered(drawn)
        errors = (self.person - self.model)[seen]
        grade = self.model.round().astype(np.intp)

        def sum_in_other_queries(kind: Indices, values: Values) -> Values:
            """Return, for each pair, the sum over other queries' answered pairs of its kind."""
            query_and_kind = self.query * _KINDS + kind
            in_all = np.bincount(kind[seen], values, _KINDS)[kind]
            in_own = np.bincount(query_and_kind[seen], values, _KINDS * len(self.dataset))[query_and_kind]
            return np.asarray(in_all - in_own, float)

        # From broad to narrow: all pairs, those with one grade, and those with one grade that favour one side.
        shift = np.zeros(len(self.model))
        for kind in (0 * grade, grade, 2 * grade + (self.weight > 0)):
            total = sum_in_other_queries(kind, errors)
            number = sum_in_other_queries(kind, np.ones(len(seen)))
            shift = (total + _PRIOR * shift) / (number + _PRIOR)
        return np.asarray(np.clip(self.model + shift * np.isfinite(self.luck), 0, HIGHEST_GRADE), float)

    def _answered(self, drawn: int) -> Indices:
        sample = self.order[:drawn]
        return sample[np.isfinite(self.person[sample])]

    def _by_dataset(self, values: Values) -> list[Values]:
        return [values[self.dataset == dataset] for dataset in np.unique(self.dataset)]

    def _mean(self, values: Values) -> float:
        return float(np.mean([part.mean() for part in self._by_dataset(values)]))

    def _bound(self, look: int, risk: float, draws: int) -> tuple[float, float]:
        """Return Gaffke's bound. Its imaginary query loses a whole top 10, or holds a draw with the largest error.

        A pair that was skipped counts against whichever end is being worked out.
        """
        stands_for = np.abs(self.weight[self.order]) / self._chance(look)[self.order]
        scale = HIGHEST_GRADE * max(_FULL_TOP, stands_for.max())

        def bound(highest_if_skipped: NDArray[np.bool_]) -> Bound:
            differences = self.by_query(look, HIGHEST_GRADE * highest_if_skipped.astype(float)) / scale
            groups = []
            for values in self._by_dataset(differences):
                groups.append(Group(values, np.ones(len(values)), np.ones(len(values))))
            return Bound.draw(groups, draws)

        any_skipped = np.isnan(self.person[self.order[:look]]).any()
        pessimistic = bound(self.weight < 0)
        optimistic = bound(self.weight > 0) if any_skipped else pessimistic
        low = scale * float(np.quantile(pessimistic.lower, risk))
        high = scale * float(np.quantile(optimistic.upper, 1 - risk))
        return low, high

    def _to_settle(self, gap: float) -> tuple[int | None, int | None]:
        """Return the answers needed to show a difference `gap` from its bar: by audit, and by labelling in full."""
        if not len(self.order) or gap <= 0:
            return None, None
        seen = self._answered(self.drawn)
        if len(seen) >= _ENOUGH_TO_OBJECT:
            squared_error = float(np.mean((self.person - self._expected(self.drawn))[seen] ** 2))
            grades = self.person[seen]
        else:
            # Until there are answers, the judge is taken to be off by about one grade, as real ones are.
            squared_error = 1.0
            grades = self.model[self.order]
        spread = math.sqrt(grades.var() * (self.weight**2).sum() / len(self.dataset))
        return self._answers_by_audit(gap, spread, squared_error), self._answers_in_full(gap, spread, grades)

    def _answers_by_audit(self, gap: float, spread: float, squared_error: float) -> int | None:
        """Return the first look at which the bound should be narrower than `gap`."""
        queries = len(self.dataset)
        reach = self._reach[self.order]
        for look in self.looks:
            chance = self._chance(look)[self.order]
            noise = math.sqrt(spread**2 / queries + squared_error * self._variance(look))
            unseen = HIGHEST_GRADE * max(_FULL_TOP / queries, (reach / chance).max())
            if (NormalDist().inv_cdf(1 - self._risk) + _POWER) * noise + 2 * unseen < gap:
                return look
        return None

    def _answers_in_full(self, gap: float, spread: float, grades: Values) -> int | None:
        """Return the pairs in as many whole queries as would settle it, or None if there are too few queries."""
        queries = len(self.dataset)
        # n queries do when gap * n > (1.645 + _POWER) * spread * sqrt(n) + 2 * ideal.
        ideal = max(HIGHEST_GRADE, 1.5 * grades.mean() * _FULL_TOP)
        noise = (1.645 + _POWER) * spread
        needed = ((noise + math.sqrt(noise**2 + 8 * gap * ideal)) / (2 * gap)) ** 2
        return math.ceil(needed * len(self.weight) / queries) if needed <= queries else None
