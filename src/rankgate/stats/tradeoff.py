"""Quality against time and money, among the settings of one scorer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class Point:
    settings: dict[str, Any]
    quality: float
    characters: int
    """How much text is scored, which stands in for time when that is not measured."""
    ms: float | None
    cost_per_1000: float | None
    no_worse: bool = False
    """Whether it is shown to be within the margin of the best, by the rule for verdicts."""
    unbeaten: bool = False

    @property
    def label(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.settings.items())

    @property
    def expense(self) -> tuple[float, float]:
        """Money, and then time."""
        time = self.characters if self.ms is None else self.ms
        return self.cost_per_1000 or 0.0, time


def mark_unbeaten(points: Sequence[Point]) -> None:
    """Set `unbeaten` on the points of the Pareto front."""
    for point in points:
        point.unbeaten = not any(_beats(other, point) for other in points)


def _beats(one: Point, other: Point) -> bool:
    """Whether `one` is at least as good, as cheap and as fast as `other`, and not just the same."""
    if one.quality == other.quality and one.expense == other.expense:
        return False
    cost, time = one.expense
    other_cost, other_time = other.expense
    return one.quality >= other.quality and cost <= other_cost and time <= other_time


def cheapest(points: Sequence[Point]) -> Point:
    return min(points, key=lambda point: point.expense)
