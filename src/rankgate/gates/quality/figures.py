"""All that the quality gates hold to a limit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rankgate.data.candidates import Candidates
from rankgate.data.slices import slice_code
from rankgate.gates.common.drift_evidence import DriftEvidence
from rankgate.gates.quality.context import context_figures
from rankgate.metrics.evaluate import Evaluation, evaluate
from rankgate.metrics.measures import ANSWERED, Metric
from rankgate.stats.comparison import EPSILON
from rankgate.stats.figures import Figure
from rankgate.store.compared import Compared
from rankgate.suite.settings import SuiteSettings
from rankgate.systems.system import Output


@dataclass
class QualityFigures:
    """Turns one subject's comparison with any baseline into figures."""

    output: Output
    settings: SuiteSettings
    metrics: Sequence[Metric]
    """Those that suite.yaml names, the primary one first."""
    evidence: DriftEvidence
    is_update: bool

    def __call__(self, compared: Compared) -> Iterator[Figure]:
        yield from self._means_and_slices(compared)
        yield from self._single_queries(compared)
        if compared.unscored:
            # Their stored rankings cannot be scored under their first labels, so the worst case stands in.
            yield self.evidence.figure(compared, self.settings.drift.max_worst_loss, compared.unscored)
        yield from context_figures(self.output, compared, self.settings.quality)
        if self.output.has_floor:
            yield from self._lift(compared)

    def _means_and_slices(self, compared: Compared) -> Iterator[Figure]:
        limits = self.settings.quality
        scored = sorted(compared.lines.keys() - set(compared.unscored))
        slices = _slices(self.output.candidates, compared)
        for metric in compared.real.now.values:
            if metric == ANSWERED and metric not in self.metrics:
                continue  # It was added for the context, which has a figure of its own.
            if scored:
                yield compared.figure("mean", metric, limits.max_mean_drop, scored, account=metric.key)
            if metric not in limits.metrics:
                continue
            for code, name, members in slices:
                account = f"{metric.key} {code}"
                yield compared.figure(
                    "slice", metric, limits.max_slice_drop, members, name=name, account=account
                )

    def _single_queries(self, compared: Compared) -> Iterator[Figure]:
        limit = self.settings.quality.max_query_drop
        for metric in self._primary_metrics(compared):
            for query, change in compared.settled.changes(metric).items():
                if change.delta < 0 or compared.lines[query].owed:
                    yield Figure("query", str(metric), {query: change}, limit, query, f"{metric.key} alone")

    def _primary_metrics(self, compared: Compared) -> list[Metric]:
        """Return the primary metric. The update that brings another one is still held to the baseline's."""
        primary = self.metrics[0]
        if not self.is_update:
            return [primary]
        stored = {line.primary_metric for line in compared.lines.values() if line.labels}
        former = [metric for metric in compared.real.now.values if metric.key in stored and metric != primary]
        return [primary, *former]

    def _lift(self, compared: Compared) -> Iterator[Figure]:
        """A scorer that was no worse than the first stage may lose its lift, and no more."""
        primary = self.metrics[0]
        todays_labels = self.output.candidates.labels
        # The floor is measured under today's labels, so the baseline must be too.
        if any(labels is not todays_labels[query] for query, labels in compared.real.now.labels.items()):
            return
        lift = compared.settled.mean(primary).before - self._floor.mean(primary, compared.lines)
        if lift >= -EPSILON:
            yield compared.figure("lift", primary, max(lift, 0.0))

    @cached_property
    def _floor(self) -> Evaluation:
        candidates = self.output.candidates
        return evaluate(candidates.floor, candidates.labels, self.metrics[:1])


def _slices(candidates: Candidates, compared: Compared) -> list[tuple[str, str, list[str]]]:
    """Return each slice's code, name and queries.

    A slice also holds for the queries that it had, so that editing a column hides no loss.
    """
    names = {slice_code(label): label for label in candidates.slices}
    today: dict[str, list[str]] = defaultdict(list)
    stored: dict[str, list[str]] = defaultdict(list)
    for query, line in compared.lines.items():
        for label in candidates.lists[query].query.slices:
            today[slice_code(label)].append(query)
        for code in line.slices:
            stored[code].append(query)

    slices = [(code, names[code], members) for code, members in today.items()]
    for code, members in stored.items():
        if today.get(code) != members:
            slices.append((code, f"{names.get(code, code)}, as it was", members))
    return slices
