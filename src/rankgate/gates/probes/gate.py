"""Probes as gates: each against its baseline, and against a limit if it has one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from rankgate.backends.calls import Request, ScoreResult
from rankgate.data.labels import Labels
from rankgate.data.public_datasets import nevir_file
from rankgate.gates.common import baselines, findings, measuring
from rankgate.gates.common.gate import Gate, GateTest, unless_unreadable
from rankgate.gates.probes.negation import BUILT_IN
from rankgate.gates.probes.probes import PROBES, Bench, UnmeasurableError, applies
from rankgate.record.advice import ChangeLimit
from rankgate.record.finding import Finding
from rankgate.record.notes import ProbeDoesNotApply
from rankgate.record.results import ProbeResult
from rankgate.stats.comparison import EPSILON, Change
from rankgate.stats.figures import Figure, Loss
from rankgate.stats.readings import FIGURES, Reading
from rankgate.store.baseline_file import Baseline, Header, Key, Probed
from rankgate.store.label_changes import relevant_labels, without
from rankgate.store.measurement import BaselineDiff
from rankgate.store.migrations import version_1, version_1_labels
from rankgate.suite.plan import Subject
from rankgate.suite.settings import ProbeSettings
from rankgate.suite.suite import Suite
from rankgate.systems.system import Output

_UNCHANGED = 1e-4
"""Less than this is arithmetic, which an update does not store."""


def measure(suite: Suite, subject: Subject, probe: str) -> Reading:
    """Return the probe's reading on all of the subject's queries and labels."""
    return suite.once(
        (probe, subject), lambda: _measure_on(suite, subject, probe, suite.runs.output(subject))
    )


def _measure_on(suite: Suite, subject: Subject, probe: str, output: Output) -> Reading:
    settings = suite.settings.probes
    pairs = suite.root / settings.negation_pairs if settings.negation_pairs else BUILT_IN
    if probe == "negation" and settings.negation_pairs == "nevir":
        pairs = nevir_file()

    def score(requests: list[Request], part: str, *, cached: bool = True) -> list[ScoreResult]:
        scorer = suite.runs.system(subject.scorer).scorer
        assert scorer  # The only probe that applies to a saved run asks for no scores.
        return suite.scoring(subject, scorer, requests, part, cached=cached)

    reading = PROBES[probe](Bench(output, score, settings.queries, pairs))
    return reading.model_copy(update={"probe": probe})


@dataclass
class _ProbeMeasurement:
    """A probe's reading, as the store sees it."""

    key: Key
    header: Header
    probe: str
    settings: ProbeSettings
    output: Output
    read_all: Callable[[], Reading]
    """Runs the probe when it is needed, since a recording may only cover the labels that it was stored with."""
    read: Callable[[Output], Reading]
    """Runs the probe again, on other queries or labels."""

    def __post_init__(self) -> None:
        self.only: str | None = self.probe

    @cached_property
    def queries(self) -> dict[str, list[str]] | None:
        """The relevant labels of each query that it is measured on. Negation has pairs of its own."""
        if self.probe == "negation":
            return None
        return {
            name: sorted(_relevant_keys(labels)) for name, labels in self.output.candidates.labels.items()
        }

    @property
    def names(self) -> list[str]:
        return [self.probe]

    def line(self, name: str) -> Probed:
        return Probed(**self.read_all().model_dump(), queries=self.queries)

    def align(self, baseline: Baseline) -> Baseline:
        return baseline

    def against(self, baseline: Baseline) -> BaselineDiff:
        stored = baseline.lines.get(self.probe)
        if not stored:
            return BaselineDiff([], added=[self.probe])
        now = self.as_measured(stored).figures
        shared = sorted(FIGURES.keys() & stored.figures.keys() & now.keys())
        figures = [self._figure(name, stored.figures[name], now[name]) for name in shared]

        measures_the_same = stored.queries in (None, self.queries) and stored.figures.keys() == now.keys()
        if measures_the_same and not any(figure.change.delta for figure in figures):
            return BaselineDiff(figures, {self.probe: stored.model_copy(update={"queries": self.queries})})
        return BaselineDiff(figures)

    def _figure(self, name: str, before: float, now: float) -> Figure:
        if abs(now - before) <= _UNCHANGED:
            now = before
        sign = FIGURES[name].better
        limit = self.settings.max_worsening.get(name, self.settings.default_worsening)
        changes = {self.probe: Change(sign * before, sign * now)}
        return Figure("probe", name, changes, limit, name=self.probe, account=name, sign=sign)

    def as_measured(self, stored: Probed) -> Reading:
        """Return today's reading on the queries and labels that both sides have, so that adding any is no fall."""
        candidates = self.output.candidates
        earlier = stored.queries or self.queries or {}
        shared = {}
        for former_id, keys in earlier.items():
            name = candidates.todays_id(former_id)
            if labels := candidates.labels.get(name):
                relevant = _relevant_keys(labels)
                # A label that took another's place stands in for it. The quality gates ask whether it may.
                shared[name] = without(labels, relevant - set(keys)) if relevant >= set(keys) else labels
        shared = version_1_labels.as_probed(stored, shared, candidates)
        if not earlier or _relevant_passages(shared) == _relevant_passages(candidates.labels):
            return self.read_all()
        try:
            return self.read(self.output.on(candidates.with_labels(shared)))
        except UnmeasurableError:  # Too little is left, and the quality gates have asked why.
            return Reading(probe=self.probe, size=0, figures={})


def _relevant_keys(labels: Labels) -> set[str]:
    return {label.key for label in relevant_labels(labels)}


def _relevant_passages(by_query: Mapping[str, Labels]) -> dict[str, Collection[str]]:
    return {name: labels.relevant() for name, labels in by_query.items()}


def judge(suite: Suite, test: tuple[Subject, str]) -> Finding:
    subject, probe = test
    key = subject.key("probes")
    what = f"the {probe} probe of {subject}"
    baselines.require_baseline(suite, key, what)
    today = _ProbeMeasurement(
        key=key,
        probe=probe,
        settings=suite.settings.probes,
        output=suite.runs.output(subject),
        read_all=partial(measure, suite, subject, probe),
        read=partial(_measure_on, suite, subject, probe),
        header=Header(packages=measuring.packages(suite, subject)),
    )
    checked = baselines.check(suite, subject, today)

    stored = checked.stored.lines.get(probe) if checked.stored else None
    is_as_migrated = stored and version_1.wrote(stored) and checked.results[0].held.unchanged
    reading = today.as_measured(stored) if stored and is_as_migrated else today.read_all()
    suite.log.note(ProbeResult(subject=str(subject), reading=reading, samples=reading.samples))
    if not suite.options.update and checked.results[0].held.added:
        raise baselines.no_baseline(suite.root, key, what)

    found = findings.finding(subject, today.output, checked).model_copy(update={"figures": reading.figures})
    losses = _past_limits(reading, stored or reading, suite.settings.probes.limits)
    if losses and found.holds:
        return found.model_copy(update={"losses": losses, "advice": ChangeLimit(marker="probes")})
    return found


def _past_limits(reading: Reading, before: Reading, limits: Mapping[str, float]) -> list[Loss]:
    """Return the figures that are worse than a limit in suite.yaml, whatever their baseline."""
    losses = []
    for name, limit in limits.items():
        now = reading.figures.get(name)
        if now is not None and FIGURES[name].better * (limit - now) > EPSILON:
            then = before.figures.get(name, now)
            losses.append(
                Loss(kind="probe", measure=name, names=[reading.probe], before=then, now=now, limit=limit)
            )
    return losses


def _tests(suite: Suite) -> Iterator[GateTest]:
    def applies_to(scorer: str, probe: str) -> bool:
        return applies(probe, suite.runs.system(scorer))

    for subject in suite.subjects:
        for probe in suite.settings.probes.run:
            if unless_unreadable(applies_to, subject.scorer, probe):
                yield GateTest(f"{probe}-{subject.id}", (subject, probe))
            else:
                suite.log.note(ProbeDoesNotApply(probe=probe, scorer=subject.scorer))


GATE = Gate("rankgate_probed", "probes", "a probe against its baseline", _tests, judge, stores="probes")
