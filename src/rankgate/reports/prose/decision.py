"""A decision for the terminal, and as an entry in DECISIONS.md. Both say the same things."""

from __future__ import annotations

import re
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from rankgate.decisions.decision import Decision, Side
from rankgate.metrics.measures import Metric
from rankgate.reports.prose.drift import labelling_lines, on_whose_labels
from rankgate.reports.prose.text import dollars, duration, folded, markdown, markdown_table, table, wrap
from rankgate.reports.prose.verdicts import evidence
from rankgate.stats.verdict import Goal, Verdict
from rankgate.words import queries, some

_STATE = {True: "holds", False: "is BROKEN", None: "cannot be judged"}


class DecisionPart(NamedTuple):
    title: str
    lines: list[str]
    rows: list[list[str]] = []
    """A table, with its header first."""


def headline(decision: Decision) -> str:
    verdict = decision.verdict.upper() + on_whose_labels(decision.quality)
    if decision.overruled:
        verdict += ", overruled"
    return (
        f"{decision.challenger.name} over {decision.incumbent.name} for profile {decision.profile}: {verdict}"
    )


def as_text(decision: Decision) -> str:
    blocks = [wrap(f"{headline(decision)}\n{action(decision)}")]
    for title, lines, rows in parts(decision):
        body = [table(rows[0], rows[1:])] if rows else []
        blocks.append("\n".join([f"{title}:", *body, *(wrap(line, "  ") for line in lines)]))
    return "\n\n".join(blocks)


def as_markdown(decision: Decision, data_file: str) -> str:
    blocks = [f"## {decision.time[:10]}: {markdown(headline(decision))}", f"**{markdown(action(decision))}**"]
    for title, lines, rows in parts(decision):
        blocks.append(f"### {title}")
        if rows:
            header, *body = rows
            blocks.append(folded(markdown_table(header, body), len(body)))
        if lines:
            blocks.append("\n".join(f"- {markdown(line)}" for line in lines))
    command = re.sub("(?m)^", "    ", decision.command)
    blocks += ["### To reproduce", command, f"The data is in {markdown(data_file)}."]
    return "\n\n".join(blocks) + "\n"


def action(decision: Decision) -> str:
    """Return what the team should do."""
    if decision.permits_flip:
        return f"The default may change to {decision.challenger.name}."
    if decision.verdict is Verdict.REJECT:
        return f"Keep {decision.incumbent.name}."
    if decision.quality.verdict is not Verdict.INCONCLUSIVE:
        missing = "every guardrail measured"
    elif decision.quality.withheld:
        missing = "better labels"
    else:
        missing = "more labelled queries"
    return f"Keep {decision.incumbent.name} for now, and decide again with {missing}."


def parts(decision: Decision) -> Iterator[DecisionPart]:
    """Yield the sections of a decision, in the order in which they are shown."""
    observed = decision.observed
    yield DecisionPart(
        "Why", [*_outcome(decision), *evidence(decision.quality, _winner(decision)), *_guardrails(decision)]
    )
    if observed.labelled:
        yield DecisionPart(
            "Quality", [*decision.incumbent.caveats, *decision.challenger.caveats], _quality_table(decision)
        )
    if decision.labelling:
        yield DecisionPart("Labels", list(labelling_lines(decision.labelling, decision.challenger.name)))
    if observed.slices:
        yield _slices(decision)
    fixed = some(observed.regressions_fixed, 20) or "none"
    new = some(observed.regressions_new, 20) or "none"
    yield DecisionPart("Known regressions", [f"Fixed: {fixed}. New: {new}."])
    ratio = [f"The challenger takes {observed.latency} the incumbent's time."] if observed.latency else []
    yield DecisionPart(
        "Latency and cost", [*ratio, _footprint(decision.incumbent), _footprint(decision.challenger)]
    )
    yield DecisionPart("What this does not settle", list(_open_questions(decision)))
    yield DecisionPart("Conditions", list(_conditions(decision)))


def _slices(decision: Decision) -> DecisionPart:
    rows = [[str(Metric.parse(decision.quality.metric)), "queries", "incumbent", "challenger", "change"]]
    too_small = []
    for group in decision.observed.slices:
        change = group.challenger - group.incumbent
        figures = [f"{group.incumbent:.4f}", f"{group.challenger:.4f}", f"{change:+.4f}"]
        rows.append([group.name, str(group.queries), *figures])
        if not group.large_enough:
            too_small.append(group.name)
    note = [f"Too small to judge, so they decide nothing: {some(too_small, 20)}."] if too_small else []
    return DecisionPart("Slices", note, rows)


def _outcome(decision: Decision) -> Iterator[str]:
    if decision.overruled:
        yield f"The team overruled this verdict and allows the flip. Their reason: {decision.overruled}"
    goal = "better" if decision.quality.goal is Goal.BETTER else "no worse, and faster or cheaper"
    yield f"The profile asks for a scorer that is {goal}, with a margin of {decision.quality.margin:g}."
    if decision.verdict is not decision.quality.verdict:
        cause = (
            "a guardrail is broken" if decision.verdict is Verdict.REJECT else "a guardrail cannot be judged"
        )
        yield f"On quality alone the verdict is {decision.quality.verdict}, but {cause}."


def _winner(decision: Decision) -> str | None:
    if decision.permits_flip:
        return decision.challenger.name
    return decision.incumbent.name if decision.verdict is Verdict.REJECT else None


def _guardrails(decision: Decision) -> list[str]:
    return [
        f"The guardrail on {check.name} {_STATE[check.holds]}: {check.text}." for check in decision.guardrails
    ]


def _quality_table(decision: Decision) -> list[list[str]]:
    keys = list(decision.incumbent.metrics)
    floors = [dataset.floor for dataset in decision.grounds.values() if dataset.floor]
    ceilings = [dataset.ceiling for dataset in decision.grounds.values() if dataset.floor]
    means_by_row = {}
    if floors:
        means_by_row["first stage (floor)"] = _mean_of_datasets(floors, keys)
    for role, side in (("incumbent", decision.incumbent), ("challenger", decision.challenger)):
        means_by_row[f"{side.name} ({role})"] = side.metrics
        if side.answerable_metrics != side.metrics:
            means_by_row[f"{role}, answerable only"] = side.answerable_metrics
        if len(decision.grounds) > 1:
            means_by_row[f"{role}, each query once"] = side.per_query_metrics
            for dataset, means in side.datasets.items():
                means_by_row[f"{role}, {dataset}"] = means
    if ceilings:
        means_by_row["best order (ceiling)"] = _mean_of_datasets(ceilings, keys)

    rows = [["", *(str(Metric.parse(key)) for key in keys)]]
    for name, means in means_by_row.items():
        rows.append([name, *(f"{means[key]:.4f}" for key in keys)])
    return rows


def _mean_of_datasets(datasets: list[dict[str, float]], keys: list[str]) -> dict[str, float]:
    overall = {}
    for key in keys:
        overall[key] = fmean(means[key] for means in datasets)
    return overall


def _footprint(side: Side) -> str:
    timing = side.footprint.timing
    cost = side.footprint.cost_per_1000
    if side.footprint.free:
        return f"{side.name}: no time and no cost."
    price = "Cost not measured" if cost is None else f"{dollars(cost)} for 1,000 queries"
    if not timing:
        return f"{side.name}: latency not measured. {price}."
    memory = f"{timing.peak_memory_mb:,.0f} MB" if timing.peak_memory_mb else "not measured"
    recorded = f" Timed for a recording, on {side.footprint.timed_on}." if side.footprint.timed_on else ""
    return (
        f"{side.name} ({timing.code_path} path): median {duration(timing.median_ms)} a query, "
        f"p95 {duration(timing.p95_ms)}, {timing.pairs_per_second:,.0f} pairs a second; "
        f"loads in {timing.load_seconds:.1f} s; peak memory {memory}. {price}.{recorded}"
    )


def _open_questions(decision: Decision) -> Iterator[str]:
    yield "Whether it holds for other queries, another first stage or another number of candidates."
    misses = sum(dataset.queries - dataset.answerable for dataset in decision.grounds.values())
    if misses:
        yield f"The {queries(misses)} for which the first stage found nothing relevant."
    if decision.challenger.footprint.timing:
        yield "Speed on other hardware, or with many queries at once."


def _conditions(decision: Decision) -> Iterator[str]:
    def spelled(values: dict[str, object] | dict[str, str]) -> str:
        return ", ".join(f"{key} {value}" for key, value in values.items() if value != {})

    for name, ground in decision.grounds.items():
        yield f"{name}: {queries(ground.queries)}, data hash {ground.hash}; first stage {spelled(ground.first_stage)}."
    for side in (decision.incumbent, decision.challenger):
        weights = f"; files hash {side.weights}" if side.weights else ""
        yield f"{side.name}: {spelled(side.identity)}{weights}."
    versions = {"rankgate": decision.rankgate} | decision.incumbent.libraries | decision.challenger.libraries
    yield f"{spelled(versions)}; {decision.hardware}."
