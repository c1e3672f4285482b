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
    second: Sequence[float] | Sequence[str]
    if rule is Ties.TREC:
        second = ids
    elif rule is Ties.REVERSED:
        second = range(len(ids))
    else:
        sign = 1 if rule is Ties.BEST else -1
        if labels.targets:
            tied = groupby(zip(ranking.scores, ids, strict=True), key=itemgetter(0))
            return _by_gain(([doc for _, doc in pairs] for _, pairs in tied), labels, sign)
        second = [sign * labels.grades.get(doc, 0.0) for doc in ids]
    return [doc for _, _, doc in sorted(zip(ranking.scores, second, ids, strict=True), reverse=True)]


def ceiling(ids: Sequence[str], labels: Labels) -> Ranking:
    """The best reordering: by what each passage adds to those above it, and then by grade."""
    return Ranking.as_listed(_by_gain([ids], labels, 1))


def _by_gain(groups: Iterable[Iterable[str]], labels: Labels, sign: int) -> list[str]:
    """Orders each group in turn, taking next the passage that adds most (sign 1) or least (sign -1)."""
    missing = [(set(label.passages), label.grade) for label in labels.targets]
    order: list[str] = []
    for group in groups:
        rest = sorted(group, key=lambda doc: -sign * labels.grades.get(doc, 0.0))
        while any(adds := [sign * sum(grade for docs, grade in missing if doc in docs) for doc in rest]):
            if max(adds) == 0:
                order += [doc for doc, gain in zip(rest, adds, strict=True) if not gain]
                rest = [doc for doc, gain in zip(rest, adds, strict=True) if gain]
                continue
            order.append(rest.pop(adds.index(max(adds))))
            missing = [(docs, grade) for docs, grade in missing if order[-1] not in docs]
        order += rest
    return order
