"""How well scores tell "something relevant" from "nothing relevant", and whether they are calibrated."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def auroc(positives: Sequence[float], negatives: Sequence[float]) -> float:
    """The chance that a positive outscores a negative; a tie counts as half."""
    ordered = np.sort(negatives)
    below, not_above = (
        np.searchsorted(ordered, positives, "left"),
        np.searchsorted(ordered, positives, "right"),
    )
    return float((below + not_above).sum() / (2 * len(positives) * len(negatives)))


def threshold_at_90_recall(positives: Sequence[float]) -> float:
    return sorted(positives)[round((len(positives) - 1) / 10)]


def reliability(probabilities: Sequence[float], right: Sequence[bool]) -> list[list[float]]:
    """For each tenth of the range that holds a score: their mean, the share that were right, and how many."""
    scores, hits = np.array(probabilities), np.array(right)
    bins = np.digitize(scores, np.arange(1, 10) / 10)
    return [
        [float(scores[inside].mean()), float(hits[inside].mean()), int(inside.sum())]
        for inside in (bins == number for number in np.unique(bins))
    ]


def calibration_error(curve: Sequence[Sequence[float]]) -> float:
    return sum(abs(claimed - actual) * size for claimed, actual, size in curve) / sum(
        size for *_, size in curve
    )
