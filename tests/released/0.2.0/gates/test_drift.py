"""Did this change move the top 10 of queries that have no labels? One gate for each scorer and dataset."""

import pytest

pytestmark = pytest.mark.drift


def test_worst_case(rankgate_drift):
    finding = rankgate_drift
    assert finding.holds, finding.explanation
