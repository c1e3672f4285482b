"""`rankgate diff`: the working tree against what another commit gives when it is run."""

from __future__ import annotations

from dataclasses import dataclass, field

from rankgate.gates import drift, latency
from rankgate.gates.common import baselines, findings
from rankgate.gates.common.moved import MOST_SHOWN, moved
from rankgate.gates.common.suite_changes import changes_since_base
from rankgate.gates.quality.gate import measure
from rankgate.record.attention import NewScorer, NewSubject
from rankgate.record.details import LatencyNotMeasured, LatencyResult
from rankgate.record.fact import Fact
from rankgate.record.finding import Finding, Moved
from rankgate.record.notes import SameAsBase
from rankgate.stats.comparison import Comparison
from rankgate.store.measurement import BaselineCheck, Reference
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite


@dataclass(frozen=True)
class Changed:
    """One subject's rankings, beside the base's."""

    subject: Subject
    comparison: Comparison
    worse: list[str]
    better: list[str]
    moved: list[Moved]


@dataclass
class Diff:
    base: str
    facts: list[Fact]
    changes: list[Changed] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """Those that do not hold. No reason excuses a loss here."""


def diff(suite: Suite, *, timed: bool) -> Diff:
    base = suite.require_base()
    result = Diff(base.ref, changes_since_base(suite))
    found = []
    for subject in suite.subjects:
        if earlier := suite.at_base(subject.key()):
            changed, finding = _quality(suite, subject, earlier, base.ref)
            result.changes.append(changed)
            found.append(finding)
        else:
            result.facts.append(NewSubject(subject=str(subject), base=base.ref))
    for test in drift.GATE.tests(suite):
        found.append(drift.judge(suite, test.value, strict=True))
    for name in suite.settings.scorers:
        if timed and suite.runs.live(name):
            found.append(latency.judge(suite, name))
        else:
            result.facts.append(LatencyNotMeasured(scorer=name))
    result.facts += [
        fact for fact in suite.log.facts if isinstance(fact, LatencyResult | SameAsBase | NewScorer)
    ]
    result.findings = [finding for finding in found if not finding.holds]
    return result


def _quality(suite: Suite, subject: Subject, earlier: Subject, ref: str) -> tuple[Changed, Finding]:
    today = measure(suite, subject)
    baseline = baselines.base_results(suite, today, strict=True)(earlier.key())
    assert baseline
    if snapshot := suite.history.at(ref):
        baseline = suite.store.without_departed(snapshot, baseline)
    result = suite.store.hold(today, Reference(today.align(baseline), ref, live=True))

    compared = result.held
    primary = suite.plan.metrics[0]
    worse = compared.settled.worse(primary)
    worst = moved(compared.real, primary, worse[:MOST_SHOWN], today.output, show_text=suite.show_text)
    changed = Changed(subject, compared.real, worse, compared.settled.better(primary), worst)
    return changed, findings.finding(subject, today.output, BaselineCheck([result], None))
