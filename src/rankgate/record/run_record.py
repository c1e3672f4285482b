"""What a run of the gates leaves behind: each gate's result, and the facts that were logged."""

from __future__ import annotations

from typing import TypeVar

from rankgate.data.slices import without_value

# Importing these makes their kinds known, so that any record can be read back.
from rankgate.record import advice, attention, clues, details, faults, notes, results, updates  # noqa: F401
from rankgate.record.fact import AnyFact, Fact
from rankgate.record.finding import Finding
from rankgate.stats.figures import Loss
from rankgate.store.baseline_file import AcceptedLoss
from rankgate.store.update import Edit
from rankgate.stored import Record

F = TypeVar("F", bound=Fact)


class GateResult(Record):
    """One test in a gate file."""

    name: str
    passed: bool
    finding: Finding | None = None
    error: str = ""
    """Why it could not judge."""
    topic: str = ""
    stops_update: bool = False


class Log(Record):
    """What gates leave behind. It rides on test reports, from whichever process ran them."""

    facts: list[AnyFact] = []
    edits: list[Edit] = []
    excuses: list[AcceptedLoss] = []

    def note(self, *facts: Fact) -> None:
        self.facts.extend(facts)

    def extend(self, other: Log) -> None:
        self.facts.extend(other.facts)
        self.edits.extend(other.edits)
        self.excuses.extend(other.excuses)

    def drain(self) -> Log:
        """Return all that has been logged, and start afresh."""
        taken = Log()
        taken.extend(self)
        self.facts.clear()
        self.edits.clear()
        self.excuses.clear()
        return taken


class RunRecord(Record):
    gates: list[GateResult] = []
    facts: list[AnyFact] = []
    with_text: bool = False
    interrupted: bool = False
    time: str = ""

    @property
    def failures(self) -> list[GateResult]:
        return [gate for gate in self.gates if not gate.passed]

    def of_kind(self, kind: type[F]) -> list[F]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def without_text(self) -> RunRecord:
        """Return the record as it may be shown where text is private, though it was not where the gates ran."""
        if not self.with_text:
            return self
        return RunRecord(
            gates=[_without_text(gate) for gate in self.gates],
            facts=[fact for fact in self.facts if not fact.may_quote_data],
            interrupted=self.interrupted,
            time=self.time,
        )


def _without_text(gate: GateResult) -> GateResult:
    finding = gate.finding
    if not finding or any(fault.may_quote_data for fault in finding.faults):
        withheld = "" if gate.passed else "(withheld, as it may quote your data)"
        return gate.model_copy(update={"finding": None, "error": withheld})
    moved = [query.model_copy(update={"text": "", "passages": []}) for query in finding.moved]
    losses = [_without_slice_value(loss) for loss in finding.losses]
    finding = finding.model_copy(update={"moved": moved, "losses": losses})
    return gate.model_copy(update={"finding": finding})


def _without_slice_value(loss: Loss) -> Loss:
    if loss.kind != "slice":
        return loss
    return loss.model_copy(update={"names": [without_value(label) for label in loss.names]})
