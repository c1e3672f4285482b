"""What the top of the report says: one line for each failure, and the queries that lost most."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from rankgate.commands.report_data import ReportData, SubjectResults
from rankgate.gates.common.moved import moved
from rankgate.metrics.measures import Metric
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
    """Return one line for each failure.

    The first line of every cause comes before the second of any, so that no scorer is pushed off the screen.
    """
    if not evidence.record:
        return []
    root = Path(evidence.root)
    # With one dataset, a line need not name it.
    dataset_suffix = f" on {evidence.datasets[0].name}" if len(evidence.datasets) == 1 else ""
    by_cause = []
    for gates, _ in failures.causes(evidence.record.failures, root):
        lines: list[str] = []
        for gate in gates:
            if gate.finding or gate is gates[0]:
                lines += _gate_lines(gate, root, dataset_suffix)
        by_cause.append(_distinct(lines))
    interleaved: list[str | None] = []
    for one_of_each in zip_longest(*by_cause):
        interleaved += one_of_each
    return _distinct(interleaved)


def _distinct(lines: Iterable[str | None]) -> list[str]:
    """Return the lines in order, without empty ones or repeats."""
    return list(dict.fromkeys(line for line in lines if line))


def _gate_lines(gate: GateResult, root: Path, dataset_suffix: str) -> Iterator[str]:
    finding = gate.finding
    if not finding or finding.holds:
        line = failures.headline(gate, root)
        names_who = "scorer '" in line or "pipeline '" in line
        yield line if names_who else f"{gate.name.rpartition('::')[2]}: {line}"
        return
    who = finding.subject.removesuffix(dataset_suffix)
    slices = []
    for loss in finding.losses:
        if loss.kind == "slice":
            slices.append(loss)
        else:
            yield _loss_line(who, loss)
    if slices:
        others = len({loss.names[0] for loss in slices}) - 1
        worst = min(slices, key=lambda loss: loss.now - loss.before)
        yield _loss_line(who, worst) + (f" (and {count(others, 'more slice')})" if others else "")
    faults = [fault for fault in finding.faults if not isinstance(fault, ExpectedMeans)]
    yield " ".join(sentence(fault, root) for fault in faults if not failures.is_blocked(fault))


def _loss_line(who: str, loss: Loss) -> str:
    if loss.kind == "query":
        return f"{who}: {loss.measure} fell by {loss.limit:g} or more on {some(loss.names, 3)}"
    if not losses.figures(loss):
        return losses.headline(loss, who)
    names = some(loss.names)
    places = {"slice": f" in {names}", "pin": f" of the pin {names}", "lift": " against the first stage"}
    where = places.get(loss.kind, "")
    shape = ",.0f" if loss.kind == "context" else ".4f"
    figures = f"{loss.before:{shape}} -> {loss.now:{shape}}, limit {loss.limit:{shape}}"
    return f"{who}: {loss.measure}{where} {figures}"


def worst_queries(evidence: ReportData) -> list[Worst]:
    """Return the queries that lost most across scorers and datasets, on the metric that failed."""
    found = []
    for dataset in evidence.datasets:
        for row in dataset.rows:
            if not (row.baseline and row.now):
                continue
            metric = _failed_metric(row, evidence.metrics)
            compared = Comparison(row.baseline.evaluation, row.now.evaluation)
            names = compared.worse(metric)[:_WORST]
            for query in moved(compared, metric, names, row.now.output, show_text=evidence.show_text):
                link = {
                    "dataset": dataset.name,
                    "query": query.query,
                    "left": row.baseline.label,
                    "right": row.scorer,
                }
                found.append(Worst(link, f"{row.scorer} on {dataset.name}", query))
    found.sort(key=lambda worst: worst.moved.now - worst.moved.before)
    return found[:_WORST]


def _failed_metric(row: SubjectResults, metrics: list[Metric]) -> Metric:
    """Return the first metric on which a gate failed, or else the primary one."""
    for metric in metrics:
        if str(metric) in row.failed:
            return metric
    return metrics[0]
