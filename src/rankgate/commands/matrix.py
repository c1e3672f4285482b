"""`rankgate matrix`: every first stage with every reranker, and with none, on every dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rankgate.decisions.contest import Contest
from rankgate.errors import RankgateError
from rankgate.metrics.measures import Metric
from rankgate.suite.suite import Suite
from rankgate.systems.replay import FIRST_STAGE


def matrix(suite: Suite, scorers: Sequence[str], metric: Metric) -> Iterator[dict[str, Any]]:
    """Yield a row for each group, first stage and scorer.

    A row's mean and lift are None unless its first stage covers every dataset of the group.
    """
    labelled = [source for source in suite.plan.sources if suite.is_gated(source)]
    if not labelled:
        raise RankgateError(
            "no dataset has labels to judge quality by", "Label some: rankgate label --judge SPEC."
        )
    for group, datasets in suite.plan.groups.items():
        members = [source for source in labelled if source.dataset in datasets]
        for stage in dict.fromkeys(source.stage for source in members):
            sources = [source for source in members if source.stage == stage]
            contest = Contest.of(suite.runs, sources, [metric])
            covers_group = len(contest.candidates) == len({source.dataset for source in members})
            names = [FIRST_STAGE, *scorers] if contest.has_floor else scorers
            for scorer in dict.fromkeys(names):
                figures = _figures(contest, scorer, metric, covers_group=covers_group)
                yield {"group": group, "first_stage": stage, "scorer": scorer} | figures


def _figures(contest: Contest, scorer: str, metric: Metric, *, covers_group: bool) -> dict[str, Any]:
    lift = None
    if covers_group and scorer != FIRST_STAGE and contest.starts_from_floor(scorer):
        difference = contest.difference(scorer, FIRST_STAGE)
        lift = [difference.delta, *difference.interval]
    scorecards = contest.scorecards(scorer)
    return {
        "datasets": {source.dataset: card.evaluation.mean(metric) for source, card in scorecards.items()},
        "mean": contest.mean(scorer, metric) if covers_group else None,
        "lift": lift,
    }
