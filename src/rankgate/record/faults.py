"""Facts that fail a gate, other than a loss against a baseline."""

from __future__ import annotations

from rankgate.record.attention import Staleness
from rankgate.record.fact import Fact
from rankgate.record.invariants import CheckOutcome
from rankgate.stats.drift import Drift
from rankgate.stats.latency import Ratio
from rankgate.stats.verdict import Verdict


class GateFault(Fact):
    """The base of this module's kinds."""


class Drifted(GateFault):
    subject: str
    base: str
    drift: Drift
    """Less what the documents excuse."""
    limit: float
    cause: str


class QueriesAdded(GateFault):
    """Queries that have no baseline yet."""

    subject: str
    queries: list[str]


class TooLittleLift(GateFault):
    subject: str
    metric: str
    lift: float
    limit: float


class NothingAnswerable(GateFault):
    subject: str


class WinsOnOwnLabels(GateFault):
    scorer: str
    over: str


class ExpectedMeans(GateFault):
    """The two means behind an expectation that failed."""

    scorer: str
    over: str
    by: float
    ours: float
    theirs: float


class DefaultFlipped(GateFault):
    profile: str
    before: str
    now: str
    changes: list[str]


class NoDecision(GateFault):
    """None is about exactly this change of the default."""


class StaleDecision(GateFault):
    why: Staleness


class DecidedAgainst(GateFault):
    verdict: Verdict


class NoGateFile(GateFault):
    pattern: str
    """Of the baselines that no gate file reads."""


class OverBudget(GateFault):
    scorer: str
    p95_ms: float
    limit: float


class Slower(GateFault):
    scorer: str
    base: str
    ratio: Ratio
    limit: float


class TooNoisy(Slower):
    """The ratio's interval still spans the limit after the last round."""


class SlowerThanSaved(GateFault):
    """By a comparison of pytest-benchmark's."""

    scorer: str
    why: str


class InvariantFailed(GateFault):
    may_quote_data = True
    scorer: str
    check: str
    outcome: CheckOutcome
