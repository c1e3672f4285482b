"""Probes as gates: each against its baseline, and against a limit if it has one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from rankgate.data.candidates import Candidates
from rankgate.data.labels import Labels
from rankgate.data.public_datasets import nevir_file
from rankgate.data.strings import fold
from rankgate.gates import baselined
from rankgate.gates.gate import Gate, GateTest, unless_unreadable
from rankgate.gates.probes.negation import BUILT_IN
from rankgate.gates.probes.probes import PROBES, Bench, UnmeasurableError, applies
from rankgate.stats.comparison import EPSILON, Change
from rankgate.stats.figures import Figure, Loss
from rankgate.stats.readings import FIGURES, Reading
from rankgate.store.baseline_file import Baseline, Header, Key, Probed
from rankgate.store.measurement import BaselineDiff
from rankgate.store.rankings import without
from rankgate.suite.plan import Subject
from rankgate.suite.record import Finding, fact
from rankgate.suite.suite import Suite
from rankgate.systems.system import Output

_UNCHANGED = 1e-4
"""Less than this is arithmetic, which an update does not store."""


def measure(suite: Suite, subject: Subject, probe: str, output: Output | None = None) -> Reading:
    """By default on all of the subject's queries and labels."""
    if not output:
        return suite.once(
            (probe, subject), lambda: measure(suite, subject, probe, suite.runs.output(subject))
        )
    settings, scorer = suite.settings.probes, suite.runs.system(subject.scorer).scorer
    pairs = suite.root / settings.negation_pairs if settings.negation_pairs else BUILT_IN
    if probe == "negation" and settings.negation_pairs == "nevir":
        pairs = nevir_file()
    bench = Bench(output, partial(suite.scoring, subject, scorer), settings.queries, pairs)  # type: ignore[arg-type]
    return PROBES[probe](bench).model_copy(update={"probe": probe})


@dataclass
class _Probe:
    """A probe's reading, as the store sees it."""

    suite: Suite
    subject: Subject
    probe: str
    key: Key
    only: str | None
    header: Header

    @cached_property
    def queries(self) -> dict[str, list[str]] | None:
        labels = self.suite.lists.of(self.subject.source).labels
        keys = {
            name: sorted(label.key for label in each.each() if label.grade > 0)
            for name, each in labels.items()
        }
        return None if self.probe == "negation" else keys

    @property
    def names(self) -> list[str]:
        return [self.probe]

    def line(self, name: str) -> Probed:
        return Probed(**measure(self.suite, self.subject, self.probe).model_dump(), queries=self.queries)

    def align(self, baseline: Baseline) -> Baseline:
        return baseline

    def against(self, baseline: Baseline) -> BaselineDiff:
        if not (stored := baseline.lines.get(self.probe)):
            return BaselineDiff([], added=[self.probe])
        now, settings, figures = self.as_measured(stored).figures, self.suite.settings.probes, []
        for name in sorted(FIGURES.keys() & stored.figures.keys() & now.keys()):
            sign, limit = FIGURES[name].better, settings.max_worsening.get(name, settings.default_worsening)
            before = stored.figures[name]
            change = Change(
                sign * before, sign * (now[name] if abs(now[name] - before) > _UNCHANGED else before)
            )
            figures.append(Figure("probe", name, {self.probe: change}, limit, self.probe, name, sign=sign))
        same = stored.queries in (None, self.queries) and stored.figures.keys() == now.keys()
        if same and not any(each.changes[self.probe].delta for each in figures):
            return BaselineDiff(figures, {self.probe: stored.model_copy(update={"queries": self.queries})})
        return BaselineDiff(figures)

    def as_measured(self, stored: Probed) -> Reading:
        """Today's reading on the queries and labels that both sides have, so that adding any is no fall."""
        output = self.suite.runs.output(self.subject)
        earlier = stored.queries or self.queries or {}
        shared = {}
        for former_id, keys in earlier.items():
            name = output.candidates.todays_id(former_id)
            if labels := output.candidates.labels.get(name):
                relevant = {label.key for label in labels.each() if label.grade > 0}
                # A label that took another's place stands in for it. The quality gates ask whether it may.
                shared[name] = without(labels, relevant - set(keys)) if relevant >= set(keys) else labels
        if stored.migrated:
            shared = {
                name: _as_substrings(labels, name, output.candidates) for name, labels in shared.items()
            }
        today = output.candidates.labels
        if not earlier or {n: each.relevant() for n, each in shared.items()} == {
            n: today[n].relevant() for n in today
        }:
            return measure(self.suite, self.subject, self.probe)
        try:
            return measure(self.suite, self.subject, self.probe, output.on(output.candidates.under(shared)))
        except UnmeasurableError:  # Too little is left, and the quality gates have asked why.
            return Reading(probe=self.probe, size=0, figures={})


def _as_substrings(labels: Labels, name: str, candidates: Candidates) -> Labels:
    """Version 1 found a quote wherever its letters stood, even inside a longer word or number."""
    each = candidates.lists[name]
    quotes = [fold(stated.quote) for stated in each.query.stated if stated.quote and not stated.documents]
    if not quotes or len(quotes) != len(each.query.stated):
        return labels
    texts = {doc: fold(candidates.passages[doc]) for doc in each.ids + each.spares}
    return Labels({doc: 1.0 for doc, text in texts.items() if any(quote in text for quote in quotes)})


def judge(suite: Suite, case: tuple[Subject, str]) -> Finding:
    subject, probe = case
    key, what = subject.key("probes"), f"the {probe} probe of {subject}"
    baselined.require_baseline(suite, key, what)
    today = _Probe(suite, subject, probe, key, probe, Header(packages=baselined.packages(suite, subject)))
    outcome = baselined.check(suite, subject, today)
    stored = outcome.stored.lines.get(probe) if outcome.stored else None
    is_old = stored and stored.migrated and outcome.results[0].held.unchanged
    reading = today.as_measured(stored) if stored and is_old else measure(suite, subject, probe)
    suite.log.note("probe", subject=str(subject), reading=reading.model_dump(), samples=reading.samples)
    if not suite.options.update and outcome.results[0].held.added:
        raise baselined.no_baseline(suite, key, what)
    found = baselined.finding(suite, subject, outcome, lambda _: True).model_copy(
        update={"figures": reading.figures}
    )
    past = [
        Loss(
            kind="probe",
            measure=name,
            names=[probe],
            before=(stored or reading).figures.get(name, now),
            now=now,
            limit=limit,
        )
        for name, limit in suite.settings.probes.limits.items()
        if (now := reading.figures.get(name)) is not None and FIGURES[name].better * (limit - now) > EPSILON
    ]
    if past and found.holds:
        return found.model_copy(update={"losses": past, "advice": fact("change limit", marker="probes")})
    return found


def _cases(suite: Suite) -> Iterator[GateTest]:
    for subject in suite.subjects:
        for probe in suite.settings.probes.run:
            if unless_unreadable(
                lambda name, each: applies(name, suite.runs.system(each)), probe, subject.scorer
            ):
                yield GateTest(f"{probe}-{subject.id}", (subject, probe))
            else:
                suite.log.note("probe does not apply", probe=probe, scorer=subject.scorer)


GATE = Gate("rankgate_probed", "probes", "a probe against its baseline", _cases, judge, stores="probes")
