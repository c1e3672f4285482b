"""The objects that gate files hold. Each judges on first use, so a gate that cannot run is a failure."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import pytest

from rankgate.gates.common.gate import Gate
from rankgate.gates.common.limits import with_limits
from rankgate.gates.common.suite_changes import changes_since_base
from rankgate.gates.quality.gate import Quality
from rankgate.metrics.measures import Metric
from rankgate.plugin.attempts import Attempts
from rankgate.plugin.benchmark import Benchmark
from rankgate.record.finding import Finding
from rankgate.reports.prose.failures import explanation
from rankgate.suite.suite import Suite


class GateCall:
    """One test's use of one gate. Every finding passes through here, and so is known to the plugin."""

    def __init__(self, request: pytest.FixtureRequest, suite: Suite, gate: Gate, value: object) -> None:
        self.request = request
        self.suite = suite
        self.gate = gate
        self.value = value

    def judge(self) -> Any:
        """Return what the gate makes of this case. Tests of the same case share that work."""
        key = (self.gate.fixture, repr(self.value))
        return self.suite.once(key, lambda: self.gate.judge(self.suite, self.value))

    def reach(self, find: Callable[[], Finding]) -> Finding:
        """Return the finding, and note it or the crash, which the test is then judged by."""
        test, suite = self.request.node, self.suite
        attempts = Attempts.of(test)
        try:
            if suite.options.base:
                suite.once(changes_since_base, lambda: suite.log.note(*changes_since_base(suite)))
            finding = with_limits(suite, find())
            attempts.add(self.gate.fixture, finding)
        except BaseException as error:
            attempts.crash = error
            raise
        for figure in finding.figures.items():
            if figure not in test.user_properties:
                test.user_properties.append(figure)
        return finding


class FindingHandle:
    """A gate's one finding: whether it holds and, if not, why."""

    def __init__(self, call: GateCall, find: Callable[[], Finding] | None = None) -> None:
        self._call = call
        self._find = find or call.judge

    @cached_property
    def _finding(self) -> Finding:
        return self._call.reach(self._find)

    @property
    def holds(self) -> bool:
        return self._finding.holds

    @property
    def explanation(self) -> str:
        return explanation(self._finding, self._call.suite.root)

    def finding(self) -> Self:
        """Judge now, and not on first use."""
        _ = self._finding
        return self

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        return "<rankgate finding>"


class LatencyHandle(FindingHandle):
    """The latency gate, which can make its timed calls through pytest-benchmark."""

    def __call__(self, benchmark: Any) -> FindingHandle:
        call = self._call

        def find() -> Finding:
            finding: Finding = call.gate.judge(call.suite, call.value, Benchmark(call.request, benchmark))
            return finding

        return FindingHandle(call, find).finding()


class QualityHandle:
    """The quality gates of one system on one dataset. Each method gives a finding."""

    def __init__(self, call: GateCall) -> None:
        self._call = call

    def mean(self, metric: Metric | str) -> FindingHandle:
        return self._handle(lambda quality: quality.mean(metric))

    def slices(self) -> FindingHandle:
        return self._handle(Quality.slices)

    def queries(self) -> FindingHandle:
        return self._handle(Quality.queries)

    def lift(self) -> FindingHandle:
        return self._handle(Quality.lift)

    def _handle(self, ask: Callable[[Quality], Finding]) -> FindingHandle:
        return FindingHandle(self._call, lambda: ask(self._call.judge())).finding()

    def __repr__(self) -> str:
        return "<rankgate quality gates>"
