"""Is each scorer working at all? The same checks as `rankgate check`, with this suite's labels for sense."""

import pytest

pytestmark = pytest.mark.invariants


def test_invariant(rankgate_invariant):
    assert rankgate_invariant.holds, rankgate_invariant.explanation
