"""The quality gates: the means, the slices, single queries and the lift."""

from __future__ import annotations

from dataclasses import dataclass

from rankgate.errors import RankgateError
from rankgate.gates.common import baselines, findings, measuring
from rankgate.gates.common.drift_evidence import DriftEvidence
from rankgate.gates.common.gate import Gate, GateTest
from rankgate.gates.quality.figures import QualityFigures
from rankgate.gates.quality.results import log_results
from rankgate.metrics.measures import ANSWERED, Metric
from rankgate.record.advice import ChangeLimit, FixLabels, RecordQueries
from rankgate.record.clues import StaleIndex
from rankgate.record.faults import NothingAnswerable, QueriesAdded, TooLittleLift
from rankgate.record.finding import Finding
from rankgate.stats.comparison import EPSILON
from rankgate.stats.scorecards import floor_and_ceiling
from rankgate.store.baseline_file import Baseline
from rankgate.store.compared import Compared
from rankgate.store.measurement import BaselineCheck
from rankgate.store.rankings import Rankings
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite
from rankgate.words import suggest


def measure(suite: Suite, subject: Subject) -> Rankings:
    output = suite.runs.output(subject)
    metrics = list(suite.plan.metrics)
    if output.cuts and ANSWERED not in metrics:
        metrics.append(ANSWERED)
    # An update still holds a metric that was taken out of suite.yaml, until a reason lets it go.
    stored = _stored_metrics(suite.store.known(subject.key())) if suite.options.update else []
    former = [metric for metric in stored if metric not in (*metrics, ANSWERED)]

    today = measuring.rankings(suite, subject, "quality", output, metrics + former)
    today.dropped = former if suite.options.reason else []
    evidence = DriftEvidence(today, suite.plan.sources[subject.source])
    today.figures = QualityFigures(output, suite.settings, suite.plan.metrics, evidence, suite.options.update)
    return today


def _stored_metrics(sides: list[Baseline]) -> list[Metric]:
    """Return the metrics that every line of a baseline has."""
    lines = [line for side in sides for line in side.lines.values()]
    if not lines:
        return []
    return [Metric.parse(key) for key in lines[0].metrics if all(key in line.metrics for line in lines)]


def judge(suite: Suite, subject: Subject) -> Quality:
    baselines.require_baseline(suite, subject.key(), str(subject))
    with measuring.naming_packages(suite.store, subject.key()):
        today = measure(suite, subject)
    at_base = baselines.base_results(suite, today)
    checked = baselines.check(suite, subject, today, at_base)
    floor, ceiling = floor_and_ceiling(today.output.candidates, today.metrics)
    figures = log_results(suite, subject, today, checked, at_base, floor, ceiling)

    primary = suite.plan.metrics[0]
    lift = today.evaluation.mean(primary) - floor.evaluation.mean(primary)
    return Quality(
        subject=subject,
        today=today,
        checked=checked,
        metrics=suite.plan.metrics,
        measured_lift=lift if today.output.has_lift else None,
        min_lift=suite.settings.quality.min_lift,
        figures=figures,
        is_update=suite.options.update,
        show_text=suite.show_text,
    )


@dataclass(frozen=True)
class Quality:
    """One subject beside its baselines. Each public method gives the finding of one gate."""

    subject: Subject
    today: Rankings
    checked: BaselineCheck[Compared]
    metrics: list[Metric]
    """Those that are gated, the primary one first."""
    measured_lift: float | None
    min_lift: float | None
    figures: dict[str, float]
    """For JUnit."""
    is_update: bool
    show_text: bool

    def mean(self, metric: Metric | str) -> Finding:
        """The mean may not fall more than `max_mean_drop`."""
        gated = {known.key: known for known in self.metrics}
        key = metric.key if isinstance(metric, Metric) else str(metric).lower()
        if key not in gated:
            raise RankgateError(f"'{key}' is not one of the suite's metrics", suggest(key, gated))
        return self._finding(lambda loss: loss.kind == "mean" and loss.measure == str(gated[key]))

    def slices(self) -> Finding:
        """No slice's mean may fall more than `max_slice_drop`, on any gated metric."""
        return self._finding(lambda loss: loss.kind == "slice")

    def queries(self) -> Finding:
        """No query may lose `max_query_drop`, whatever the others gain, or be removed, weakened or unrecorded.

        Nor may less reach the LLM, from a system that returns only some passages.
        """
        # It takes every loss that no other gate speaks for, so that none can go unreported.
        found = self._finding(lambda loss: loss.kind not in ("mean", "slice", "lift"))
        if stale := self._answered_by_stale_text(found):
            found = found.model_copy(update={"details": [*found.details, StaleIndex(queries=stale)]})

        if not found.losses and not self.today.output.candidates.answerable:
            fault = NothingAnswerable(subject=found.subject)
            found = found.model_copy(update={"faults": [fault], "advice": FixLabels()})
            return findings.blame(found, self.subject, "labels")

        if self.is_update or not self.checked.unrecorded:
            return found
        added = QueriesAdded(subject=found.subject, queries=self.checked.unrecorded)
        found = found.model_copy(update={"faults": [added]})
        if found.losses:
            return found
        return findings.blame(found.model_copy(update={"advice": RecordQueries()}), self.subject, "labels")

    def lift(self) -> Finding:
        """A scorer that beat the first stage must still beat it. One that never did is only reported."""
        primary = str(self.metrics[0])
        found = self._finding(lambda loss: loss.kind in ("lift", "mean") and loss.measure == primary)
        if (
            self.min_lift is None
            or self.measured_lift is None
            or self.measured_lift >= self.min_lift - EPSILON
        ):
            return found
        fault = TooLittleLift(
            subject=found.subject, metric=primary, lift=self.measured_lift, limit=self.min_lift
        )
        advice = None if found.losses else ChangeLimit(marker="quality")
        return found.model_copy(update={"faults": [fault], "advice": advice})

    def _answered_by_stale_text(self, found: Finding) -> list[str]:
        """Return the weakened queries for which the system still returns a quote that the documents lack."""
        weakened = [name for loss in found.losses if loss.kind == "weakened" for name in loss.names]
        stale = []
        for name in weakened:
            query = self.today.output.candidates.lists[name].query
            met = [label.key for label in query.labels.targets if label.passages]
            if any(key in query.sightings and not query.sightings[key].files for key in met):
                stale.append(name)
        return stale

    def _finding(self, wanted: findings.Wanted) -> Finding:
        found = findings.ranking_finding(
            self.subject, self.today, self.checked, wanted, show_text=self.show_text
        )
        return found.model_copy(update={"figures": self.figures})


def _tests(suite: Suite) -> list[GateTest]:
    return [GateTest(subject.id, subject) for subject in suite.subjects]


GATE = Gate(
    "rankgate_quality", "quality", "ranking quality against its baseline", _tests, judge, stores="quality"
)
