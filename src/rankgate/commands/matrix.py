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
    """A row for each group, first stage and scorer. Its mean and lift are None unless it covers the whole group."""
    labelled = list(filter(suite.is_gated, suite.plan.sources))
    if not labelled:
        raise RankgateError(
            "no dataset has labels to judge quality by", "Label some: rankgate label --judge SPEC."
        )
    for group, datasets in suite.plan.groups.items():
        members = [source for source in labelled if source.dataset in datasets]
        for stage in dict.fromkeys(source.stage for source in members):
            contest = Contest.of(
                suite.runs, [source for source in members if source.stage == stage], [metric]
            )
            whole = len(contest.candidates) == len({source.dataset for source in members})
            for scorer in dict.fromkeys([*[FIRST_STAGE] * contest.has_floor, *scorers]):
                lifts = whole and scorer != FIRST_STAGE and contest.starts_from_floor(scorer)
                lift = contest.difference(scorer, FIRST_STAGE) if lifts else None
                yield {
                    "group": group,
                    "first_stage": stage,
                    "scorer": scorer,
                    "datasets": {
                        source.dataset: card.evaluation.mean(metric)
                        for source, card in contest.scorecards(scorer).items()
                    },
                    "mean": contest.mean(scorer, metric) if whole else None,
                    "lift": lift and [lift.delta, *lift.interval],
                }
