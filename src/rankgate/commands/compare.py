"""Measuring TREC run files."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rankgate.data.formats.trec import read_run, require_overlap
from rankgate.data.labels import Labels
from rankgate.metrics.measures import Metric
from rankgate.metrics.ties import Ties
from rankgate.stats.scorecards import Scorecard

_LARGE_BYTES = 5_000_000
_MOST_PROCESSES = 4


def measure_runs(
    names: Sequence[str],
    paths: Sequence[Path],
    labels: dict[str, Labels],
    metrics: Sequence[Metric],
    ties: Ties,
    threshold: float | None,
) -> list[Scorecard]:
    """Large files are read side by side, where a process can start without importing everything again."""
    measure = partial(_measure, labels, metrics, ties, threshold)
    if (
        len(paths) < 2
        or sys.platform != "linux"
        or sum(p.stat().st_size for p in paths if p.is_file()) < _LARGE_BYTES
    ):
        return list(map(measure, names, paths))
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    others = max(1, min(len(paths), len(os.sched_getaffinity(0)), _MOST_PROCESSES) - 1)
    with ProcessPoolExecutor(others, get_context("fork")) as pool:
        # This process takes its share, and so spares the memory of one more.
        elsewhere = {
            n: pool.submit(measure, names[n], paths[n]) for n in range(len(paths)) if n % (others + 1)
        }
        here = {n: measure(names[n], paths[n]) for n in range(len(paths)) if n not in elsewhere}
        return [here[n] if n in here else elsewhere[n].result() for n in range(len(paths))]


def _measure(
    labels: dict[str, Labels],
    metrics: Sequence[Metric],
    ties: Ties,
    threshold: float | None,
    name: str,
    path: Path,
) -> Scorecard:
    run = read_run(path)
    require_overlap(labels, run, path)
    card = Scorecard.of(name, run, labels, metrics, ties, threshold)
    return replace(card, evaluation=replace(card.evaluation, run={}, labels={}))  # Only the figures go back.
