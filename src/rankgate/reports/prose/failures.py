"""Why gates failed: each on its own, and each cause once."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rankgate.gates.invariants.outcome import CheckOutcome, Fault
from rankgate.reports.prose import invariants, losses
from rankgate.reports.prose.facts import sentence
from rankgate.reports.prose.moves import moved_queries
from rankgate.reports.prose.text import table, wrap
from rankgate.suite.record import Fact, Finding, GateResult, fact
from rankgate.words import count, printable


class Cause(NamedTuple):
    gates: list[GateResult]
    """The first is the one that is explained in full."""
    text: str


def explanation(finding: Finding, root: Path, others: Sequence[str] = ()) -> str:
    """`others` are the headlines of more gates that failed for the same cause."""
    if finding.holds:
        return ""
    lines = _what(finding, root)
    if finding.moved:
        tally = f" ({len(finding.worse) or 1} worse, {finding.better} better)"
        lines += [f"Queries that moved most{tally if finding.moved[0].labelled else ''}:"]
        lines += moved_queries(finding.moved, finding.worse)
    lines += ["For the same cause:", *(wrap(line, "  ") for line in others)] if others else []
    lines += [wrap(sentence(each, root)) for each in finding.details]
    if finding.cause not in ("scorer", "pipeline") and any(loss.measure for loss in finding.losses):
        lines.append(f"The cause is in the {finding.cause}.")
    if finding.refused and finding.losses and finding.losses[0].kind != "unknown":
        lines.append(
            wrap(
                f"Not updated: that would accept {losses.in_short(finding.losses)}. It needs --rankgate-reason."
            )
        )
    base = finding.against if finding.against not in ("HEAD", "MERGE_HEAD") or not finding.refused else ""
    advice, _, command = sentence(
        finding.advice or fact("fix or give a reason", cause=finding.cause, base=base), root
    ).partition("\n")
    return printable("\n".join([*lines, wrap(advice), *filter(None, [command])]))


def headline(gate: GateResult, root: Path) -> str:
    """One line, with the figures."""
    if not (finding := gate.finding) or finding.holds:
        return gate.error.partition("\n")[0]
    if finding.faults and not finding.losses:
        return sentence(finding.faults[0], root)
    first = finding.losses[0]
    if first.kind == "slice":
        return f"{count(len({loss.names[0] for loss in finding.losses}), 'slice')} fell for {finding.subject}"
    figures = (
        f": {first.before:.4f} -> {first.now:.4f}, limit {first.limit:.4f}" if losses.figures(first) else ""
    )
    return losses.headline(first, finding.subject) + figures


def causes(failures: Sequence[GateResult], root: Path) -> list[Cause]:
    """In an order that does not depend on which test finished first."""
    groups: dict[str, list[GateResult]] = {}
    for gate in sorted(failures, key=_importance):
        groups.setdefault(gate.topic or gate.name, []).append(gate)
    found = []
    for first, *rest in groups.values():
        lines = dict.fromkeys(headline(gate, root) for gate in rest if gate.finding)
        lines |= dict.fromkeys(
            sentence(each, root)
            for gate in rest
            if gate.finding and gate.finding.losses
            for each in gate.finding.faults
        )
        others = [printable(line) for line in lines if line != headline(first, root)]
        if first.finding and not first.finding.holds:
            blocked = [
                gate
                for gate in rest
                if gate.finding and gate.finding.faults and gate.finding.faults[0].values.get("blocked_by")
            ]
            text = explanation(
                first.finding,
                root,
                [f"{count(len(blocked), 'more check')} cannot be judged."] if blocked else others,
            )
        else:
            text = first.error + (
                f"\n{count(len(rest), 'more gate')} failed for the same cause." if rest else ""
            )
        found.append(Cause([first, *rest], text))
    return found


def _importance(gate: GateResult) -> tuple[object, ...]:
    """What explains most comes first: a mean on the primary metric, and a broken check before those it blocks."""
    if not (finding := gate.finding) or finding.holds:
        return 0, gate.name
    if not finding.losses:
        return 3, bool(finding.faults[0].values.get("blocked_by")), gate.name
    kinds, first = ["answers", "mean", "query", "slice"], finding.losses[0]
    primary = next(iter(finding.figures), "") == first.measure.lower()
    rank = kinds.index(first.kind) if first.kind in kinds else len(kinds)
    return 1, not finding.moved, rank, not primary, first.now - first.before, "lift" in gate.name, gate.name


def _what(finding: Finding, root: Path) -> list[str]:
    lines, against = [], f", against {finding.against}" if finding.against else ""
    slices = [loss for loss in finding.losses if loss.kind == "slice"]
    for loss in finding.losses:
        if loss.kind != "slice":
            lines += [
                wrap(losses.headline(loss, finding.subject) + against),
                *filter(str.strip, [f"  {losses.figures(loss)}"]),
            ]
    if first := {loss.names[0]: loss for loss in reversed(slices)}:
        rows = [
            [name, each.measure, *(f"{x:.4f}" for x in (each.before, each.now, each.limit))]
            for name, each in sorted(first.items())
        ]
        lines += [wrap(f"{count(len(rows), 'slice')} fell for {finding.subject}{against}")]
        lines += [table(["slice", "metric", "baseline", "now", "limit"], rows, 2)]
    return lines + [line for each in finding.faults for line in _fault(each, root)]


def _fault(fault: Fact, root: Path) -> list[str]:
    lines = [wrap(sentence(fault, root))]
    if fault.kind == "invariant":
        found = fault.values["fault"]
        lines += invariants.explanation(
            CheckOutcome(found and Fault.from_plain(found), fault.values["blocked_by"])
        )
    return lines
