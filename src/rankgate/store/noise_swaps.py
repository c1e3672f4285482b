"""Swaps between passages whose scores are within noise of each other, which are held against no system."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

from rankgate.metrics.measures import Metric
from rankgate.runs import Ranking
from rankgate.stats.comparison import Comparison
from rankgate.store.baseline_file import Header, Ranked
from rankgate.store.migrations import version_1
from rankgate.systems.noise import Tolerance, undo_noise_swaps

_ONE_IN = 20
"""Swaps are biased if chance would make so many of them for the worse less than once in this many times."""


def narrower_allowance(stored: Header, today: Header) -> float | None:
    """Return the allowance that applies, since a wider one needs a reason. None leaves only arithmetic."""
    if version_1.lacks_allowance(stored):
        return today.allowance
    if stored.allowance is None or today.allowance is None:
        return None
    return min(stored.allowance, today.allowance)


def settled(
    line: Ranked, now: Ranking, unchanged: Collection[str], tolerance: Tolerance, allowance: float | None
) -> Ranking:
    """Return today's ranking with the swaps undone that were within noise both then and now.

    Only the `unchanged` passages' stored scores still say anything.
    """
    stored_scale = line.noise or Tolerance.of([line.scores])[:3]
    before = {doc: score for doc, score in zip(line.ids, line.scores, strict=True) if doc in unchanged}
    return undo_noise_swaps(
        before, now, Tolerance(*stored_scale, allowance), Tolerance(*tolerance[:3], allowance)
    )


def swaps_are_biased(lines: Mapping[str, Ranked], swaps: Comparison, metric: Metric) -> bool:
    """Whether the swaps are for the worse too often to be arithmetic, which has no direction. This is a sign test.

    Breaking a tie may well have a direction, since the first stage's order was better than chance.
    """

    def broke_no_tie(name: str) -> bool:
        pairs = zip(swaps.before.run[name].ids, swaps.now.run[name].ids, strict=True)
        swapped = {doc for doc, other in pairs if doc != other}
        scores = dict(zip(lines[name].ids, lines[name].scores, strict=True))
        return len({scores[doc] for doc in swapped}) == len(swapped)

    worse = sum(broke_no_tie(name) for name in swaps.worse(metric))
    better = sum(broke_no_tie(name) for name in swaps.better(metric))
    as_lopsided = sum(math.comb(worse + better, wins) for wins in range(better + 1))
    all_outcomes = 1 << (worse + better)
    return as_lopsided * _ONE_IN < all_outcomes


def is_in_place(line: Ranked, ids: Sequence[str]) -> bool:
    """Whether every stored passage is at its stored rank."""
    return [ids[rank - 1] for rank in line.ranks if rank <= len(ids)] == line.ids
