"""The one record of a run, as data. The terminal, Markdown, JUnit, the report and the export are views of it."""

from __future__ import annotations

from typing import Any

from rankgate.data.slices import without_value
from rankgate.stats.comparison import Move
from rankgate.stats.figures import Loss
from rankgate.store.baseline_file import AcceptedLoss
from rankgate.store.update import Edit
from rankgate.stored import Record


class Fact(Record):
    """Something that was seen. `reports/facts.py` has the words for each kind."""

    kind: str
    values: dict[str, Any]


def fact(kind: str, /, **values: Any) -> Fact:
    return Fact(kind=kind, values=values)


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
    faults: list[Fact] = []
    cause: str = "scorer"
    """Or `pipeline`, `first stage`, `documents` or `labels`."""
    topic: str = ""
    """Findings that share one have the same cause, which is then explained once."""
    against: str = ""
    """The commit that the losses are against, if not the suite's own baseline."""
    moved: list[Moved] = []
    worse: list[str] = []
    better: int = 0
    details: list[Fact] = []
    advice: Fact | None = None
    """By default, to fix the cause or record a reason."""
    refused: bool = False
    """Whether this stops an update."""
    figures: dict[str, float | str] = {}

    @property
    def holds(self) -> bool:
        return not (self.losses or self.faults)


class GateResult(Record):
    name: str
    passed: bool
    finding: Finding | None = None
    error: str = ""
    """Why it could not judge."""
    topic: str = ""
    stops_update: bool = False


class LogEntries(Record):
    """What gates leave behind. It rides on test reports, from whichever process ran them."""

    facts: list[Fact] = []
    edits: list[Edit] = []
    excuses: list[AcceptedLoss] = []

    def note(self, kind: str, /, **values: Any) -> None:
        self.facts.append(fact(kind, **values))

    def extend(self, other: LogEntries) -> None:
        self.facts.extend(other.facts)
        self.edits.extend(other.edits)
        self.excuses.extend(other.excuses)

    def drain(self) -> LogEntries:
        taken = LogEntries()
        taken.extend(self)
        for each in (self.facts, self.edits, self.excuses):
            each.clear()
        return taken


def _without_slice_value(loss: Loss) -> Loss:
    if loss.kind != "slice":
        return loss
    return loss.model_copy(update={"names": [without_value(label) for label in loss.names]})


class RunRecord(Record):
    gates: list[GateResult] = []
    facts: list[Fact] = []
    with_text: bool = False
    interrupted: bool = False
    time: str = ""

    @property
    def failures(self) -> list[GateResult]:
        return [gate for gate in self.gates if not gate.passed]

    def without_text(self) -> RunRecord:
        """For showing where text is private, though it was not where the gates ran."""
        if not self.with_text:
            return self

        def hide(gate: GateResult) -> GateResult:
            if (found := gate.finding) and not any(each.kind == "invariant" for each in found.faults):
                moved = [each.model_copy(update={"text": "", "passages": []}) for each in found.moved]
                losses = [_without_slice_value(loss) for loss in found.losses]
                hidden = found.model_copy(update={"moved": moved, "losses": losses})
                return gate.model_copy(update={"finding": hidden})
            withheld = "" if gate.passed else "(withheld, as it may quote your data)"
            return gate.model_copy(update={"finding": None, "error": withheld})

        facts = [each for each in self.facts if each.kind not in ("worst", "coverage")]
        return self.model_copy(
            update={"gates": [hide(gate) for gate in self.gates], "facts": facts, "with_text": False}
        )

    def values(self, kind: str, **matching: Any) -> list[dict[str, Any]]:
        """Of the facts of one kind."""
        return [f.values for f in self.facts if f.kind == kind and matching.items() <= f.values.items()]
