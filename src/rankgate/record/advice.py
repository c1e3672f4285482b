"""What to do about a failure. A `base` is one that the suggested command must name again."""

from __future__ import annotations

from rankgate.record.fact import Fact


class Advice(Fact):
    """The base of this module's kinds."""


class FixOrGiveReason(Advice):
    cause: str
    base: str


class RestoreOrGiveReason(Advice):
    """Git cannot tell whether there was a baseline."""


class RecordQueries(Advice):
    """Run an update, which needs no reason."""


class RecordDrift(Advice):
    """Run an update if the drift is intended."""


class FixLabels(Advice):
    """Make the labels match the passages."""


class UseOtherLabels(Advice):
    """Judge the expectation on labels that the scorer did not make."""


class ChangeLimit(Advice):
    marker: str
    base: str | None = None


class ChangePin(Advice):
    file: str


class ChangeExpectation(Advice):
    """Fix the scorer, or claim less."""


class RestoreLimits(Advice):
    base: str | None


class Decide(Advice):
    command: str


class RunCheck(Advice):
    scorer: str


class RestoreGateFile(Advice):
    """Bring back the file in gates/ that reads these baselines."""


class GuardAgain(Advice):
    """Gate the unused baselines again, or drop them with a reason."""

    base: str | None
