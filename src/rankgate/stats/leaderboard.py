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
    """Return the headline datasets' leaderboard, and then one for each group."""
    boards = []
    groups = {entry.group for entry in entries}
    for group in sorted(groups, key=lambda name: name or ""):
        members = [entry for entry in entries if entry.group == group and entry.queries[basis]]
        if members:
            boards.append(_leaderboard(group, members, basis))
    return boards


def _leaderboard(group: str | None, entries: Sequence[LeaderboardEntry], basis: Basis) -> Leaderboard:
    entries = sorted(entries, key=lambda entry: (entry.dataset, entry.scorer))
    queries = {entry.dataset: entry.queries[basis] for entry in entries}
    by_scorer: dict[str, list[LeaderboardEntry]] = {}
    for entry in entries:
        by_scorer.setdefault(entry.scorer, []).append(entry)
    rows = [_standing(of_scorer, basis, len(queries)) for of_scorer in by_scorer.values()]
    metrics = list(entries[0].means[basis])
    # A scorer that lacks a dataset has no mean, and goes last.
    rows.sort(key=lambda row: -row.metrics[metrics[0]] if row.metrics else 1)
    return Leaderboard(group=group, basis=basis, metrics=metrics, queries=queries, rows=rows)


def _standing(entries: Sequence[LeaderboardEntry], basis: Basis, datasets: int) -> Standing:
    """Return one scorer's row. `datasets` is how many the leaderboard has."""
    metrics = list(entries[0].means[basis])

    def mean(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if len(known) == datasets else None

    def metric_means(weights: Sequence[int] | None) -> dict[str, float] | None:
        means = {}
        for metric in metrics:
            means[metric] = fmean([entry.means[basis][metric] for entry in entries], weights)
        return means if len(entries) == datasets else None

    total_tokens = {}
    for name in TOKENS:
        per_dataset = mean(entry.tokens.get(name) for entry in entries)
        total_tokens[name] = round(per_dataset * datasets) if per_dataset else per_dataset
    return Standing(
        scorer=entries[0].scorer,
        reranks=entries[0].reranks,
        metrics=metric_means(None),
        per_query_metrics=metric_means([entry.queries[basis] for entry in entries]),
        datasets={entry.dataset: entry.means[basis][metrics[0]] for entry in entries},
        median_ms=mean(entry.median_ms for entry in entries),
        cost_per_1000=mean(entry.cost_per_1000 for entry in entries),
        auroc=mean(entry.auroc for entry in entries),
        **total_tokens,
    )
