"""A baseline that no gate reads protects nothing. This has no marker, so it is part of full runs only."""


def test_no_stale_files(rankgate_unused):
    assert rankgate_unused.holds, rankgate_unused.explanation
