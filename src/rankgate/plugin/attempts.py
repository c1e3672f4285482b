"""Whether a test in a gate file passes. That is decided here, by what its gates found, and not by its assertions."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field

import pytest

from rankgate.errors import WITHHELD, RankgateError
from rankgate.files import digest
from rankgate.gates.common.gate import GateTest
from rankgate.gates.registry import GATES
from rankgate.record.finding import Finding
from rankgate.record.run_record import GateResult
from rankgate.reports.prose.failures import explanation
from rankgate.suite.suite import Suite
from rankgate.words import printable

_ATTEMPTS = pytest.StashKey["Attempts"]()


@dataclass
class Attempts:
    """What came of one test's calls to its gates."""

    judged: set[str] = field(default_factory=set)
    """The fixtures that reached a finding."""
    failed: list[Finding] = field(default_factory=list)
    crash: BaseException | None = None
    """What a gate raised, even if the test then caught it."""

    @classmethod
    def of(cls, test: pytest.Item) -> Attempts:
        return test.stash.setdefault(_ATTEMPTS, cls())

    def add(self, fixture: str, finding: Finding) -> None:
        if not finding.holds:
            self.failed.append(finding)
        self.judged.add(fixture)


def gates_taken(test: pytest.Item) -> set[str]:
    """Return the gates' fixtures that a test takes."""
    return {gate.fixture for gate in GATES}.intersection(getattr(test, "fixturenames", ()))


def settle(
    test: pytest.Item, report: pytest.TestReport, error: BaseException | None, suite: Suite
) -> GateResult:
    """Correct pytest's report where it is too kind, and return the test's entry in the run's record.

    `error` is what the test raised in this phase.
    """
    attempts = Attempts.of(test) if report.when == "call" else Attempts(judged=gates_taken(test))
    is_gate = bool(gates_taken(test) or attempts.judged or attempts.crash)

    # An assertion that fails for a finding's sake is that finding. Any other exception is a crash.
    crash = attempts.crash or error
    if attempts.failed and crash is not attempts.crash and isinstance(crash, AssertionError):
        crash = None
    if not is_gate and isinstance(crash, AssertionError) and hasattr(report, "wasxfail"):
        return GateResult(name=report.nodeid, passed=True)

    if crash:
        _fail(report, _explain(crash, report, suite))
        return GateResult(
            name=report.nodeid,
            passed=False,
            error=report.longreprtext,
            topic=_topic(crash),
            stops_update=is_gate,
        )

    if unjudged := sorted(gates_taken(test) - attempts.judged):
        _fail(
            report,
            f"This test takes {unjudged[0]}, and reached no finding.\n"
            "Assert on one, like `rankgate_quality.queries().holds` or `rankgate_drift.holds`.",
        )
        return GateResult(name=report.nodeid, passed=False, error=report.longreprtext, stops_update=True)

    refused = any(finding.refused for finding in attempts.failed)
    is_expected = _is_known_failure(test) and hasattr(report, "wasxfail") and not refused
    if attempts.failed and not is_expected:
        finding = attempts.failed[0]
        _fail(report, explanation(finding, suite.root))
        return GateResult(
            name=report.nodeid, passed=False, finding=finding, topic=finding.topic, stops_update=refused
        )

    # All that can still have failed is a known failure that passed.
    if report.failed:
        return GateResult(name=report.nodeid, passed=False, error=report.longreprtext)
    return GateResult(name=report.nodeid, passed=True)


def _fail(report: pytest.TestReport, text: str | None) -> None:
    """With no `text`, pytest's own traceback stays."""
    report.outcome = "failed"
    report.__dict__.pop("wasxfail", None)
    if text is not None:
        report.longrepr = text


def _is_known_failure(test: pytest.Item) -> bool:
    """Only a pin can expect to fail. An xfail mark in a gate file excuses nothing."""
    callspec = getattr(test, "callspec", None)
    cases = callspec.params.values() if callspec else ()
    return any(isinstance(case, GateTest) and case.known_failure for case in cases)


def _explain(crash: BaseException, report: pytest.TestReport, suite: Suite) -> str | None:
    """Return the text of a crash, or None where pytest's own says it best."""
    if isinstance(crash, pytest.skip.Exception | pytest.xfail.Exception):
        return f"A gate may not be skipped ({crash}). Only -m or -k leaves one out."
    if isinstance(crash, RankgateError):
        return printable(crash.message(show_text=suite.show_text))
    if not suite.show_text:
        return _with_places(crash, WITHHELD)  # A message, an argument or a line's values may quote the data.
    if report.failed:
        return None
    return _with_places(crash, printable(str(crash)))


def _topic(crash: BaseException) -> str:
    """A scorer that crashes does so in many gates, each on a query of its own."""
    if not isinstance(crash, RankgateError):
        return ""
    without_query = crash.cause.partition(" on query ")[0]
    return digest([without_query.rpartition("scorer '")[2], crash.remedy])


def _with_places(crash: BaseException, message: str) -> str:
    """Return the crash's type and the message, with the last lines that it passed through."""
    places = [
        f"  {frame.filename}:{frame.lineno} in {frame.name}"
        for frame in traceback.extract_tb(crash.__traceback__)
        if "_pytest" not in frame.filename and "pluggy" not in frame.filename
    ]
    return "\n".join([f"{type(crash).__name__} {message}", *places[-8:]])
