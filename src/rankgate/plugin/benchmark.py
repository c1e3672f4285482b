"""The latency gate's calls, made through pytest-benchmark so that its flags and reports work as usual."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import pytest

from rankgate.errors import RankgateError
from rankgate.record.fact import Fact
from rankgate.record.faults import SlowerThanSaved
from rankgate.suite.timing import Stopwatch

GROUP = "rankgate: one query"
_MOST_PASSES = 20
_ASKS = ("json", "save", "autosave", "compare", "histogram", "only")


def is_asked_for(config: pytest.Config) -> bool:
    return any(config.getoption(f"benchmark_{name}", None) for name in _ASKS)


class Benchmark:
    def __init__(self, request: pytest.FixtureRequest, benchmark: Any) -> None:
        self._request = request
        self._benchmark = benchmark
        self.insists = is_asked_for(request.config)

    def drive(self, watch: Stopwatch) -> list[Fact]:
        benchmark = self._benchmark
        size = len(watch.samples)
        name = self._request.node.callspec.id
        if benchmark.disabled:
            raise RankgateError(
                f"the latency of '{name}' was not measured: pytest-benchmark is off, as it is under xdist",
                'Run the latency gates alone (-m latency), and the others with -m "not latency".',
            )
        session: Any = self._request.config.pluginmanager.get_plugin("pytest-benchmark")
        saved = [
            runs[benchmark.fullname]
            for runs in (session.compared_mapping or {}).values()
            if benchmark.fullname in runs
        ]
        if session.compare_fail and not saved:  # pytest-benchmark would pass it, as it would a renamed test.
            cause = f"no baseline: the saved benchmark has no {benchmark.fullname}"
            raise RankgateError(cause, "Save one that has it, with --benchmark-save.")
        passes = 1 if watch.remembers else min(_MOST_PASSES, max(1, int(0.5 / (watch.typical * size))))
        positions = cycle(range(size))
        benchmark.group = GROUP
        benchmark.pedantic(watch.time, setup=lambda: ((next(positions),), {}), rounds=size * passes)
        benchmark.extra_info.update(watch.timing().model_dump(exclude_none=True))
        faults: list[Fact] = []
        for earlier in saved:
            for comparison in session.compare_fail or ():
                if why := comparison.fails(benchmark.stats, earlier["stats"]):
                    faults.append(SlowerThanSaved(scorer=name, why=why))
        return faults


def leave_to_the_summary(config: pytest.Config) -> None:
    """The gates have judged their own times, and show them. pytest-benchmark need do neither again."""
    session: Any = config.pluginmanager.get_plugin("pytest-benchmark")
    ours = [timed for timed in getattr(session, "benchmarks", ()) if timed.group == GROUP]
    if ours and len(ours) == len(session.benchmarks):
        session.performance_regressions.clear()
        session.quiet |= not is_asked_for(config) and config.get_verbosity() < 1
