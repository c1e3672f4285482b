"""What each metric means for one query."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rankgate.data.labels import Labels
from rankgate.words import suggest


@dataclass(frozen=True, slots=True)
class JudgedRanking:
    """One ranking beside its labels."""

    ids: Sequence[str]
    labels: Labels
    relevant: set[str]

    def gains(self, ids: Iterable[str]) -> list[float]:
        grades = self.labels.grades
        return [grades.get(doc, 0.0) for doc in ids]

    def first_met(self, k: int | None) -> list[tuple[int, float]]:
        """Return the rank at which each quote or file label is first met, if it is, and its grade."""
        ranks: dict[str, int] = {}
        for rank, doc in enumerate(self.ids[:k], 1):
            if doc in self.relevant:
                ranks.setdefault(doc, rank)
        met = []
        for target in self.labels.targets:
            found = [ranks[doc] for doc in target.passages if doc in ranks]
            if found:
                met.append((min(found), target.grade))
        return sorted(met)


def _dcg(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank) for rank, gain in enumerate(gains, 2) if gain > 0)


def _normalised(judged: JudgedRanking, k: int | None, attainable: Iterable[float]) -> float:
    gained = _dcg(judged.gains(judged.ids[:k]))
    return gained / _dcg(sorted(attainable, reverse=True)[:k]) if gained else 0.0


def _ndcg(judged: JudgedRanking, k: int | None) -> float:
    """A label gains once. The ideal has one to a rank, which a passage that meets several can beat."""
    targets = judged.labels.targets
    if not targets:
        return _normalised(judged, k, judged.labels.grades.values())
    gained = sum(grade / math.log2(rank + 1) for rank, grade in judged.first_met(k))
    best_grades = sorted((label.grade for label in targets), reverse=True)
    return min(1.0, gained / _dcg(best_grades[:k]))


def _ndcg_of_candidates(judged: JudgedRanking, k: int | None) -> float:
    return _normalised(judged, k, judged.gains(judged.ids))


def _recall(judged: JudgedRanking, k: int | None) -> float:
    found = judged.relevant.intersection(judged.ids[:k])
    labels = judged.labels
    if labels.targets:
        held = [not found.isdisjoint(label.passages) for label in labels.targets]
        return float(all(held) if labels.match_all else any(held))
    return len(found) / len(judged.relevant) if found else 0.0


def _reciprocal_rank(judged: JudgedRanking, k: int | None) -> float:
    for rank, doc in enumerate(judged.ids[:k], 1):
        if doc in judged.relevant:
            return 1 / rank
    return 0.0


def _precision(judged: JudgedRanking, k: int | None) -> float:
    """A passage that meets only labels that were met above it adds nothing."""
    if judged.labels.targets:
        hits = len({rank for rank, _ in judged.first_met(k)})
    else:
        hits = len(judged.relevant.intersection(judged.ids[:k]))
    return hits / (k or len(judged.ids) or 1)


def _average_precision(judged: JudgedRanking, k: int | None) -> float:
    targets = judged.labels.targets
    if targets:
        ranks = [rank for rank, _ in judged.first_met(k)]
        return sum(min(1.0, hit / rank) for hit, rank in enumerate(ranks, 1)) / len(targets)
    ranks = [rank for rank, doc in enumerate(judged.ids[:k], 1) if doc in judged.relevant]
    return sum(hit / rank for hit, rank in enumerate(ranks, 1)) / len(judged.relevant) if ranks else 0.0


def _top(judged: JudgedRanking, k: int | None) -> float:
    return float(not judged.relevant.isdisjoint(judged.ids[:k]))


def _answered(judged: JudgedRanking, k: int | None) -> float:
    """Whether the answer is there at all, in all of its parts where the query asks for that."""
    return _recall(judged, k) if judged.labels.targets else _top(judged, k)


_MEASURES: dict[str, tuple[str, Callable[[JudgedRanking, int | None], float]]] = {
    "ndcg": ("nDCG", _ndcg),
    "ndcg_candidates": ("nDCG_candidates", _ndcg_of_candidates),
    "recall": ("recall", _recall),
    "mrr": ("MRR", _reciprocal_rank),
    "precision": ("precision", _precision),
    "map": ("MAP", _average_precision),
    "top": ("top", _top),
    "answered": ("answered", _answered),
}


@dataclass(frozen=True)
class Metric:
    """A measure and its cut-off. Prints as it is written: `nDCG@10`."""

    measure: str
    k: int | None = None

    @classmethod
    def parse(cls, text: str) -> Metric:
        match = re.fullmatch(r"([a-z_]+)(?:[@-]?([1-9]\d*))?", text.strip().lower())
        if not match or match[1] not in _MEASURES:
            known = [f"{measure}@10" for measure in _MEASURES]
            raise ValueError(f"unknown metric '{text}'. {suggest(text, known)}")
        return cls(match[1], int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        title, _ = _MEASURES[self.measure]
        return f"{title}@{self.k}" if self.k else title

    @property
    def key(self) -> str:
        """The name in files and JSON."""
        return str(self).lower()

    def __call__(self, judged: JudgedRanking) -> float:
        _, compute = _MEASURES[self.measure]
        return compute(judged, self.k)


ANSWERED = Metric("answered")
NDCG_10 = Metric("ndcg", 10)
DEFAULT_METRICS = (NDCG_10, Metric("recall", 5), Metric("recall", 10), Metric("mrr", 10))
