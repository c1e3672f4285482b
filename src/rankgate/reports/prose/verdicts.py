"""Measured systems and the verdicts between them, in words that need no statistics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rankgate.metrics.measures import Metric
from rankgate.reports.prose.drift import caveats, on_whose_labels
from rankgate.reports.prose.text import table, wrap
from rankgate.stats.gaps import Gap, probe_gaps
from rankgate.stats.readings import Reading
from rankgate.stats.scorecards import Scorecard
from rankgate.stats.verdict import MOST_QUERIES, Goal, Inference, Verdict, bars
from rankgate.words import count, queries


def scorecards_table(scorecards: Sequence[Scorecard], answerable: Sequence[str] | None = None) -> str:
    metrics = list(scorecards[0].evaluation.values)
    rows = [
        [each.name, *(f"{each.evaluation.mean(metric):.4f}" for metric in metrics)] for each in scorecards
    ]
    if answerable is None:
        return table(["", *map(str, metrics)], rows)
    for row, each in zip(rows, scorecards, strict=True):
        row.append(f"{each.evaluation.mean(metrics[0], answerable):.4f}")
    note = f"answerable: {metrics[0]} over the {queries(len(answerable))} with a relevant candidate."
    return f"{table(['', *map(str, metrics), 'answerable'], rows)}\n{note}"


def inference_text(comparison: Inference) -> str:
    title = f"{comparison.challenger} over {comparison.incumbent}: {comparison.verdict.upper()}"
    title += on_whose_labels(comparison)
    return "\n".join([wrap(title), *(wrap(line, "  ") for line in evidence(comparison))])


def probe_gaps_text(readings: Mapping[str, Mapping[str, Reading]]) -> str:
    return wrap(
        "\n".join(
            f"{gap.scorer} over {gap.over}, {gap.figure}: {gap_text(gap)}." for gap in probe_gaps(readings)
        )
    )


def gap_text(gap: Gap) -> str:
    return f"{gap.delta:+.4f} ({gap.low:+.4f} to {gap.high:+.4f})"


def evidence(c: Inference, winner: str | None = None) -> list[str]:
    """The figures behind a verdict on quality, and why they give it. A guardrail may make another the `winner`."""
    rests_on = list(caveats(c, str(Metric.parse(c.metric))))
    if not c.queries:
        bound = f"The true difference is very likely between {c.safe_low:+.4f} and {c.safe_high:+.4f}."
        return [f"No query has a label. {bound}{f' {_why(c)}' * (c.goal is Goal.NO_WORSE)}", *rests_on]
    counted = (
        queries(c.queries).replace(" ", " answerable ") if c.basis == "answerable" else queries(c.queries)
    )
    lines = [
        f"{Metric.parse(c.metric)} {c.delta:+.4f} over {counted}: {c.wins:,} better, "
        f"{c.losses:,} worse, {c.ties:,} the same. The usual 95% interval is {c.low:+.4f} to {c.high:+.4f}."
    ]
    if c.repeats:
        lines.append(
            f"A query that is in several datasets counts once, which leaves out {count(c.repeats, 'repeat')}."
        )
    if abs(c.per_query_delta - c.delta) > 1e-12:
        disagree = " The two disagree on the winner." if c.per_query_delta * c.delta < 0 else ""
        lines.append(
            f"That counts each dataset once; counting each query once gives {c.per_query_delta:+.4f}.{disagree}"
        )
    lines.append(
        "Allowing for a rare, large change that these queries missed, the true difference is very likely "
        f"between {c.safe_low:+.4f} and {c.safe_high:+.4f}.{'' if c.withheld else f' {_why(c)}'}"
    )
    if c.verdict is Verdict.INCONCLUSIVE and not (c.withheld or (c.drift and c.goal is Goal.NO_WORSE)):
        enough = f"About {c.queries_to_settle:,}" if c.queries_to_settle else f"Not even {MOST_QUERIES:,}"
        lines.append(f"That does not mean that they are equal. {enough} queries like these would settle it.")
        lines += best_bet(c)
    return lines + rests_on + below_floor(c, winner)


def best_bet(c: Inference) -> list[str]:
    if c.chance is None or c.risk is None:  # Decided before these were stored.
        return []
    chance = "over 99%" if c.chance > 0.99 else f"{c.chance:.0%}"
    risk = f"{c.risk:.4f}" if c.risk >= 0.0001 else "under 0.0001"
    return [
        f"The best bet on quality is {c.best_bet}: the chance that it is the better one is {chance}, "
        f"and taking it risks an expected loss of {risk} {Metric.parse(c.metric)}."
    ]


def below_floor(c: Inference, winner: str | None = None) -> list[str]:
    winner = winner or {Verdict.ADOPT: c.challenger, Verdict.REJECT: c.incumbent}.get(c.verdict, c.best_bet)
    if (lift := c.lifts.get(winner or "", 0.0)) > -0.00005:
        return []
    return [
        f"But {winner} is worse than no reranker: {lift:+.4f} {Metric.parse(c.metric)} against the first stage alone."
    ]


def _why(c: Inference) -> str:
    must_clear, must_reach = bars(c.margin, c.goal)
    gain, loss = f"the margin of {c.margin:g}", f"the allowed loss of {c.margin:g}"
    better = c.goal is Goal.BETTER
    if c.verdict is Verdict.REJECT:
        return f"Even the best case is short of {gain}." if better else f"Even the best case is past {loss}."
    if c.verdict is Verdict.ADOPT:
        return (
            f"The gain reaches {gain}, and even the worst case is a gain."
            if better
            else f"Even the worst case is within {loss}."
        )
    if c.safe_high >= must_reach and better and c.delta < c.margin:
        return f"The difference seen is short of {gain}, but the true one may reach it."
    if c.safe_high >= must_reach and c.safe_low <= must_clear:
        return (
            "The true difference may still be no gain at all."
            if better
            else f"The true loss may be past {loss}."
        )
    return f"Alone that would decide it, but among {c.challengers} challengers one may look so by luck."
