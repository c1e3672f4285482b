"""What `eval`, `compare`, `diff`, `matrix` and `sweep` print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rankgate.gates.quality.context import context_of
from rankgate.metrics.measures import Metric
from rankgate.record import scorecard_facts
from rankgate.record.details import LatencyNotMeasured, LatencyResult
from rankgate.record.fact import Fact, Section
from rankgate.record.notes import CostPer1000, SameAsBase
from rankgate.reports.prose.drift import drift_line
from rankgate.reports.prose.facts import sentence
from rankgate.reports.prose.losses import in_short
from rankgate.reports.prose.moves import moved_queries
from rankgate.reports.prose.text import duration, table, wrap
from rankgate.reports.prose.verdicts import inference_text, probe_gaps_text, scorecards_table
from rankgate.stats.scorecards import Scorecard
from rankgate.stats.tradeoff import Point, cheapest
from rankgate.stats.verdict import Inference
from rankgate.words import queries, some

if TYPE_CHECKING:
    from rankgate.commands.diff import Diff
    from rankgate.commands.evaluate import Evaluated


def caveats(scorecard: Scorecard) -> list[str]:
    return [sentence(fact) for fact in scorecard_facts.caveats(scorecard)]


def eval_text(result: Evaluated, metric: Metric) -> Iterator[str]:
    if result.systems:
        yield from _labelled_results(result, metric)
    elif not result.drift:
        yield "With no labels, only drift can be measured, which takes two systems."
    lines = [f"{now} against {before}: {drift_line(drift)}." for before, now, drift in result.drift]
    yield wrap("\n".join(lines))


def _labelled_results(result: Evaluated, metric: Metric) -> Iterator[str]:
    cards = [measured.scorecard for measured in result.systems]
    # A pipeline finds its own passages, so a first stage's candidates are no bound on it.
    only_pipelines = all(measured.output.made_by == "pipeline" for measured in result.systems)
    if result.floor and result.ceiling and not only_pipelines:
        yield scorecards_table([result.floor, *cards, result.ceiling], result.answerable)
    else:
        yield scorecards_table(cards)

    lines = [sentence(fact) for fact in _eval_facts(result, metric)]
    for card in cards:
        lines += caveats(card)
    yield wrap("\n".join(lines))
    for measured in result.systems:
        readings = [
            f"{measured.system.name}, {probe}: {reading}." for probe, reading in measured.readings.items()
        ]
        yield wrap("\n".join(readings))
    for inference in result.inferences:
        yield inference_text(inference)
    yield probe_gaps_text(result.readings)


def _eval_facts(result: Evaluated, metric: Metric) -> Iterator[Fact]:
    """Yield every system's lift, then the context that each returns, then their costs."""
    for measured in result.systems:
        if result.floor and measured.output.has_lift:
            yield scorecard_facts.lift(measured.scorecard, result.floor, metric)
    for measured in result.systems:
        if measured.output.cuts:
            yield context_of(measured.system.name, measured.output)
    for measured in result.systems:
        if measured.output.cost_per_1000 or measured.system.may_charge:
            yield CostPer1000(name=measured.system.name, dollars=measured.output.cost_per_1000)


def compare_text(cards: Sequence[Scorecard], inferences: Sequence[Inference]) -> Iterator[str]:
    yield f"{queries(len(cards[0].evaluation.queries))} with labels\n{scorecards_table(cards)}"
    lines = []
    for card in cards:
        lines += caveats(card)
    yield wrap("\n".join(lines))
    for inference in inferences:
        yield inference_text(inference)


def diff_text(diff: Diff) -> Iterator[str]:
    callouts = [wrap(sentence(fact), "  ") for fact in diff.facts if fact.section is Section.ATTENTION]
    if callouts:
        yield "\n".join([f"{Section.ATTENTION}:", *callouts])
    for change in diff.changes:
        rows = []
        for metric in change.comparison.now.values:
            mean = change.comparison.mean(metric)
            rows.append([str(metric), f"{mean.before:.4f}", f"{mean.now:.4f}", f"{mean.delta:+.4f}"])
        better = f"{len(change.better)} better"
        if change.better:
            better += f": {some(change.better)}"
        lines = [
            table([str(change.subject), "base", "now", "change"], rows),
            f"{queries(len(change.worse))} worse, {better}.",
            *moved_queries(change.moved, change.worse),
        ]
        yield "\n".join(lines)
    for fact in diff.facts:
        if isinstance(fact, LatencyResult) and fact.ratio:
            yield wrap(f"{fact.scorer} takes {fact.ratio} its time at {diff.base}.")
        elif isinstance(fact, LatencyNotMeasured | SameAsBase):
            yield sentence(fact)
    yield wrap(_diff_outcome(diff))


def _diff_outcome(diff: Diff) -> str:
    failures = []
    for finding in diff.findings:
        if finding.losses:
            failures.append(f"{finding.subject} is worse: {in_short(finding.losses)}.")
    for finding in diff.findings:
        failures += [sentence(fault) for fault in finding.faults]
    if failures:
        return f"FAILED: {' '.join(failures)}"
    return f"Within the limits against {diff.base}."


def matrix_text(rows: Sequence[dict[str, Any]], metric: Metric) -> Iterator[str]:
    for group in dict.fromkeys(row["group"] for row in rows):
        members = [row for row in rows if row["group"] == group]
        datasets: list[str] = []
        for row in members:
            datasets += [name for name in row["datasets"] if name not in datasets]
        header = ["first stage", "scorer", *datasets, "mean", "lift (95%)"]
        cells = [_matrix_cells(row, datasets) for row in members]
        title = f"{metric}, group {group} (apart from the headline)" if group else str(metric)
        yield f"{title}\n{table(header, cells, 2)}"


def _matrix_cells(row: dict[str, Any], datasets: Sequence[str]) -> list[str]:
    scorer = "no reranker" if row["scorer"] == "first-stage" else row["scorer"]
    means = [row["datasets"].get(name) for name in datasets] + [row["mean"]]
    figures = ["-" if mean is None else f"{mean:.4f}" for mean in means]
    lift = ""
    if row["lift"]:
        delta, low, high = row["lift"]
        lift = f"{delta:+.3f} ({low:+.3f} to {high:+.3f})"
    return [row["first_stage"], scorer, *figures, lift]


def sweep_text(points: Sequence[Point], metric: Metric, margin: float) -> Iterator[str]:
    rows = [
        [
            ("* " if point.unbeaten else "  ") + point.label,
            f"{point.quality:.4f}",
            "not measured" if point.ms is None else duration(point.ms),
            "unknown" if point.cost_per_1000 is None else f"{point.cost_per_1000:.4f}",
        ]
        for point in points
    ]
    yield (
        table(["settings", str(metric), "a query", "$ per 1,000"], rows)
        + "\n* Nothing else is as good, as fast and as cheap."
    )
    shown = cheapest([point for point in points if point.no_worse])
    yield wrap(f"The cheapest that is no worse than the best, by a margin of {margin:g}: {shown.label}.")
    top = max(point.quality for point in points)
    close = cheapest([point for point in points if point.quality >= top - margin])
    if close is not shown:
        yield wrap(
            f"Cheaper, and within the margin on these queries, but they are too few to show it: {close.label}."
        )
