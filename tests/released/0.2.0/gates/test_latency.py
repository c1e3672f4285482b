"""Did this change make a scorer slower? With --rankgate-base REF, it is timed in turns with that commit."""

import pytest

pytestmark = pytest.mark.latency


def test_speed(rankgate_latency, benchmark):
    finding = rankgate_latency(benchmark)
    assert finding.holds, finding.explanation
