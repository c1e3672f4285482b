"""A cheap step over every passage, then a costly one over its best. The kind and the strategy both run this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from rankgate.backends.calls import DROPPED, Request, ScoreResult
from rankgate.backends.price import Meter
from rankgate.runs import best_first

KEEP = 8

Step: TypeAlias = Callable[[Sequence[Request]], Iterable[ScoreResult]]
"""Answers each request, in any order, with scores from 0 to 1."""


def cascade(
    first: Step, second: Step, requests: Sequence[Request], keep: int = KEEP
) -> Iterator[ScoreResult]:
    """Score every passage with `first`, and each request's `keep` best again with `second`.

    The kept passages get 1 plus their second score, which puts them above all of the others.
    """
    cheap_results = {result.position: result for result in first(requests)}

    kept_indices = []
    shortlists = []
    for position, request in enumerate(requests):
        cheap_scores = cheap_results[position].scores
        best = [index for index in best_first(cheap_scores)[:keep] if cheap_scores[index] != DROPPED]
        kept_indices.append(best)
        shortlists.append(request._replace(docs=[request.docs[index] for index in best]))

    for costly in second(shortlists):
        cheap = cheap_results[costly.position]
        scores = list(cheap.scores)
        for index, score in zip(kept_indices[costly.position], costly.scores, strict=True):
            scores[index] = 1 + score
        meter = Meter()
        meter.add(cheap.usage or {})
        meter.add(costly.usage or {})
        yield ScoreResult(costly.position, scores, usage=meter.total or None, model=costly.model)
