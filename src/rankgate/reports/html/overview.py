"""What the top of the report says: one line for each failure, and the queries that lost most."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from rankgate.commands.report_data import ReportData
from rankgate.gates.common.moved import moved
from rankgate.record.faults import ExpectedMeans
from rankgate.record.finding import Moved
from rankgate.record.run_record import GateResult
from rankgate.reports.prose import failures, losses
from rankgate.reports.prose.facts import sentence
from rankgate.stats.comparison import Comparison
from rankgate.stats.figures import Loss
from rankgate.words import count, some

_WORST = 5


class Worst(NamedTuple):
    link: dict[str, str]
    where: str
    moved: Moved


def failure_lines(evidence: ReportData) -> list[str]:
    """The first line of every cause comes before the second of any, so that no scorer is pushed off the screen."""
    root, only = (
        Path(evidence.root),
        f" on {evidence.datasets[0].name}" if len(evidence.datasets) == 1 else "",
    )
    causes = failures.causes(evidence.record.failures, root) if evidence.record else []
    lines = [
        dict.fromkeys(
            line
            for gate in gates
            if gate.finding or gate is gates[0]
            for line in filter(None, _lines(gate, root, only))
        )
        for gates, _ in causes
    ]
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*lines)))))


def _lines(gate: GateResult, root: Path, only: str) -> Iterator[str]:
    if not (finding := gate.finding) or finding.holds:
        line = failures.headline(gate, root)
        names_who = "scorer '" in line or "pipeline '" in line
        yield line if names_who else f"{gate.name.rpartition('::')[2]}: {line}"
        return
    who = finding.subject.removesuffix(only)
    slices = [loss for loss in finding.losses if loss.kind == "slice"]
    for loss in (loss for loss in finding.losses if loss.kind != "slice"):
        yield _loss(who, loss)
    if slices:
        others = len({loss.names[0] for loss in slices}) - 1
        worst = min(slices, key=lambda loss: loss.now - loss.before)
        yield _loss(who, worst) + (f" (and {count(others, 'more slice')})" if others else "")
    faults = [fault for fault in finding.faults if not isinstance(fault, ExpectedMeans)]
    yield " ".join(sentence(fault, root) for fault in faults if not failures.is_blocked(fault))


def _loss(who: str, loss: Loss) -> str:
    if loss.kind == "query":
        return f"{who}: {loss.measure} fell by {loss.limit:g} or more on {some(loss.names, 3)}"
    if not losses.figures(loss):
        return losses.headline(loss, who)
    where = {"slice": " in {}", "pin": " of the pin {}", "lift": " against the first stage"}.get(
        loss.kind, ""
    )
    shape = ",.0f" if loss.kind == "context" else ".4f"
    figures = f"{loss.before:{shape}} -> {loss.now:{shape}}, limit {loss.limit:{shape}}"
    return f"{who}: {loss.measure}{where.format(some(loss.names))} {figures}"


def worst_queries(evidence: ReportData) -> list[Worst]:
    """Across scorers and datasets, on the metric that failed."""
    found = []
    for dataset in evidence.datasets:
        for row in dataset.rows:
            if not (row.baseline and row.now):
                continue
            metric = next((each for each in evidence.metrics if str(each) in row.failed), evidence.metrics[0])
            compared = Comparison(row.baseline.evaluation, row.now.evaluation)
            names, view = compared.worse(metric)[:_WORST], {"left": row.baseline.label, "right": row.scorer}
            found += [
                Worst(
                    {"dataset": dataset.name, "query": each.query, **view},
                    f"{row.scorer} on {dataset.name}",
                    each,
                )
                for each in moved(compared, metric, names, row.now.output, show_text=evidence.show_text)
            ]
    return sorted(found, key=lambda each: each.moved.now - each.moved.before)[:_WORST]
