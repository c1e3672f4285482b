"""Several runs measured on the same queries, the first being the incumbent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rankgate.data.candidates import Candidates
from rankgate.data.labels import Labels
from rankgate.metrics.evaluate import Evaluation, evaluate, tie_ranges
from rankgate.metrics.measures import Metric
from rankgate.metrics.ties import Ties, ceiling
from rankgate.runs import Run, is_all_tied
from rankgate.stats.comparison import Comparison


@dataclass(frozen=True)
class Scorecard:
    name: str
    evaluation: Evaluation
    tie_ranges: dict[Metric, tuple[float, float]]
    all_tied: bool
    unjudged: int
    """Queries of the run that have no labels, and are left out."""

    @classmethod
    def of(
        cls,
        name: str,
        run: Run,
        labels: dict[str, Labels],
        metrics: Sequence[Metric],
        ties: Ties = Ties.STABLE,
        threshold: float | None = None,
    ) -> Scorecard:
        return cls.from_evaluation(name, evaluate(run, labels, metrics, ties, threshold), threshold)

    @classmethod
    def from_evaluation(cls, name: str, evaluation: Evaluation, threshold: float | None = None) -> Scorecard:
        """Return the scorecard of a run that has been evaluated already."""
        run = evaluation.run
        labels = evaluation.labels
        ranges = tie_ranges(run, labels, evaluation, threshold)
        return cls(name, evaluation, ranges, is_all_tied(run), len(run.keys() - labels.keys()))

    def over(self, other: Scorecard) -> Comparison:
        return Comparison(other.evaluation, self.evaluation)

    def as_json(self, answerable: Sequence[str] | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"name": self.name, "metrics": self.evaluation.means()}
        if answerable is not None:
            fields["answerable_metrics"] = self.evaluation.means(answerable)
        fields["tie_ranges"] = {metric.key: list(ends) for metric, ends in self.tie_ranges.items()}
        fields["all_tied"] = self.all_tied
        fields["missing_queries"] = list(self.evaluation.missing)
        fields["unjudged_queries"] = self.unjudged
        return fields


def floor_and_ceiling(candidates: Candidates, metrics: Sequence[Metric]) -> tuple[Scorecard, Scorecard]:
    best = {name: ceiling(listed.ids, listed.query.labels) for name, listed in candidates.lists.items()}
    return (
        Scorecard.of("first stage (floor)", candidates.floor, candidates.labels, metrics),
        Scorecard.of("best order (ceiling)", best, candidates.labels, metrics),
    )
