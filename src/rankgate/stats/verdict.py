"""Adopt, reject or inconclusive: the rule that turns a difference and its guardrails into a verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from operator import attrgetter

from rankgate.metrics.measures import Metric
from rankgate.stats.drift import Drift
from rankgate.stats.statistics import Bound, Difference, holm
from rankgate.stored import Record

DEFAULT_MARGIN = 0.02
MOST_QUERIES = 100_000
_RISK = 0.05


class Verdict(StrEnum):
    ADOPT = "adopt"
    REJECT = "reject"
    INCONCLUSIVE = "inconclusive"


class Goal(StrEnum):
    BETTER = "better"
    NO_WORSE = "no-worse"


class Inference(Record):
    incumbent: str
    challenger: str
    metric: str
    goal: Goal
    margin: float
    queries: int
    delta: float
    per_query_delta: float
    wins: int
    losses: int
    ties: int
    low: float
    high: float
    safe_low: float
    safe_high: float
    verdict: Verdict
    challengers: int = 1
    queries_to_settle: int | None = None
    """For an inconclusive verdict. None when even `MOST_QUERIES` would not do."""
    best_bet: str | None = None
    """The one with the higher mean; on a tie, the incumbent."""
    chance: float | None = None
    """That the best bet is the better one."""
    risk: float | None = None
    """The loss in the metric to expect from taking it, counting nothing where it is the better one."""
    repeats: int = 0
    """Queries that were met again in another dataset, and count once."""
    lifts: dict[str, float] = {}
    """What each of the two adds to the first stage, where there is one."""
    basis: str = "all"
    judges: list[str] = []
    """The models that made any of the labels."""
    drift: Drift | None = None
    """Of the queries with no labels. They are in a "no worse" verdict's bound, and in none of its other figures."""
    withheld: str | None = None
    """Why the verdict is not the one that these figures give."""


def compare(
    incumbent: str,
    challengers: Sequence[tuple[str, Difference]],
    metric: Metric,
    margin: float = DEFAULT_MARGIN,
    goal: Goal = Goal.BETTER,
    *,
    lifts: Mapping[str, float] | None = None,
    basis: str = "all",
) -> list[Inference]:
    """Return the verdict on quality alone, for each challenger."""
    with ThreadPoolExecutor(1) as thread:  # NumPy draws the interval and the bound side by side.
        thread.map(attrgetter("interval"), [difference for _, difference in challengers])
        shares = [shares_against(difference.bound, margin, goal) for _, difference in challengers]
    adopt_risks = holm([against_adopt for against_adopt, _ in shares])
    reject_risks = holm([against_reject for _, against_reject in shares])
    comparisons = []
    for index, (name, difference) in enumerate(challengers):
        risks = (adopt_risks[index], reject_risks[index])
        verdict = rule(difference.delta, difference.bound, margin, goal, risks)
        wins, losses, ties = difference.record
        queries_to_settle = None
        if verdict is Verdict.INCONCLUSIVE:
            queries_to_settle = _queries_to_settle(difference, margin, goal, len(challengers))
        leads = difference.delta > 1e-12
        chance, risk = difference.bound.bet(1 if leads else -1)
        comparisons.append(
            Inference(
                incumbent=incumbent,
                challenger=name,
                metric=metric.key,
                goal=goal,
                margin=margin,
                queries=difference.queries,
                delta=difference.delta,
                per_query_delta=difference.per_query_delta,
                wins=wins,
                losses=losses,
                ties=ties,
                low=difference.interval[0],
                high=difference.interval[1],
                safe_low=difference.bound.low,
                safe_high=difference.bound.high,
                verdict=verdict,
                challengers=len(challengers),
                queries_to_settle=queries_to_settle,
                best_bet=name if leads else incumbent,
                chance=chance,
                risk=risk,
                repeats=difference.repeats,
                lifts={system: lift for system, lift in (lifts or {}).items() if system in (incumbent, name)},
                basis=basis,
            )
        )
    return comparisons


def rule(delta: float, bound: Bound, margin: float, goal: Goal, risks: Sequence[float] = (0, 0)) -> Verdict:
    """Return the verdict. `risks` are the corrected shares of draws against an adopt, and against a reject."""
    must_clear, must_reach = verdict_thresholds(margin, goal)
    adopt_risk, reject_risk = risks
    if bound.high < must_reach and reject_risk <= _RISK:
        return Verdict.REJECT
    large_enough = goal is Goal.NO_WORSE or delta >= margin - 1e-12
    if large_enough and bound.low > must_clear and adopt_risk <= _RISK:
        return Verdict.ADOPT
    return Verdict.INCONCLUSIVE


def verdict_thresholds(margin: float, goal: Goal) -> tuple[float, float]:
    """Return what `safe_low` must clear for an adopt, and what `safe_high` must reach to escape a reject."""
    return (0.0, margin) if goal is Goal.BETTER else (-margin, -margin)


def shares_against(bound: Bound, margin: float, goal: Goal) -> tuple[float, float]:
    """Return the shares of the bound's draws that speak against an adopt, and against a reject."""
    must_clear, must_reach = verdict_thresholds(margin, goal)
    return float((bound.lower <= must_clear).mean()), float((bound.upper >= must_reach).mean())


def _queries_to_settle(difference: Difference, margin: float, goal: Goal, challengers: int) -> int | None:
    """Return about how many queries would give a verdict, if the new ones looked like these."""

    def settles(queries: float) -> bool:
        bound = difference.bound_with(queries)
        risks = [share * challengers for share in shares_against(bound, margin, goal)]
        return rule(difference.delta, bound, margin, goal, risks) is not Verdict.INCONCLUSIVE

    few = float(difference.queries)
    enough = float(MOST_QUERIES)
    if few >= enough or not settles(enough):
        return None
    while enough / few > 1.05:
        middle = math.sqrt(few * enough)
        if settles(middle):
            enough = middle
        else:
            few = middle
    # Round up to two significant digits.
    step = 10 ** max(0, len(str(int(enough))) - 2)
    return int(math.ceil(enough / step) * step)
