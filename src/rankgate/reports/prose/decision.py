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


def headline(d: Decision) -> str:
    verdict = d.verdict.upper() + on_whose_labels(d.quality) + (", overruled" if d.overruled else "")
    return f"{d.challenger.name} over {d.incumbent.name} for profile {d.profile}: {verdict}"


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
        blocks += [folded(markdown_table(rows[0], rows[1:]), len(rows) - 1)] if rows else []
        blocks += ["\n".join(f"- {markdown(line)}" for line in lines)] if lines else []
    command = re.sub("(?m)^", "    ", decision.command)
    return (
        "\n\n".join([*blocks, "### To reproduce", command, f"The data is in {markdown(data_file)}."]) + "\n"
    )


def action(d: Decision) -> str:
    """What to do."""
    if d.permits_flip:
        return f"The default may change to {d.challenger.name}."
    if d.verdict is Verdict.REJECT:
        return f"Keep {d.incumbent.name}."
    missing = (
        "more labelled queries" if d.quality.verdict is Verdict.INCONCLUSIVE else "every guardrail measured"
    )
    missing = "better labels" if d.quality.withheld and d.quality.verdict is Verdict.INCONCLUSIVE else missing
    return f"Keep {d.incumbent.name} for now, and decide again with {missing}."


def parts(d: Decision) -> Iterator[DecisionPart]:
    seen, sides = d.observed, (d.incumbent, d.challenger)
    yield DecisionPart("Why", [*_outcome(d), *evidence(d.quality, _winner(d)), *_guardrails(d)])
    if seen.labelled:
        yield DecisionPart("Quality", [caveat for side in sides for caveat in side.caveats], _quality(d))
    if d.labelling:
        yield DecisionPart("Labels", list(labelling_lines(d.labelling, d.challenger.name)))
    if seen.slices:
        rows = [
            [
                s.name,
                str(s.queries),
                f"{s.incumbent:.4f}",
                f"{s.challenger:.4f}",
                f"{s.challenger - s.incumbent:+.4f}",
            ]
            for s in seen.slices
        ]
        small = [s.name for s in seen.slices if not s.large_enough]
        note = [f"Too small to judge, so they decide nothing: {some(small, 20)}."] if small else []
        header = [str(Metric.parse(d.quality.metric)), "queries", "incumbent", "challenger", "change"]
        yield DecisionPart("Slices", note, [header, *rows])
    fixed, new = (some(names, 20) or "none" for names in (seen.regressions_fixed, seen.regressions_new))
    yield DecisionPart("Known regressions", [f"Fixed: {fixed}. New: {new}."])
    ratio = [f"The challenger takes {seen.latency} the incumbent's time."] if seen.latency else []
    yield DecisionPart("Latency and cost", [*ratio, *map(_footprint, sides)])
    yield DecisionPart("What this does not settle", list(_open_questions(d)))
    yield DecisionPart("Conditions", list(_conditions(d)))


def _outcome(d: Decision) -> Iterator[str]:
    if d.overruled:
        yield f"The team overruled this verdict and allows the flip. Their reason: {d.overruled}"
    goal = "better" if d.quality.goal is Goal.BETTER else "no worse, and faster or cheaper"
    yield f"The profile asks for a scorer that is {goal}, with a margin of {d.quality.margin:g}."
    if d.verdict is not d.quality.verdict:
        cause = "a guardrail is broken" if d.verdict is Verdict.REJECT else "a guardrail cannot be judged"
        yield f"On quality alone the verdict is {d.quality.verdict}, but {cause}."


def _winner(d: Decision) -> str | None:
    if d.permits_flip:
        return d.challenger.name
    return d.incumbent.name if d.verdict is Verdict.REJECT else None


def _guardrails(d: Decision) -> list[str]:
    return [f"The guardrail on {each.name} {_STATE[each.holds]}: {each.text}." for each in d.guardrails]


def _quality(d: Decision) -> list[list[str]]:
    keys, several = list(d.incumbent.metrics), len(d.grounds) > 1
    bounded = [each for each in d.grounds.values() if each.floor]
    rows = (
        {"first stage (floor)": {key: fmean(g.floor[key] for g in bounded) for key in keys}}
        if bounded
        else {}
    )
    for role, side in (("incumbent", d.incumbent), ("challenger", d.challenger)):
        rows[f"{side.name} ({role})"] = side.metrics
        if side.answerable_metrics != side.metrics:
            rows[f"{role}, answerable only"] = side.answerable_metrics
        if several:
            rows[f"{role}, each query once"] = side.per_query_metrics
            rows |= {f"{role}, {name}": means for name, means in side.datasets.items()}
    if bounded:
        rows["best order (ceiling)"] = {key: fmean(g.ceiling[key] for g in bounded) for key in keys}
    header = ["", *(str(Metric.parse(key)) for key in keys)]
    return [header, *([name, *(f"{means[key]:.4f}" for key in keys)] for name, means in rows.items())]


def _footprint(side: Side) -> str:
    timing, cost = side.footprint.timing, side.footprint.cost_per_1000
    if side.footprint.free:
        return f"{side.name}: no time and no cost."
    price = "Cost not measured" if cost is None else f"{dollars(cost)} for 1,000 queries"
    if not timing:
        return f"{side.name}: latency not measured. {price}."
    memory = f"{timing.peak_memory_mb:,.0f} MB" if timing.peak_memory_mb else "not measured"
    return (
        f"{side.name} ({timing.code_path} path): median {duration(timing.median_ms)} a query, "
        f"p95 {duration(timing.p95_ms)}, {timing.pairs_per_second:,.0f} pairs a second; "
        f"loads in {timing.load_seconds:.1f} s; peak memory {memory}. {price}."
        + (f" Timed for a recording, on {side.footprint.timed_on}." if side.footprint.timed_on else "")
    )


def _open_questions(d: Decision) -> Iterator[str]:
    yield "Whether it holds for other queries, another first stage or another number of candidates."
    if misses := sum(ground.queries - ground.answerable for ground in d.grounds.values()):
        yield f"The {queries(misses)} for which the first stage found nothing relevant."
    if d.challenger.footprint.timing:
        yield "Speed on other hardware, or with many queries at once."


def _conditions(d: Decision) -> Iterator[str]:
    def spelled(values: dict[str, object] | dict[str, str], between: str = " ") -> str:
        return ", ".join(f"{key}{between}{value}" for key, value in values.items() if value != {})

    for name, ground in d.grounds.items():
        yield f"{name}: {queries(ground.queries)}, data hash {ground.hash}; first stage {spelled(ground.first_stage)}."
    for side in (d.incumbent, d.challenger):
        weights = f"; files hash {side.weights}" if side.weights else ""
        yield f"{side.name}: {spelled(side.identity)}{weights}."
    versions = {"rankgate": d.rankgate} | d.incumbent.libraries | d.challenger.libraries
    yield f"{spelled(versions)}; {d.hardware}."
