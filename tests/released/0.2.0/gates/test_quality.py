"""Did this change make ranking worse? Each gate runs for every scorer and dataset in suite.yaml."""

import pytest

pytestmark = pytest.mark.quality


def test_mean(rankgate_quality, rankgate_metric):
    finding = rankgate_quality.mean(rankgate_metric)
    assert finding.holds, finding.explanation


def test_every_slice(rankgate_quality):
    finding = rankgate_quality.slices()
    assert finding.holds, finding.explanation


def test_every_query(rankgate_quality):
    finding = rankgate_quality.queries()
    assert finding.holds, finding.explanation


def test_lift_over_first_stage(rankgate_quality):
    finding = rankgate_quality.lift()
    assert finding.holds, finding.explanation
