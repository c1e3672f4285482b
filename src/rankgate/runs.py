"""A run: for each query, documents in order with their scores."""

from __future__ import annotations

from collections.abc import Sequence
from operator import eq
from typing import NamedTuple, TypeAlias


class Ranking(NamedTuple):
    """Best first. Documents with equal scores stand in the order that the first stage gave them."""

    ids: Sequence[str]
    scores: Sequence[float]
    probabilities: Sequence[float] | None = None

    @classmethod
    def by_score(
        cls, ids: Sequence[str], scores: Sequence[float], probabilities: Sequence[float] | None = None
    ) -> Ranking:
        order = best_first(scores)
        return cls(
            [ids[i] for i in order],
            [scores[i] for i in order],
            None if probabilities is None else [probabilities[i] for i in order],
        )

    @classmethod
    def as_listed(cls, ids: Sequence[str]) -> Ranking:
        """Return the ids in this order, with scores that count down to 1."""
        return cls(ids, [float(score) for score in range(len(ids), 0, -1)])

    @property
    def has_ties(self) -> bool:
        return any(map(eq, self.scores, self.scores[1:]))


Run: TypeAlias = dict[str, Ranking]


def best_first(scores: Sequence[float]) -> list[int]:
    """Return the positions from the highest score down; ties keep their order."""
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)


def is_all_tied(run: Run) -> bool:
    """Return whether the scores order nothing: the run's metrics are then just the first stage's."""
    lists = [ranking.scores for ranking in run.values() if len(ranking.scores) > 1]
    return bool(lists) and all(scores[0] == scores[-1] for scores in lists)
