"""The orders that documents with equal scores can take."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import groupby
from operator import itemgetter

from rankgate.data.labels import Labels
from rankgate.runs import Ranking


class Ties(StrEnum):
    STABLE = "stable"
    TREC = "trec"
    REVERSED = "reversed"
    WORST = "worst"
    BEST = "best"


def break_ties(ranking: Ranking, labels: Labels, rule: Ties) -> Sequence[str]:
    ids = ranking.ids
    if rule is Ties.STABLE or not ranking.has_ties:
        return ids
    tiebreak: Sequence[float] | Sequence[str]
    if rule is Ties.TREC:
        tiebreak = ids
    elif rule is Ties.REVERSED:
        tiebreak = range(len(ids))
    else:
        sign = 1 if rule is Ties.BEST else -1
        if labels.targets:
            tied = groupby(zip(ranking.scores, ids, strict=True), key=itemgetter(0))
            groups = []
            for _, pairs in tied:
                groups.append([doc for _, doc in pairs])
            return _by_gain(groups, labels, sign)
        tiebreak = [sign * labels.grades.get(doc, 0.0) for doc in ids]
    ordered = sorted(zip(ranking.scores, tiebreak, ids, strict=True), reverse=True)
    return [doc for _, _, doc in ordered]


def ceiling(ids: Sequence[str], labels: Labels) -> Ranking:
    """Return the best reordering: by what each passage adds to those above it, and then by grade."""
    return Ranking.as_listed(_by_gain([ids], labels, 1))


def _by_gain(groups: Iterable[Iterable[str]], labels: Labels, sign: int) -> list[str]:
    """Order each group in turn, taking next the passage that adds most (sign 1) or least (sign -1)."""
    unmet = [(set(label.passages), label.grade) for label in labels.targets]
    order: list[str] = []
    for group in groups:
        rest = sorted(group, key=lambda doc: -sign * labels.grades.get(doc, 0.0))
        while True:
            adds = [sign * _gain_of(doc, unmet) for doc in rest]
            if not any(adds):
                break
            if max(adds) == 0:
                # In the worst order, all the passages that add nothing come first.
                order += [doc for doc, gain in zip(rest, adds, strict=True) if not gain]
                rest = [doc for doc, gain in zip(rest, adds, strict=True) if gain]
                continue
            taken = rest.pop(adds.index(max(adds)))
            order.append(taken)
            unmet = [(docs, grade) for docs, grade in unmet if taken not in docs]
        order += rest
    return order


def _gain_of(doc: str, unmet: Sequence[tuple[set[str], float]]) -> float:
    """Return the total grade of the labels that a passage meets, among those not yet met."""
    return sum(grade for docs, grade in unmet if doc in docs)
