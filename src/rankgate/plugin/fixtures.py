"""The fixtures that gates take. Their names share a prefix, so a user's own fixtures never shadow them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pytest

from rankgate.errors import RankgateError
from rankgate.gates.common.gate import Gate, GateTest, live_scorers, unless_unreadable
from rankgate.gates.registry import GATES
from rankgate.metrics.measures import Metric
from rankgate.plugin.collect import suite_of
from rankgate.plugin.handles import FindingHandle, GateCall, LatencyHandle, QualityHandle
from rankgate.suite.suite import Suite
from rankgate.systems.scorers.scorer import Scorer
from rankgate.words import slug

_HANDLES: dict[str, Callable[[GateCall], object]] = {
    "rankgate_quality": QualityHandle,
    "rankgate_latency": LatencyHandle,
}
"""The gates that are more than one finding."""


@pytest.fixture
def rankgate_suite(request: pytest.FixtureRequest) -> Suite:
    """The suite that the gate belongs to."""
    if not (suite := suite_of(request.node)):
        raise RankgateError("rankgate's fixtures serve gates", "Put this test beside gates/suite.yaml.")
    return suite


@pytest.fixture
def rankgate_scorer(request: pytest.FixtureRequest, rankgate_suite: Suite) -> Scorer | None:
    """Each gated scorer that runs here, with `score`, `rank` and `rerank`. Its model loads on first use."""
    return rankgate_suite.runs.system(request.param.value).scorer


@pytest.fixture
def rankgate_metric(request: pytest.FixtureRequest) -> Metric:
    """Each gated metric."""
    metric: Metric = request.param.value
    return metric


def _fixture(gate: Gate) -> Any:
    def fixture(request: pytest.FixtureRequest, rankgate_suite: Suite) -> object:
        value = request.param.value if hasattr(request, "param") else None
        handle = _HANDLES.get(gate.fixture, FindingHandle)
        return handle(GateCall(request, rankgate_suite, gate, value))

    fixture.__doc__ = f"The gate on {gate.about}."
    return pytest.fixture(name=gate.fixture)(fixture)


def _scorers(suite: Suite) -> Iterator[GateTest]:
    """A pipeline is given no documents to score, so it is not among them."""
    for name in live_scorers(suite):
        if unless_unreadable(lambda spec: suite.runs.system(spec).scorer, name):
            yield GateTest(slug(name), name)


globals().update({gate.fixture: _fixture(gate) for gate in GATES})

TESTS: dict[str, Callable[[Suite], Iterable[GateTest]]] = {
    **{gate.fixture: gate.tests for gate in GATES},
    "rankgate_scorer": _scorers,
    "rankgate_metric": lambda suite: (
        GateTest(metric.key, metric) for metric in suite.settings.quality.metrics
    ),
}
"""A test that takes one of these fixtures runs once for each of its values."""
