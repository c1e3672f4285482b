"""How far apart two scores may be and still count as the same."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankgate.runs import Ranking

ARITHMETIC = 1e-4
"""What another batch size, thread count or processor can do to a logit in single precision."""
_RELATIVE = 1e-5
"""The same noise as a share of the score. It is the larger of the two for scores beyond 10."""
_CEILINGS = (0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 10.0, 100.0)
"""The usual upper ends of a scale of scores."""


class Tolerance(NamedTuple):
    """The gap that arithmetic could open or close between two scores of one scorer.

    It follows the scores' own scale: it grows with large values, and shrinks towards an edge at which they
    crowd, so that probabilities are in effect compared as logits.
    """

    most: float = 0.0
    """A hundredth of a list's usual spread, so that a scorer whose scores are all close is still judged."""
    edges: tuple[float, ...] = ()
    """The ends of the scale at which scores may crowd, lowest first: 0 and 1 for probabilities."""
    step: float = 0.0
    """The spacing of single precision at the upper edge, where the scores are in single precision."""
    allowance: float | None = None
    """A gap that is stated or measured for the scorer. It replaces the rest."""

    @classmethod
    def of(cls, lists: Iterable[Sequence[float]], allowance: float | None = None) -> Tolerance:
        """Return the tolerance for a scorer that gave these lists of scores."""
        arrays = [np.asarray(scores, float) for scores in lists if len(scores)]
        if not arrays:
            return cls(allowance=allowance)
        all_scores = np.concatenate(arrays)
        low = float(all_scores.min())
        high = float(all_scores.max())
        edges = _edges_of_scale(low, high)

        upper_edge = edges[-1] if edges else 0.0
        step = 0.0
        if upper_edge and (all_scores.astype(np.float32) == all_scores).all():
            step = 1.2e-7 * upper_edge

        # Whole numbers are not rounded: single precision holds every one below 2**24.
        is_exact = max(-low, high) < 2**24 and (all_scores.round() == all_scores).all()
        most = 0.0 if is_exact else _hundredth_of_usual_spread(arrays)
        return cls(most, edges, step, allowance)

    def covers(self, one: float, other: float) -> bool:
        """Return whether the gap between two scores could be noise."""
        gap = abs(one - other)
        if self.allowance is not None:
            return gap <= self.allowance
        # Near the upper edge, a gap of one step may be only the rounding of single precision.
        if self.edges and gap <= self.step and min(one, other) > self.edges[-1] / 2:
            return True

        # The nearer that both scores are to an edge, the less noise can move them.
        scale = 1.0
        for edge in self.edges:
            distance = max(abs(one - edge), abs(other - edge))
            scale = min(scale, distance)
        noise = scale * max(ARITHMETIC, _RELATIVE * abs(one))
        return gap <= min(self.most, noise)

    def covers_all(self, these: Sequence[float], those: Sequence[float]) -> bool:
        """Return whether two calls gave the same scores. Each has its own rounding, so a few steps are allowed."""
        for one, other in zip(these, those, strict=True):
            is_same = self.covers(one, other) or abs(one - other) <= 1e-6 * abs(one)
            if not is_same:
                return False
        return True


def _edges_of_scale(low: float, high: float) -> tuple[float, ...]:
    """Return 0 and 1 for scores that may be probabilities, or else any ceiling that the highest lies just under."""
    if low >= 0 and high <= 1:
        return (0.0, 1.0)
    return tuple(ceiling for ceiling in _CEILINGS if 0 <= ceiling - high <= 0.01 * max(ceiling, 1))


def _hundredth_of_usual_spread(lists: Sequence[NDArray[np.float64]]) -> float:
    """Return a hundredth of the median spread, to one significant digit. A list that is all tied is left out."""
    spreads = []
    for scores in lists:
        spread = float(np.ptp(scores))
        if spread:
            spreads.append(spread)
    hundredth = median(spreads or [0.0]) / 100
    return float(f"{hundredth:.1g}")


def undo_noise_swaps(before: Mapping[str, float], now: Ranking, was: Tolerance, is_now: Tolerance) -> Ranking:
    """Return `now`, with each swap undone whose two scores were within noise both before and now.

    `before` has the earlier scores, best first. `was` is their tolerance, and `is_now` that of today's.
    """
    rank_before = {doc: rank for rank, doc in enumerate(before)}
    score_now = dict(zip(now.ids, now.scores, strict=True))

    def swapped_by_noise(upper: str, lower: str) -> bool:
        if upper not in rank_before or lower not in rank_before:
            return False
        if rank_before[upper] < rank_before[lower]:
            return False
        if before[upper] == before[lower] and score_now[upper] == score_now[lower]:
            # Two passages that were tied and still are keep today's order, because the first stage set it.
            return False
        return was.covers(before[upper], before[lower]) and is_now.covers(score_now[upper], score_now[lower])

    # An insertion sort: only neighbours trade places, so no other pair changes its order.
    ids: list[str] = []
    for doc in now.ids:
        position = len(ids)
        while position > 0 and swapped_by_noise(ids[position - 1], doc):
            position -= 1
        ids.insert(position, doc)
    if ids == list(now.ids):
        return now
    return Ranking(ids, [score_now[doc] for doc in ids])
