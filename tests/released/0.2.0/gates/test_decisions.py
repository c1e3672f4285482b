"""Claims about one scorer beside another, and defaults that change only on evidence."""

import pytest


@pytest.mark.quality
def test_expectation(rankgate_expected):
    assert rankgate_expected.holds, rankgate_expected.explanation


@pytest.mark.flip
def test_default_is_decided(rankgate_default):
    assert rankgate_default.holds, rankgate_default.explanation
