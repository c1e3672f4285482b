"""Times, and whether one thing is slower than another. Only ratios travel between machines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean

import numpy as np

from rankgate.stored import Record

MIN_ROUNDS = 3
MOST_ROUNDS = 20
_WIDEST = 100
"""Keeps an interval's ends finite."""
_RISK = 0.05
"""Of being sure of the wrong side of a limit, after however many rounds."""


class Timing(Record):
    """For one query with all of its candidates."""

    code_path: str
    calls: int
    mean_ms: float
    median_ms: float
    p95_ms: float
    max_ms: float
    pairs_per_second: float
    first_call_ms: float
    load_seconds: float
    peak_memory_mb: float | None = None
    device: str | None = None
    medians_ms: dict[str, float] = {}
    """On each dataset's own queries, by dataset and first stage."""

    @classmethod
    def of(cls, seconds: Sequence[float], pairs: int, **rest: object) -> Timing:
        ms = np.array(seconds) * 1000
        figures = {
            "mean_ms": ms.mean(),
            "median_ms": np.median(ms),
            "p95_ms": np.percentile(ms, 95),
            "max_ms": ms.max(),
        }
        return cls.model_validate(
            {"calls": len(ms), "pairs_per_second": pairs / sum(seconds), **figures, **rest}
        )


class Ratio(Record):
    """One time divided by another, with an interval that may be looked at after every round."""

    ratio: float
    low: float
    high: float
    rounds: int

    @classmethod
    def of(cls, rounds: Sequence[float], most: int = MOST_ROUNDS) -> Ratio:
        """Return the geometric mean of the rounds' ratios, with its interval.

        Each of the looks that `most` rounds allow gets an equal share of the risk (Bonferroni's correction).
        """
        looks = max(2, most - MIN_ROUNDS + 1)
        critical_value = student_t(_RISK / looks, len(rounds) - 1)
        logs = [math.log(ratio) for ratio in rounds]
        centre = fmean(logs)
        variance = fmean([(log - centre) ** 2 for log in logs])
        spread = critical_value * math.sqrt(variance / (len(logs) - 1))
        return cls(
            ratio=math.exp(centre),
            low=math.exp(centre - min(spread, _WIDEST)),
            high=math.exp(centre + min(spread, _WIDEST)),
            rounds=len(logs),
        )

    def within(self, limit: float) -> bool | None:
        """Whether the ratio is within the limit. None while the noise allows either answer."""
        if self.high <= limit:
            return True
        if self.low > limit:
            return False
        return None

    def inverse(self) -> Ratio:
        return Ratio(ratio=1 / self.ratio, low=1 / self.high, high=1 / self.low, rounds=self.rounds)

    def __str__(self) -> str:
        return f"{self.ratio:.2f}x ({self.low:.2f}x to {self.high:.2f}x over {self.rounds} rounds)"


@cache
def student_t(tail: float, freedom: int) -> float:
    """Return the value that Student's t exceeds with chance `tail`."""
    # With t = sqrt(freedom) / tan(angle), the density is a power of the angle's sine.
    angles = np.linspace(0, math.pi / 2, 20_001)
    areas = np.cumsum(np.sin((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) / math.tan(np.interp(2 * tail * areas[-1], areas, angles[1:]))
