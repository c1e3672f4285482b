"""The latency gate's calls, made through pytest-benchmark so that its flags and reports work as usual."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import pytest

from rankgate.errors import RankgateError
from rankgate.suite.finding import Finding
from rankgate.suite.latency import Latency
from rankgate.suite.suite import Suite
from rankgate.suite.timing import Stopwatch

_MOST_PASSES = 20


def check_latency(request: pytest.FixtureRequest, suite: Suite, scorer: str, benchmark: Any) -> Finding:
    if benchmark.disabled:
        raise RankgateError(
            f"the latency of '{scorer}' was not measured: pytest-benchmark is off, as it is under xdist",
            'Run the latency gates alone (-m latency), and the others with -m "not latency".',
        )
    _require_saved_run(request, benchmark)

    def drive(watch: Stopwatch) -> None:
        size = len(watch.samples)
        passes = 1 if watch.remembers else min(_MOST_PASSES, max(1, int(0.5 / (watch.typical * size))))
        positions = cycle(range(size))
        benchmark.pedantic(watch.time, setup=lambda: ((next(positions),), {}), rounds=size * passes)

    latency = Latency.measure(suite, scorer, drive)
    benchmark.group = "rankgate: one query"
    benchmark.extra_info.update(latency.figures())
    request.node.user_properties += latency.figures().items()
    return latency.finding()


def _require_saved_run(request: pytest.FixtureRequest, benchmark: Any) -> None:
    """pytest-benchmark passes a test that the saved run does not have, such as a renamed one."""
    if request.config.getoption("benchmark_compare_fail"):
        saved = request.config.pluginmanager.get_plugin("pytest-benchmark").compared_mapping or {}  # type: ignore[union-attr]
        if not any(benchmark.fullname in tests for tests in saved.values()):
            cause = f"no baseline: the saved benchmark has no {benchmark.fullname}"
            raise RankgateError(cause, "Save one that has it, with --benchmark-save.")
