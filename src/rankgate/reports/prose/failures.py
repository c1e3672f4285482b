"""Why gates failed: each on its own, and each cause once."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rankgate.record.advice import FixOrGiveReason
from rankgate.record.fact import Fact
from rankgate.record.faults import InvariantFailed
from rankgate.record.finding import Finding
from rankgate.record.run_record import GateResult
from rankgate.reports.prose import invariants, losses
from rankgate.reports.prose.facts import sentence
from rankgate.reports.prose.moves import moved_queries
from rankgate.reports.prose.text import table, wrap
from rankgate.stats.figures import Loss
from rankgate.words import count, printable

_MOST_TELLING = ["answers", "mean", "query", "slice"]
"""The kinds of loss that best explain a cause, the best first."""


class Cause(NamedTuple):
    gates: list[GateResult]
    """The first is the one that is explained in full."""
    text: str


def explanation(finding: Finding, root: Path, others: Sequence[str] = ()) -> str:
    """Return a failure in full. `others` are the headlines of more gates that failed for the same cause."""
    if finding.holds:
        return ""
    lines = _loss_lines(finding)
    for fault in finding.faults:
        lines.append(wrap(sentence(fault, root)))
        if isinstance(fault, InvariantFailed):
            lines += invariants.explanation(fault.outcome)
    lines += _moved_lines(finding)
    if others:
        lines.append("For the same cause:")
        lines += [wrap(line, "  ") for line in others]
    lines += [wrap(sentence(clue, root)) for clue in finding.details]
    if finding.cause not in ("scorer", "pipeline") and any(loss.measure for loss in finding.losses):
        lines.append(f"The cause is in the {finding.cause}.")
    if finding.refused and finding.losses and finding.losses[0].kind != "unknown":
        accepted = losses.in_short(finding.losses)
        lines.append(wrap(f"Not updated: that would accept {accepted}. It needs --rankgate-reason."))

    advice, _, command = sentence(finding.advice or _usual_advice(finding), root).partition("\n")
    lines.append(wrap(advice))
    if command:  # Never wrapped, so that it can be pasted.
        lines.append(command)
    return printable("\n".join(lines))


def headline(gate: GateResult, root: Path) -> str:
    """Return a failure in one line, with its figures."""
    finding = gate.finding
    if not finding or finding.holds:
        return gate.error.partition("\n")[0]
    if not finding.losses:
        return sentence(finding.faults[0], root)
    first = finding.losses[0]
    if first.kind == "slice":
        slices = {loss.names[0] for loss in finding.losses}
        return f"{count(len(slices), 'slice')} fell for {finding.subject}"
    line = losses.headline(first, finding.subject)
    if losses.figures(first):
        line += f": {first.before:.4f} -> {first.now:.4f}, limit {first.limit:.4f}"
    return line


def causes(failures: Sequence[GateResult], root: Path) -> list[Cause]:
    """Return the failures grouped by cause, in an order that does not depend on which test finished first."""
    groups: dict[str, list[GateResult]] = {}
    for gate in sorted(failures, key=_importance):
        groups.setdefault(gate.topic or gate.name, []).append(gate)
    return [Cause(gates, _explain_together(gates, root)) for gates in groups.values()]


def is_blocked(fault: Fact) -> bool:
    """Whether it is an invariant that could not be judged, because another one failed."""
    return isinstance(fault, InvariantFailed) and bool(fault.outcome.blocked_by)


def _explain_together(gates: Sequence[GateResult], root: Path) -> str:
    first, *rest = gates
    if not first.finding or first.finding.holds:
        more = f"\n{count(len(rest), 'more gate')} failed for the same cause." if rest else ""
        return first.error + more

    findings = [gate.finding for gate in rest if gate.finding]
    blocked = sum(is_blocked(finding.faults[0]) for finding in findings if finding.faults)
    if blocked:
        return explanation(first.finding, root, [f"{count(blocked, 'more check')} cannot be judged."])

    lines = [headline(gate, root) for gate in rest if gate.finding]
    for finding in findings:
        if finding.losses:  # Then its headline is a loss, and says nothing of its faults.
            lines += [sentence(fault, root) for fault in finding.faults]
    others = [printable(line) for line in dict.fromkeys(lines) if line != headline(first, root)]
    return explanation(first.finding, root, others)


def _importance(gate: GateResult) -> tuple[object, ...]:
    """What explains most comes first: a crash, then a mean on the primary metric, and last a blocked check."""
    finding = gate.finding
    if not finding or finding.holds:
        return 0, gate.name
    if not finding.losses:
        return 2, is_blocked(finding.faults[0]), gate.name
    loss = finding.losses[0]
    kind = _MOST_TELLING.index(loss.kind) if loss.kind in _MOST_TELLING else len(_MOST_TELLING)
    # A finding's figures start with the primary metric.
    is_primary = next(iter(finding.figures), "") == loss.measure.lower()
    return 1, not finding.moved, kind, not is_primary, loss.now - loss.before, "lift" in gate.name, gate.name


def _usual_advice(finding: Finding) -> FixOrGiveReason:
    # An update is held to these commits without being told, so the command need not name them.
    is_implied = finding.refused and finding.against in ("HEAD", "MERGE_HEAD")
    return FixOrGiveReason(cause=finding.cause, base="" if is_implied else finding.against)


def _loss_lines(finding: Finding) -> list[str]:
    against = f", against {finding.against}" if finding.against else ""
    lines = []
    by_slice: dict[str, Loss] = {}
    for loss in finding.losses:
        if loss.kind == "slice":
            by_slice.setdefault(loss.names[0], loss)
            continue
        lines.append(wrap(losses.headline(loss, finding.subject) + against))
        if figures := losses.figures(loss):
            lines.append(f"  {figures}")
    if by_slice:
        rows = [
            [name, loss.measure, f"{loss.before:.4f}", f"{loss.now:.4f}", f"{loss.limit:.4f}"]
            for name, loss in sorted(by_slice.items())
        ]
        lines.append(wrap(f"{count(len(rows), 'slice')} fell for {finding.subject}{against}"))
        lines.append(table(["slice", "metric", "baseline", "now", "limit"], rows, 2))
    return lines


def _moved_lines(finding: Finding) -> list[str]:
    if not finding.moved:
        return []
    # With no labels, nobody knows which queries got better.
    tally = (
        f" ({len(finding.worse) or 1} worse, {finding.better} better)" if finding.moved[0].labelled else ""
    )
    return [f"Queries that moved most{tally}:", *moved_queries(finding.moved, finding.worse)]
