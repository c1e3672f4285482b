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
        yield from _under_labels(result, metric)
    elif not result.drift:
        yield "With no labels, only drift can be measured, which takes two systems."
    yield wrap(
        "\n".join(f"{now} against {before}: {drift_line(each)}." for before, now, each in result.drift)
    )


def _under_labels(result: Evaluated, metric: Metric) -> Iterator[str]:
    cards = [each.scorecard for each in result.systems]
    floor, ceiling = result.floor, result.ceiling
    yield (
        scorecards_table([floor, *cards, ceiling], result.answerable)
        if floor and ceiling
        else scorecards_table(cards)
    )
    facts: list[Fact] = []
    for measured in result.systems:
        if floor and measured.output.has_lift:
            facts.append(scorecard_facts.lift(measured.scorecard, floor, metric))
    for measured in result.systems:
        if measured.output.cuts:
            facts.append(context_of(measured.system.name, measured.output))
    for measured in result.systems:
        if measured.output.cost_per_1000 or measured.system.may_charge:
            facts.append(CostPer1000(name=measured.system.name, dollars=measured.output.cost_per_1000))
    yield wrap("\n".join([*map(sentence, facts), *(line for card in cards for line in caveats(card))]))
    for each in result.systems:
        yield wrap(
            "\n".join(f"{each.system.name}, {name}: {reading}." for name, reading in each.readings.items())
        )
    yield from map(inference_text, result.inferences)
    yield probe_gaps_text(result.readings)


def compare_text(cards: Sequence[Scorecard], inferences: Sequence[Inference]) -> Iterator[str]:
    yield f"{queries(len(cards[0].evaluation.queries))} with labels\n{scorecards_table(cards)}"
    yield wrap("\n".join(line for card in cards for line in caveats(card)))
    yield from map(inference_text, inferences)


def diff_text(diff: Diff) -> Iterator[str]:
    if callouts := [wrap(sentence(each), "  ") for each in diff.facts if each.section is Section.ATTENTION]:
        yield "\n".join([f"{Section.ATTENTION}:", *callouts])
    for each in diff.changes:
        means = {metric: each.comparison.mean(metric) for metric in each.comparison.now.values}
        rows = [
            [str(metric), f"{c.before:.4f}", f"{c.now:.4f}", f"{c.delta:+.4f}"] for metric, c in means.items()
        ]
        better = f"{len(each.better)} better{': ' + some(each.better) if each.better else ''}"
        lines = [
            table([str(each.subject), "base", "now", "change"], rows),
            f"{queries(len(each.worse))} worse, {better}.",
        ]
        yield "\n".join([*lines, *moved_queries(each.moved, each.worse)])
    for fact in diff.facts:
        if isinstance(fact, LatencyResult) and fact.ratio:
            yield wrap(f"{fact.scorer} takes {fact.ratio} its time at {diff.base}.")
        elif isinstance(fact, LatencyNotMeasured | SameAsBase):
            yield sentence(fact)
    failures = [f"{each.subject} is worse: {in_short(each.losses)}." for each in diff.findings if each.losses]
    failures += [sentence(fault) for each in diff.findings for fault in each.faults]
    yield wrap(f"FAILED: {' '.join(failures)}" if failures else f"Within the limits against {diff.base}.")


def matrix_text(rows: Sequence[dict[str, Any]], metric: Metric) -> Iterator[str]:
    for group in dict.fromkeys(row["group"] for row in rows):
        members = [row for row in rows if row["group"] == group]
        datasets = list(dict.fromkeys(name for row in members for name in row["datasets"]))
        cells = [
            [
                row["first_stage"],
                "no reranker" if row["scorer"] == "first-stage" else row["scorer"],
                *(
                    "-" if x is None else f"{x:.4f}"
                    for x in (*map(row["datasets"].get, datasets), row["mean"])
                ),
                "{:+.3f} ({:+.3f} to {:+.3f})".format(*row["lift"]) if row["lift"] else "",
            ]
            for row in members
        ]
        title = f"{metric}, group {group} (apart from the headline)" if group else str(metric)
        yield f"{title}\n{table(['first stage', 'scorer', *datasets, 'mean', 'lift (95%)'], cells, 2)}"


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
    close = cheapest([point for point in points if point.quality >= max(p.quality for p in points) - margin])
    if close is not shown:
        yield wrap(
            f"Cheaper, and within the margin on these queries, but they are too few to show it: {close.label}."
        )
