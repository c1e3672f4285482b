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
    """Return a scorecard for each run file."""
    measure = partial(_measure, labels, metrics, ties, threshold)
    if not _worth_forking(paths):
        return [measure(name, path) for name, path in zip(names, paths, strict=False)]
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    processes = min(len(paths), len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    workers = max(1, processes - 1)
    with ProcessPoolExecutor(workers, get_context("fork")) as pool:
        # This process takes its share, and so spares the memory of one more.
        own_share = range(0, len(paths), workers + 1)
        futures = {}
        for index, path in enumerate(paths):
            if index not in own_share:
                futures[index] = pool.submit(measure, names[index], path)
        scorecards = {index: measure(names[index], paths[index]) for index in own_share}
        for index, future in futures.items():
            scorecards[index] = future.result()
        return [scorecards[index] for index in range(len(paths))]


def _worth_forking(paths: Sequence[Path]) -> bool:
    """Large files are read side by side, where a process can start without importing everything again."""
    if len(paths) < 2 or sys.platform != "linux":
        return False
    return sum(path.stat().st_size for path in paths if path.is_file()) >= _LARGE_BYTES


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
