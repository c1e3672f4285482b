"""How well a judge's grades agree with people's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from rankgate.stored import Record


def kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Return Cohen's kappa: 0 is the agreement of chance, and 1 is perfect. None if both always gave one answer."""
    firsts, seconds = zip(*pairs, strict=True)
    first_counts = Counter(firsts)
    second_counts = Counter(seconds)
    chance = sum(number * second_counts[grade] for grade, number in first_counts.items()) / len(pairs) ** 2
    if chance == 1:
        return None
    return (_share_equal(pairs) - chance) / (1 - chance)


def _share_equal(pairs: Sequence[tuple[Hashable, Hashable]]) -> float:
    return sum(first == second for first, second in pairs) / len(pairs)


class Agreement(Record):
    pairs: int
    same: float
    """The share with the same grade."""
    kappa: float | None = None
    kappa_relevant: float | None = None
    """On whether the grade is 2 or more."""

    @classmethod
    def of(cls, grades: Sequence[tuple[float, float]]) -> Agreement:
        return cls(
            pairs=len(grades),
            same=_share_equal(grades),
            kappa=kappa(grades),
            kappa_relevant=kappa([(first >= 2, second >= 2) for first, second in grades]),
        )
