"""One test for each query in fixtures/known_regressions.yaml."""

import pytest

pytestmark = pytest.mark.pinned


def test_known_regression(rankgate_pinned):
    assert rankgate_pinned.holds, rankgate_pinned.explanation
