"""Guardrails: budgets on what was observed, which can veto a gain in quality."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
)

from rankgate.config import AT_MOST, REQUIRED, Limit, Settings
from rankgate.metrics.measures import Metric
from rankgate.stats.comparison import EPSILON
from rankgate.stats.latency import Ratio, Timing
from rankgate.stats.money import dollars
from rankgate.stats.readings import FigureName, worsening
from rankgate.stats.verdict import Goal, Verdict
from rankgate.stored import Record
from rankgate.words import some

MetricName = Annotated[
    Metric, PlainValidator(lambda value: Metric.parse(str(value))), PlainSerializer(lambda metric: metric.key)
]
Share = Annotated[NonNegativeFloat, Field(le=1)]
_CONTEXT_LIMIT = Limit(lambda ratio, *_: -(ratio or CONTEXT_RATIO))


class Budgets(Settings):
    """Each is off unless it is set, except `max_context_ratio`."""

    max_recall_drop: Annotated[Share | None, AT_MOST] = None
    recall_metric: MetricName = Metric("recall", 10)
    max_slice_drop: Annotated[Share | None, AT_MOST] = None
    min_slice_queries: Annotated[PositiveInt, AT_MOST] = 15
    max_degraded_share: Annotated[Share | None, AT_MOST] = None
    max_new_regressions: Annotated[NonNegativeInt | None, AT_MOST] = None
    max_latency_ratio: Annotated[PositiveFloat | None, AT_MOST] = None
    max_p95_ms: Annotated[PositiveFloat | None, AT_MOST] = None
    max_cost_per_1000: Annotated[NonNegativeFloat | None, AT_MOST] = None
    max_memory_mb: Annotated[PositiveFloat | None, AT_MOST] = None
    max_probe_worsening: Annotated[
        dict[FigureName, NonNegativeFloat] | None, replace(AT_MOST, by="figure")
    ] = None
    max_context_ratio: Annotated[PositiveFloat | None, _CONTEXT_LIMIT] = None
    """By default `CONTEXT_RATIO`, where either side is a pipeline or drops passages."""
    require_audit: Annotated[bool | None, REQUIRED] = None
    """Whether a verdict on a model's labels must be the one that people's answers have corrected."""

    @property
    def needs_timing(self) -> bool:
        return any((self.max_latency_ratio, self.max_p95_ms, self.max_memory_mb))


class Slice(Record):
    name: str
    queries: int
    incumbent: float
    challenger: float
    large_enough: bool


class Observed(Record):
    """The challenger beside the incumbent."""

    labelled: bool = True
    """If no query has a label, nothing is known of quality."""
    recall_delta: float
    slices: list[Slice]
    degraded: list[str]
    degraded_by: float
    degraded_share: float
    regressions_fixed: list[str]
    regressions_new: list[str]
    latency: Ratio | None = None
    probes: dict[str, tuple[float, float]] = {}
    """The incumbent's figure and the challenger's, for those that both have."""
    characters: tuple[float, float] | None = None
    """The mean size of what the incumbent returns for a query, and of what the challenger does."""
    cuts: bool = False
    """Whether either is a pipeline or drops passages."""


class Footprint(Record):
    """What a scorer takes to run."""

    timing: Timing | None = None
    cost_per_1000: float | None = None
    free: bool = False
    """True of no reranker at all."""
    timed_on: str | None = None
    """The hardware, where the timing comes from a recording."""
    recorded: bool = False


class Guardrail(Record):
    name: str
    holds: bool | None = None
    """None if it could not be measured."""
    text: str


def check(
    budgets: Budgets, goal: Goal, seen: Observed, incumbent: Footprint, challenger: Footprint
) -> list[Guardrail]:
    timing, nothing = challenger.timing, 0.0 if challenger.free else None
    cost = challenger.cost_per_1000
    judged = [each for each in seen.slices if each.large_enough]
    worst = max(judged, key=lambda each: each.incumbent - each.challenger, default=None)
    budgeted = [
        (
            "recall",
            f"{budgets.recall_metric} falls by {{:.4f}}",
            max(0, -seen.recall_delta),
            budgets.max_recall_drop,
            "",
        ),
        (
            "slices",
            "the worst slice falls by {:.4f}" if worst else "no slice is large enough to judge",
            max(0, worst.incumbent - worst.challenger) if worst else 0,
            budgets.max_slice_drop,
            worst.name if worst and worst.challenger < worst.incumbent else "",
        ),
        (
            "degraded queries",
            f"a share of {{:.3f}} lose {seen.degraded_by:g} or more",
            seen.degraded_share,
            budgets.max_degraded_share,
            some(seen.degraded),
        ),
        (
            "known regressions",
            "{} new",
            len(seen.regressions_new),
            budgets.max_new_regressions,
            some(seen.regressions_new),
        ),
        ("p95 latency", "{:.1f} ms", timing.p95_ms if timing else nothing, budgets.max_p95_ms, ""),
        ("cost", f"{dollars(cost or 0)} for 1,000 queries", cost, budgets.max_cost_per_1000, ""),
        ("peak memory", "{:.0f} MB", timing.peak_memory_mb if timing else nothing, budgets.max_memory_mb, ""),
    ]
    for name, limit in (budgets.max_probe_worsening or {}).items():
        pair = seen.probes.get(name)
        worse = max(0.0, worsening(name, *pair)) if pair else None
        budgeted.append(
            (name, "worse by {:.4f}", worse, limit, f"{pair[0]:.4g} -> {pair[1]:.4g}" if pair else "")
        )
    found = [
        Guardrail(name=name, holds=None, text="not measured")
        if value is None or (name in ("recall", "slices", "degraded queries") and not seen.labelled)
        else Guardrail(
            name=name,
            holds=value <= limit + EPSILON,
            text=f"{template.format(value)}{which and f' ({which})'}; the limit is {limit:g}",
        )
        for name, template, value, limit, which in budgeted
        if limit is not None
    ]
    return [*found, *_context(budgets, seen), *_speed(budgets, goal, seen.latency, incumbent, challenger)]


def overall(quality: Verdict, guardrails: Sequence[Guardrail]) -> Verdict:
    states = {guardrail.holds for guardrail in guardrails}
    if False in states:
        return Verdict.REJECT
    return Verdict.INCONCLUSIVE if quality is Verdict.ADOPT and None in states else quality


def _context(budgets: Budgets, seen: Observed) -> Iterator[Guardrail]:
    """Returning more text finds more answers, at the cost of the model that has to read it."""
    limit = budgets.max_context_ratio or (CONTEXT_RATIO if seen.cuts else None)
    if limit and seen.characters:
        before, now = seen.characters
        ratio = f" ({now / before:.2f}x)" if before else ""
        text = f"returns {now:,.0f} characters a query against {before:,.0f}{ratio}; the limit is {limit:g}x"
        yield Guardrail(name="context size", holds=now <= limit * before + EPSILON, text=text)


def _speed(
    budgets: Budgets, goal: Goal, ratio: Ratio | None, incumbent: Footprint, challenger: Footprint
) -> Iterator[Guardrail]:
    def within(limit: float) -> tuple[bool | None, str]:
        if challenger.free:
            return True, "no reranker takes no time"
        if ratio is None:
            hint = " (there is no ratio to no reranker; use max_p95_ms)" if incumbent.free else ""
            if not hint and (incumbent.recorded or challenger.recorded):
                hint = " (to time the two in turns, record again with the latency gates)"
            return None, f"not measured{hint}"
        holds = ratio.within(limit)
        return holds, f"takes {ratio} the time{', too noisy to judge' if holds is None else ''}"

    if limit := budgets.max_latency_ratio:
        holds, text = within(limit)
        yield Guardrail(name="latency", holds=holds, text=f"{text}; the limit is {limit:g}x")
    if goal is Goal.NO_WORSE:
        faster, text = (False, "nothing is faster than no reranker") if incumbent.free else within(FASTER)
        before, now = incumbent.cost_per_1000, challenger.cost_per_1000
        if before is None or now is None:
            # Two local models have no price; one known price leaves the question open.
            cheaper, price = False if before is now or incumbent.free else None, "cost not measured"
        else:
            cheaper, price = now < before, f"{dollars(now)} against {dollars(before)} for 1,000 queries"
        holds = True if faster or cheaper else None if None in (faster, cheaper) else False
        yield Guardrail(name="faster or cheaper", holds=holds, text=f"{text}; {price}")


CONTEXT_RATIO = 1.25
FASTER = 0.95
"""Two processes running the same code can differ by a few percent, which is not being faster."""
