"""What a reader of a system's means should know, as facts."""

from __future__ import annotations

from rankgate.metrics.measures import Metric
from rankgate.record.details import ClearLift, TieRanges, UnlabelledLeftOut
from rankgate.record.fact import Fact
from rankgate.record.notes import AllScoresTied, Lift, QueriesMissing
from rankgate.stats.scorecards import Scorecard


def lift(card: Scorecard, floor: Scorecard, metric: Metric) -> Lift:
    """Return what the system adds to its first stage."""
    difference = card.over(floor).difference(metric)
    low, high = difference.interval
    wins, losses, _ = difference.record
    kind = ClearLift if low > 0 else Lift
    return kind(
        name=card.name,
        metric=str(metric),
        delta=difference.delta,
        low=low,
        high=high,
        wins=wins,
        losses=losses,
    )


def caveats(card: Scorecard) -> list[Fact]:
    """Return whatever makes its means say less than they seem to."""
    facts: list[Fact] = []
    if card.all_tied:
        facts.append(AllScoresTied(name=card.name))
    if card.evaluation.missing:
        facts.append(QueriesMissing(name=card.name, queries=list(card.evaluation.missing)))
    if card.unjudged:
        facts.append(UnlabelledLeftOut(name=card.name, queries=card.unjudged))
    if card.tie_ranges:
        ranges = [(str(metric), low, high) for metric, (low, high) in card.tie_ranges.items()]
        facts.append(TieRanges(name=card.name, ranges=ranges))
    return facts
