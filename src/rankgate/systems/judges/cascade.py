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
    """The kept passages get 1 plus their second score, which puts them above all of the others."""
    cheap = {result.position: result for result in first(requests)}
    rows = (cheap[position].scores for position in range(len(requests)))
    kept = [[i for i in best_first(row)[:keep] if row[i] != DROPPED] for row in rows]
    best = [ask._replace(docs=[ask.docs[i] for i in top]) for ask, top in zip(requests, kept, strict=True)]
    for costly in second(best):
        position, meter = costly.position, Meter()
        scores = list(cheap[position].scores)
        for index, score in zip(kept[position], costly.scores, strict=True):
            scores[index] = 1 + score
        for step in (cheap[position], costly):
            meter.add(step.usage or {})
        yield ScoreResult(position, scores, usage=meter.total or None, model=costly.model)
