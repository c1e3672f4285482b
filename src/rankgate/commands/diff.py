"""`rankgate diff`: the working tree against what another commit gives when it is run."""

from __future__ import annotations

from dataclasses import dataclass, field

from rankgate.gates import baselined, drift, latency, quality
from rankgate.gates.suite_changes import review
from rankgate.stats.comparison import Comparison
from rankgate.store.measurement import BaselineCheck, Reference
from rankgate.suite.plan import Subject
from rankgate.suite.record import Fact, Finding, Moved, fact
from rankgate.suite.suite import Suite


@dataclass(frozen=True)
class Changed:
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
    base, primary = suite.require_base(), suite.plan.metrics[0]
    result = Diff(base.ref, review(suite))
    for subject in suite.subjects:
        if not (earlier := suite.at_base(subject.key())):
            result.facts.append(fact("new subject", subject=str(subject), base=base.ref))
            continue
        today = quality.measure(suite, subject)
        baseline = baselined.base_results(suite, today, strict=True)(earlier.key())
        assert baseline
        if snapshot := suite.history.at(base.ref):
            baseline = suite.store.without_departed(snapshot, baseline)
        held = suite.store.hold(today, Reference(today.align(baseline), base.ref, live=True))
        real, settled = held.held.real, held.held.settled
        worse = settled.worse(primary)
        moved = baselined.moved(real, primary, worse[:5], today.output, show_text=suite.show_text)
        result.changes.append(Changed(subject, real, worse, settled.better(primary), moved))
        result.findings.append(baselined.finding(suite, subject, BaselineCheck([held], None), lambda _: True))
    result.findings += [drift.judge(suite, case.value, strict=True) for case in drift.GATE.cases(suite)]
    for name in suite.settings.scorers:
        if timed and suite.runs.live(name):
            result.findings.append(latency.judge(suite, name))
        else:
            result.facts.append(fact("not measured", scorer=name))
    result.facts += [each for each in suite.log.facts if each.kind in ("latency", "not timed", "new scorer")]
    result.findings = [each for each in result.findings if not each.holds]
    return result
