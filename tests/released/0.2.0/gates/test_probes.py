"""What ranking metrics do not show. One test for each probe that suite.yaml names."""

import pytest

pytestmark = pytest.mark.probes


def test_against_baseline(rankgate_probed):
    finding = rankgate_probed.finding()
    assert finding.holds, finding.explanation
