"""A subject's rankings, saved beside the run's record so that a report needs no model."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TypeAlias

from pydantic import ConfigDict

from rankgate.backends.calls import ScoreResult
from rankgate.data.candidates import Candidates
from rankgate.metrics.measures import Metric
from rankgate.runs import Ranking, Run
from rankgate.stats.comparison import Comparison
from rankgate.stored import Record
from rankgate.systems.system import Maker, Output

PlainRun: TypeAlias = dict[str, tuple[list[str], list[float]]]
"""Each query's ids and scores."""


class SavedBaseline(Record):
    """What today's rankings were compared with."""

    rankings: PlainRun
    """Each down to the first place that its baseline does not hold."""
    values: dict[str, dict[str, float]]
    """By metric and query, as the gates measured them, which the stored top alone may not tell."""
    differs: bool
    """Whether any of the rankings differs from today's."""
    change: float
    """Of the primary metric's mean."""

    @classmethod
    def of(cls, comparison: Comparison, metrics: Sequence[Metric]) -> SavedBaseline:
        rankings = {}
        differs = False
        for query, ranking in comparison.before.run.items():
            end = ranking.ids.index("") if "" in ranking.ids else None
            ids = list(ranking.ids[:end])
            rankings[query] = ids, list(ranking.scores[:end])
            today = comparison.now.run.get(query)
            if today and list(today.ids[: len(ids)]) != ids:
                differs = True
        values = {}
        for metric in metrics:
            values[metric.key] = {
                query: change.before for query, change in comparison.changes(metric).items()
            }
        change = comparison.mean(metrics[0]).delta
        return cls.model_construct(rankings=rankings, values=values, differs=differs, change=change)

    @property
    def run(self) -> Run:
        return _as_run(self.rankings)


class SavedOutput(Record):
    """It is built with no validation, since it may hold millions of ids."""

    model_config = ConfigDict(allow_inf_nan=True)

    rankings: PlainRun
    lists_hash: str
    """That of the dataset's lists, to tell later whether they are still the same."""
    own_candidates: Candidates | None
    """The passages and labels of a system that has its own."""
    cost_per_1000: float | None
    made_by: Maker
    has_floor: bool
    signals: list[dict[str, int | float]]
    """What a judge said of each whole list."""
    before: SavedBaseline | None
    responses: str | None
    """The key of its saved responses in the cache."""

    @classmethod
    def of(
        cls, output: Output, lists: Candidates, *, before: SavedBaseline | None, responses: str | None
    ) -> SavedOutput:
        return cls.model_construct(
            rankings={
                query: (list(ranking.ids), list(ranking.scores)) for query, ranking in output.run.items()
            },
            lists_hash=lists.hash,
            own_candidates=None if output.candidates is lists else output.candidates,
            cost_per_1000=output.cost_per_1000,
            made_by=output.made_by,
            has_floor=output.has_floor,
            signals=[dict(result.signals or {}) for result in output.results],
            before=before,
            responses=responses,
        )

    def as_json(self) -> str:
        return json.dumps(self.model_dump(mode="json"))

    def restore(self, lists: Candidates) -> Output | None:
        """Return the output, or None if the dataset has changed since. Its results hold only the signals."""
        if self.lists_hash != lists.hash:
            return None
        results = [
            ScoreResult(position, [], signals=signals or None)
            for position, signals in enumerate(self.signals)
        ]
        return Output(
            _as_run(self.rankings),
            self.own_candidates or lists,
            cost_per_1000=self.cost_per_1000,
            results=results,
            made_by=self.made_by,
            has_floor=self.has_floor,
        )


def _as_run(rankings: PlainRun) -> Run:
    return {query: Ranking(ids, scores) for query, (ids, scores) in rankings.items()}
