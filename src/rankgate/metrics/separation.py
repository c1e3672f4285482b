"""How well scores tell "something relevant" from "nothing relevant", and whether they are calibrated."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def auroc(positives: Sequence[float], negatives: Sequence[float]) -> float:
    """Return the chance that a positive outscores a negative; a tie counts as half."""
    return float(_share_beaten(positives, negatives).mean())


def auroc_parts(positives: Sequence[float], negatives: Sequence[float]) -> list[float]:
    """Return what each pair of a positive and its twin adds to the AUROC, which is their mean (DeLong's components)."""
    wins = _share_beaten(positives, negatives)
    return list(map(float, wins + 1 - _share_beaten(negatives, positives) - wins.mean()))


def _share_beaten(ours: Sequence[float], theirs: Sequence[float]) -> NDArray[np.float64]:
    """Return the share of theirs that each of ours outscores."""
    ordered = np.sort(theirs)
    both = np.searchsorted(ordered, ours, "left") + np.searchsorted(ordered, ours, "right")
    return np.asarray(both / (2 * len(theirs)), float)


def threshold_at_90_recall(positives: Sequence[float]) -> float:
    return sorted(positives)[round((len(positives) - 1) / 10)]


def reliability(probabilities: Sequence[float], right: Sequence[bool]) -> list[list[float]]:
    """Return [mean score, share that were right, count] for each tenth of the range that holds a score."""
    scores = np.array(probabilities)
    hits = np.array(right)
    bins = np.digitize(scores, np.arange(1, 10) / 10)
    curve = []
    for number in np.unique(bins):
        inside = bins == number
        curve.append([float(scores[inside].mean()), float(hits[inside].mean()), int(inside.sum())])
    return curve


def calibration_error(curve: Sequence[Sequence[float]]) -> float:
    """Return the expected calibration error (ECE) of a curve from `reliability`."""
    error = sum(abs(claimed - actual) * size for claimed, actual, size in curve)
    return error / sum(size for _, _, size in curve)
