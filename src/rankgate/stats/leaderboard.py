"""One table across datasets. Each dataset counts once, however many queries it has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal, TypeAlias

from rankgate.stored import Record

Basis: TypeAlias = Literal["all", "answerable"]
"""All queries, or those for which the first stage found something relevant."""
BASES: tuple[Basis, ...] = ("all", "answerable")
TOKENS = ("input_tokens", "output_tokens")


class LeaderboardEntry(Record):
    """One scorer on one dataset. None means that something was not measured."""

    scorer: str
    dataset: str
    group: str | None = None
    reranks: bool = True
    queries: dict[Basis, int]
    means: dict[Basis, dict[str, float]]
    """The primary metric first."""
    median_ms: float | None = None
    cost_per_1000: float | None = None
    tokens: dict[str, float] = {}
    auroc: float | None = None


class Standing(Record):
    """One scorer across datasets. A figure that any dataset lacks is None, as a mean of the rest would mislead."""

    scorer: str
    reranks: bool
    metrics: dict[str, float] | None
    per_query_metrics: dict[str, float] | None
    datasets: dict[str, float]
    """The primary metric on each."""
    median_ms: float | None
    cost_per_1000: float | None
    input_tokens: float | None
    output_tokens: float | None
    auroc: float | None


class Leaderboard(Record):
    group: str | None
    basis: Basis
    metrics: list[str]
    queries: dict[str, int]
    """By dataset."""
    rows: list[Standing]
    """The best first."""


def leaderboards(entries: Sequence[LeaderboardEntry], basis: Basis) -> list[Leaderboard]:
    """The headline datasets' first, and then one for each group."""
    boards = []
    for group in sorted({each.group for each in entries}, key=lambda name: name or ""):
        members = [each for each in entries if each.group == group and each.queries[basis]]
        members.sort(key=lambda each: (each.dataset, each.scorer))
        queries = {each.dataset: each.queries[basis] for each in members}
        rows = [
            _standing([each for each in members if each.scorer == scorer], basis, len(queries))
            for scorer in dict.fromkeys(each.scorer for each in members)
        ]
        if rows:
            metrics = list(members[0].means[basis])
            rows.sort(key=lambda row: -row.metrics[metrics[0]] if row.metrics else 1)
            boards.append(Leaderboard(group=group, basis=basis, metrics=metrics, queries=queries, rows=rows))
    return boards


def _standing(entries: Sequence[LeaderboardEntry], basis: Basis, datasets: int) -> Standing:
    def mean(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if len(known) == datasets else None

    def means(weights: Sequence[int] | None) -> dict[str, float] | None:
        found = {key: fmean([each.means[basis][key] for each in entries], weights) for key in keys}
        return found if len(entries) == datasets else None

    keys = list(entries[0].means[basis])
    tokens = {name: mean(each.tokens.get(name) for each in entries) for name in TOKENS}
    return Standing(
        scorer=entries[0].scorer,
        reranks=entries[0].reranks,
        metrics=means(None),
        per_query_metrics=means([each.queries[basis] for each in entries]),
        datasets={each.dataset: each.means[basis][keys[0]] for each in entries},
        median_ms=mean(each.median_ms for each in entries),
        cost_per_1000=mean(each.cost_per_1000 for each in entries),
        auroc=mean(each.auroc for each in entries),
        **{name: each and round(each * datasets) for name, each in tokens.items()},
    )
