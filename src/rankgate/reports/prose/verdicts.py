"""Measured systems and the verdicts between them, in words that need no statistics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rankgate.metrics.measures import Metric
from rankgate.reports.prose.drift import caveats, on_whose_labels
from rankgate.reports.prose.text import table, wrap
from rankgate.stats.gaps import Gap, probe_gaps
from rankgate.stats.readings import Reading
from rankgate.stats.scorecards import Scorecard
from rankgate.stats.verdict import MOST_QUERIES, Goal, Inference, Verdict, verdict_thresholds
from rankgate.words import count, queries


def scorecards_table(scorecards: Sequence[Scorecard], answerable: Sequence[str] | None = None) -> str:
    """Return a table of means. With `answerable`, a last column has the first metric over those queries."""
    metrics = list(scorecards[0].evaluation.values)
    header = ["", *map(str, metrics)]
    rows = []
    for scorecard in scorecards:
        means = [scorecard.evaluation.mean(metric) for metric in metrics]
        if answerable is not None:
            means.append(scorecard.evaluation.mean(metrics[0], answerable))
        rows.append([scorecard.name, *(f"{mean:.4f}" for mean in means)])
    if answerable is None:
        return table(header, rows)
    note = f"answerable: {metrics[0]} over the {queries(len(answerable))} with a relevant candidate."
    return f"{table([*header, 'answerable'], rows)}\n{note}"


def inference_text(comparison: Inference) -> str:
    title = f"{comparison.challenger} over {comparison.incumbent}: {comparison.verdict.upper()}"
    title += on_whose_labels(comparison)
    return "\n".join([wrap(title), *(wrap(line, "  ") for line in evidence(comparison))])


def probe_gaps_text(readings: Mapping[str, Mapping[str, Reading]]) -> str:
    lines = [f"{gap.scorer} over {gap.over}, {gap.figure}: {gap_text(gap)}." for gap in probe_gaps(readings)]
    return wrap("\n".join(lines))


def gap_text(gap: Gap) -> str:
    return f"{gap.delta:+.4f} ({gap.low:+.4f} to {gap.high:+.4f})"


def evidence(quality: Inference, winner: str | None = None) -> list[str]:
    """Return the figures behind a verdict on quality, and why they give it.

    A guardrail may make another the `winner`.
    """
    rests_on = list(caveats(quality, str(Metric.parse(quality.metric))))
    between = f"between {quality.safe_low:+.4f} and {quality.safe_high:+.4f}"
    if not quality.queries:
        line = f"No query has a label. The true difference is very likely {between}."
        if quality.goal is Goal.NO_WORSE:
            line += f" {_why(quality)}"
        return [line, *rests_on]

    lines = _difference_seen(quality)
    bound = (
        "Allowing for a rare, large change that these queries missed, "
        f"the true difference is very likely {between}."
    )
    lines.append(bound if quality.withheld else f"{bound} {_why(quality)}")
    bounded_by_drift = quality.drift and quality.goal is Goal.NO_WORSE
    if quality.verdict is Verdict.INCONCLUSIVE and not quality.withheld and not bounded_by_drift:
        needed = quality.queries_to_settle
        enough = f"About {needed:,}" if needed else f"Not even {MOST_QUERIES:,}"
        lines.append(f"That does not mean that they are equal. {enough} queries like these would settle it.")
        lines += best_bet(quality)
    return lines + rests_on + below_floor(quality, winner)


def _difference_seen(quality: Inference) -> list[str]:
    counted = queries(quality.queries)
    if quality.basis == "answerable":
        counted = counted.replace(" ", " answerable ")
    lines = [
        f"{Metric.parse(quality.metric)} {quality.delta:+.4f} over {counted}: "
        f"{quality.wins:,} better, {quality.losses:,} worse, {quality.ties:,} the same. "
        f"The usual 95% interval is {quality.low:+.4f} to {quality.high:+.4f}."
    ]
    if quality.repeats:
        repeats = count(quality.repeats, "repeat")
        lines.append(f"A query that is in several datasets counts once, which leaves out {repeats}.")
    if abs(quality.per_query_delta - quality.delta) > 1e-12:
        line = (
            f"That counts each dataset once; counting each query once gives {quality.per_query_delta:+.4f}."
        )
        if quality.per_query_delta * quality.delta < 0:
            line += " The two disagree on the winner."
        lines.append(line)
    return lines


def best_bet(quality: Inference) -> list[str]:
    if quality.chance is None or quality.risk is None:  # Decided before these were stored.
        return []
    chance = "over 99%" if quality.chance > 0.99 else f"{quality.chance:.0%}"
    risk = f"{quality.risk:.4f}" if quality.risk >= 0.0001 else "under 0.0001"
    return [
        f"The best bet on quality is {quality.best_bet}: the chance that it is the better one is {chance}, "
        f"and taking it risks an expected loss of {risk} {Metric.parse(quality.metric)}."
    ]


def below_floor(quality: Inference, winner: str | None = None) -> list[str]:
    """Return a warning if the winner is worse than the first stage alone."""
    by_verdict = {Verdict.ADOPT: quality.challenger, Verdict.REJECT: quality.incumbent}
    winner = winner or by_verdict.get(quality.verdict, quality.best_bet)
    lift = quality.lifts.get(winner or "", 0.0)
    if lift > -0.00005:  # A smaller loss does not show in four decimals.
        return []
    metric = Metric.parse(quality.metric)
    return [f"But {winner} is worse than no reranker: {lift:+.4f} {metric} against the first stage alone."]


def _why(quality: Inference) -> str:
    """Return the sentence that says why the bounds give this verdict."""
    must_clear, must_reach = verdict_thresholds(quality.margin, quality.goal)
    gain = f"the margin of {quality.margin:g}"
    loss = f"the allowed loss of {quality.margin:g}"
    better = quality.goal is Goal.BETTER
    if quality.verdict is Verdict.REJECT:
        return f"Even the best case is short of {gain}." if better else f"Even the best case is past {loss}."
    if quality.verdict is Verdict.ADOPT:
        if better:
            return f"The gain reaches {gain}, and even the worst case is a gain."
        return f"Even the worst case is within {loss}."
    may_reach = quality.safe_high >= must_reach
    if may_reach and better and quality.delta < quality.margin:
        return f"The difference seen is short of {gain}, but the true one may reach it."
    if may_reach and quality.safe_low <= must_clear:
        if better:
            return "The true difference may still be no gain at all."
        return f"The true loss may be past {loss}."
    return f"Alone that would decide it, but among {quality.challengers} challengers one may look so by luck."
