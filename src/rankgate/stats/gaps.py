"""The gap between two scorers on any figure that is a mean over queries or pairs, with its interval."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from rankgate.stats.readings import Reading
from rankgate.stats.statistics import Difference
from rankgate.stored import Record

Samples: TypeAlias = Mapping[str, Mapping[str, float]]
"""For each figure, what each query or pair adds to it."""


class Gap(Record):
    """`scorer` minus `over`, with a 95% paired bootstrap interval."""

    scorer: str
    over: str
    figure: str
    size: int
    delta: float
    low: float
    high: float

    @classmethod
    def of(cls, scorer: str, over: str, figure: str, difference: Difference) -> Gap:
        low, high = difference.interval
        return cls(
            scorer=scorer,
            over=over,
            figure=figure,
            size=difference.queries,
            delta=difference.delta,
            low=low,
            high=high,
        )


def gaps(scorer: str, ours: Sequence[Samples], over: str, theirs: Sequence[Samples]) -> Iterator[Gap]:
    """Yield the gap on each figure, from each side's samples on each dataset.

    A figure that either side lacks on any dataset has no gap.
    """
    if not ours:
        return
    for figure in ours[0]:
        keys = []
        deltas = []
        for our_samples, their_samples in zip(ours, theirs, strict=True):
            our_values = our_samples.get(figure, {})
            their_values = their_samples.get(figure, {})
            shared = [key for key in our_values if key in their_values]
            keys.append(shared)
            deltas.append(np.array([our_values[key] - their_values[key] for key in shared]))
        if all(keys):
            yield Gap.of(scorer, over, figure, Difference(deltas, keys))


def samples_of(readings: Mapping[str, Reading]) -> Samples:
    samples = {}
    for reading in readings.values():
        samples.update(reading.samples)
    return samples


def probe_gaps(readings: Mapping[str, Mapping[str, Reading]]) -> list[Gap]:
    """Return each scorer's gaps on one dataset, over the first scorer that has any samples."""
    sampled = []
    for scorer, by_probe in readings.items():
        samples = samples_of(by_probe)
        if samples:
            sampled.append((scorer, samples))
    if not sampled:
        return []
    first_scorer, first_samples = sampled[0]
    found: list[Gap] = []
    for scorer, samples in sampled[1:]:
        found += gaps(scorer, [samples], first_scorer, [first_samples])
    return found
