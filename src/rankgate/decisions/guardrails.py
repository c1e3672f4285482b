"""Guardrails: budgets on what was observed, which can veto a gain in quality.

A decision stores each one with its words, so that its entry reads the same in every later release.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rankgate.stats.comparison import EPSILON
from rankgate.stats.latency import Ratio, Timing
from rankgate.stats.money import dollars
from rankgate.stats.readings import worsening
from rankgate.stats.verdict import Goal, Verdict
from rankgate.stored import Record
from rankgate.suite.budgets import CONTEXT_RATIO, Budgets
from rankgate.words import some

FASTER = 0.95
"""Two processes running the same code can differ by a few percent, which is not being faster."""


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
    """Return the guardrails that the profile sets, each with its outcome."""
    return [
        *_on_quality(budgets, seen),
        *_on_footprint(budgets, challenger),
        *_on_probes(budgets, seen),
        *_on_context(budgets, seen),
        *_on_speed(budgets, goal, seen.latency, incumbent, challenger),
    ]


def overall(quality: Verdict, guardrails: Sequence[Guardrail]) -> Verdict:
    """A broken guardrail rejects, and one that could not be measured stands in the way of an adopt."""
    outcomes = {guardrail.holds for guardrail in guardrails}
    if False in outcomes:
        return Verdict.REJECT
    if quality is Verdict.ADOPT and None in outcomes:
        return Verdict.INCONCLUSIVE
    return quality


def _at_most(name: str, value: float, limit: float, words: str, which: str = "") -> Guardrail:
    aside = f" ({which})" if which else ""
    return Guardrail(
        name=name, holds=value <= limit + EPSILON, text=f"{words}{aside}; the limit is {limit:g}"
    )


def _not_measured(name: str) -> Guardrail:
    return Guardrail(name=name, holds=None, text="not measured")


def _on_quality(budgets: Budgets, seen: Observed) -> Iterator[Guardrail]:
    needing_labels = []
    if budgets.max_recall_drop is not None:
        words = f"{budgets.recall_metric} {_moves_by(seen.recall_delta)}"
        needing_labels.append(_at_most("recall", -seen.recall_delta, budgets.max_recall_drop, words))
    if budgets.max_slice_drop is not None:
        needing_labels.append(_on_slices(seen.slices, budgets.max_slice_drop))
    if budgets.max_degraded_share is not None:
        share = seen.degraded_share
        words = f"a share of {share:.3f} lose {seen.degraded_by:g} or more"
        needing_labels.append(
            _at_most("degraded queries", share, budgets.max_degraded_share, words, some(seen.degraded))
        )
    for guardrail in needing_labels:
        yield guardrail if seen.labelled else _not_measured(guardrail.name)

    if budgets.max_new_regressions is not None:
        new = seen.regressions_new
        yield _at_most(
            "known regressions", len(new), budgets.max_new_regressions, f"{len(new)} new", some(new)
        )


def _moves_by(delta: float) -> str:
    if abs(delta) <= EPSILON:
        return "is unchanged"
    return f"{'rises' if delta > 0 else 'falls'} by {abs(delta):.4f}"


def _on_slices(slices: Sequence[Slice], limit: float) -> Guardrail:
    falls = {piece.name: piece.incumbent - piece.challenger for piece in slices if piece.large_enough}
    if not falls:
        return _at_most("slices", 0, limit, "no slice is large enough to judge")
    worst = max(falls, key=lambda name: falls[name])
    if falls[worst] <= EPSILON:
        return _at_most("slices", 0, limit, "no slice falls")
    return _at_most("slices", falls[worst], limit, f"the worst slice falls by {falls[worst]:.4f}", worst)


def _on_footprint(budgets: Budgets, challenger: Footprint) -> Iterator[Guardrail]:
    timing = challenger.timing
    untimed = 0.0 if challenger.free else None
    p95_ms = timing.p95_ms if timing else untimed
    memory_mb = timing.peak_memory_mb if timing else untimed
    cost = challenger.cost_per_1000
    for name, value, limit, words in (
        ("p95 latency", p95_ms, budgets.max_p95_ms, f"{p95_ms or 0:.1f} ms"),
        ("cost", cost, budgets.max_cost_per_1000, f"{dollars(cost or 0)} for 1,000 queries"),
        ("peak memory", memory_mb, budgets.max_memory_mb, f"{memory_mb or 0:.0f} MB"),
    ):
        if limit is not None:
            yield _not_measured(name) if value is None else _at_most(name, value, limit, words)


def _on_probes(budgets: Budgets, seen: Observed) -> Iterator[Guardrail]:
    for figure, limit in (budgets.max_probe_worsening or {}).items():
        if figure not in seen.probes:
            yield _not_measured(figure)
            continue
        before, now = seen.probes[figure]
        worse = worsening(figure, before, now)
        words = f"worse by {worse:.4f}" if worse > EPSILON else "no worse"
        yield _at_most(figure, worse, limit, words, f"{before:.4g} -> {now:.4g}")


def _on_context(budgets: Budgets, seen: Observed) -> Iterator[Guardrail]:
    """Returning more text finds more answers, at the cost of the model that has to read it."""
    limit = budgets.max_context_ratio or (CONTEXT_RATIO if seen.cuts else None)
    if limit and seen.characters:
        before, now = seen.characters
        ratio = f" ({now / before:.2f}x)" if before else ""
        text = f"returns {now:,.0f} characters a query against {before:,.0f}{ratio}; the limit is {limit:g}x"
        yield Guardrail(name="context size", holds=now <= limit * before + EPSILON, text=text)


def _on_speed(
    budgets: Budgets, goal: Goal, ratio: Ratio | None, incumbent: Footprint, challenger: Footprint
) -> Iterator[Guardrail]:
    if limit := budgets.max_latency_ratio:
        holds, words = _time_within(limit, ratio, incumbent, challenger)
        yield Guardrail(name="latency", holds=holds, text=f"{words}; the limit is {limit:g}x")
    if goal is Goal.NO_WORSE:
        yield _faster_or_cheaper(ratio, incumbent, challenger)


def _time_within(
    limit: float, ratio: Ratio | None, incumbent: Footprint, challenger: Footprint
) -> tuple[bool | None, str]:
    """Return whether the challenger takes at most this multiple of the incumbent's time, and that in words."""
    if challenger.free:
        return True, "no reranker takes no time"
    if ratio:
        holds = ratio.within(limit)
        return holds, f"takes {ratio} the time{', too noisy to judge' if holds is None else ''}"
    if incumbent.free:
        return None, "not measured (there is no ratio to no reranker; use max_p95_ms)"
    if incumbent.recorded or challenger.recorded:
        return None, "not measured (to time the two in turns, record again with the latency gates)"
    return None, "not measured"


def _faster_or_cheaper(ratio: Ratio | None, incumbent: Footprint, challenger: Footprint) -> Guardrail:
    """Being no worse is no reason to flip, unless something is gained."""
    faster: bool | None
    cheaper: bool | None
    if incumbent.free:
        faster, speed = False, "nothing is faster than no reranker"
    else:
        faster, speed = _time_within(FASTER, ratio, incumbent, challenger)

    before = incumbent.cost_per_1000
    now = challenger.cost_per_1000
    if before is not None and now is not None:
        cheaper, price = now < before, f"{dollars(now)} against {dollars(before)} for 1,000 queries"
    elif incumbent.free or (before is None and now is None):  # Two local models have no price.
        cheaper, price = False, "cost not measured"
    else:  # One known price leaves the question open.
        cheaper, price = None, "cost not measured"

    is_open = not (faster or cheaper) and None in (faster, cheaper)
    holds = None if is_open else bool(faster or cheaper)
    return Guardrail(name="faster or cheaper", holds=holds, text=f"{speed}; {price}")
