"""What one gate found."""

from __future__ import annotations

from rankgate.record.fact import AnyFact
from rankgate.stats.comparison import Move
from rankgate.stats.figures import Loss
from rankgate.stored import Record


class Moved(Record):
    """What happened in one query. The texts are empty where they are private."""

    query: str
    metric: str
    before: float
    now: float
    moves: list[Move]
    """The relevant passage that fell, and the one that overtook it."""
    text: str = ""
    passages: list[str] = []
    answerable: bool = True
    in_run: bool = True
    labelled: bool = True
    """If not, `now` is the worst that any labels could make of the change."""


class Finding(Record):
    """What a gate found. It holds unless it has losses or faults."""

    subject: str = ""
    losses: list[Loss] = []
    faults: list[AnyFact] = []
    cause: str = "scorer"
    """Or `pipeline`, `first stage`, `documents` or `labels`."""
    topic: str = ""
    """Findings that share one have the same cause, which is then explained once."""
    against: str = ""
    """The commit that the losses are against, if not the suite's own baseline."""
    moved: list[Moved] = []
    worse: list[str] = []
    better: int = 0
    details: list[AnyFact] = []
    advice: AnyFact | None = None
    """By default, to fix the cause or record a reason."""
    refused: bool = False
    """Whether this stops an update."""
    figures: dict[str, float | str] = {}

    @property
    def holds(self) -> bool:
        return not (self.losses or self.faults)
