"""What the gates measured, whether or not they passed."""

from __future__ import annotations

from rankgate.record.fact import Fact, Section
from rankgate.record.finding import Moved
from rankgate.stats.leaderboard import LeaderboardEntry
from rankgate.stats.readings import Reading
from rankgate.stats.verdict import Verdict


class Result(Fact):
    """The base of this module's kinds."""


class QualityResult(Result):
    """A row of the table of quality, on the primary metric. None stands where a figure does not apply."""

    scorer: str
    source: str
    metric: str
    now: float
    change: float | None
    against: str
    """The base that `change` is against. Empty for the suite's own baseline."""
    floor: float | None
    ceiling: float | None
    answerable: float | None


class LeaderboardResult(Result):
    subject: str
    source: str
    entry: LeaderboardEntry


class OutputSaved(Result):
    """A subject's rankings are too large to ride in the record, and are in the cache under this name."""

    subject: str
    name: str


class ProbeResult(Result):
    section = Section.PROBES
    subject: str
    reading: Reading
    samples: dict[str, dict[str, float]]
    """Those of the reading, which leaves them out of its own JSON."""


class ExpectationResult(Result):
    section = Section.VERDICTS
    scorer: str
    over: str
    by: float
    metric: str
    holds: bool
    delta: float
    verdict: Verdict | None
    judges: list[str]


class WorstQuery(Result):
    section = Section.WORST
    may_quote_data = True
    subject: str
    moved: Moved


class LeftOut(Result):
    section = Section.LEFT_OUT
    gates: int
    by: str
    """The option of pytest that deselected them."""
