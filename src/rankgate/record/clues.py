"""Facts that help to explain a failure."""

from __future__ import annotations

from rankgate.record.fact import Fact
from rankgate.stats.verdict import Inference


class Clue(Fact):
    """The base of this module's kinds."""


class SettingsDiffer(Clue):
    changes: list[str]


class StageDiffers(Clue):
    changes: list[str]


class PackagesDiffer(Clue):
    changes: list[str]


class WeightsDiffer(Clue):
    before: str
    now: str


class NoLongerCut(Clue):
    """The baseline's release cut long passages by default, and today's does not."""


class StaleIndex(Clue):
    """The system still returns quotes that the documents have lost."""

    queries: list[str]


class OrTheScorer(Clue):
    """The documents are blamed, but a change of the scorer cannot be ruled out."""


class DocumentsDoNotExplain(Clue):
    """The documents changed too, but do not excuse the drift."""


class FallsAddUp(Clue):
    """Part of the loss is from earlier updates."""


class GitCannotTell(Clue):
    why: str


class PinnedBecause(Clue):
    note: str


class VerdictEvidence(Clue):
    inference: Inference
