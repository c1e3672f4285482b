"""Does the first stage still find the answers? No reranker can make up for one that does not."""

import pytest

pytestmark = pytest.mark.first_stage


def test_recall_at_depth(rankgate_first_stage):
    assert rankgate_first_stage.holds, rankgate_first_stage.explanation
