"""What a verdict becomes when some of its queries have no labels, or a model made them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rankgate.data.labels import Labels
from rankgate.stats.agreement import Agreement
from rankgate.stats.audit import Corrected
from rankgate.stats.drift import Drift
from rankgate.stats.statistics import Bound, Difference
from rankgate.stats.verdict import Goal, Inference, Verdict, rule, wrong_side
from rankgate.stored import Record

_UNEVEN = 0.01
"""From this gap between two sides' unjudged shares, a pooled dataset is unfair to one of them."""


class Labelling(Record):
    """The labels behind a decision."""

    unjudged: dict[str, float]
    """For each side, the share of its top 10 that has no label."""
    pooled: bool
    """Whether whole top 10s were graded, so that an unjudged passage is only one that nobody has looked at."""
    agreement: Agreement | None = None
    corrected: Corrected | None = None


def judges_of(labels: Iterable[Labels]) -> list[str]:
    return sorted({judge for each in labels for judge in each.judges.values()})


def models_in(identity: Mapping[str, Any]) -> list[str]:
    """The models and code that a system is made of, as the `judge` column would name them."""
    nested = [name for value in identity.values() if isinstance(value, Mapping) for name in models_in(value)]
    return [*(value for key in ("model", "code") if isinstance(value := identity.get(key), str)), *nested]


def on_labels_of(
    inference: Inference, judges: Collection[str], incumbent: Iterable[str], challenger: Iterable[str]
) -> Inference:
    """Names the judges, and lets neither side win on labels that its own models made."""
    inference = inference.model_copy(update={"judges": list(judges)})
    winner = {Verdict.ADOPT: challenger, Verdict.REJECT: incumbent}.get(inference.verdict, ())
    return withheld(inference, "own labels") if made_the_labels(winner, judges) else inference


def made_the_labels(models: Iterable[str], judges: Iterable[str]) -> bool:
    """Whether any of a system's models is among the judges."""

    def short(name: str) -> str:  # A router puts the vendor before a model's name, and a path its folders.
        return name.rstrip("/").rpartition("/")[2].casefold()

    return bool({short(name) for name in models} & {short(name) for name in judges})


def withheld(inference: Inference, why: str) -> Inference:
    return inference.model_copy(update={"verdict": Verdict.INCONCLUSIVE, "withheld": why})


def with_unlabelled(inference: Inference, worst: Difference, best: Difference, drift: Drift) -> Inference:
    """`worst` and `best` hold every query: the labelled as measured, and the others at either extreme.

    They never count towards "better".
    """
    update: dict[str, Any] = {"drift": drift}
    if inference.goal is Goal.NO_WORSE or not inference.queries:
        bound = Bound(worst.bound.lower, best.bound.upper)
        update |= {"safe_low": bound.low, "safe_high": bound.high, "queries_to_settle": None}
        if inference.goal is Goal.NO_WORSE:
            risks = [
                share * inference.challengers for share in wrong_side(bound, inference.margin, inference.goal)
            ]
            update |= {"verdict": rule(0, bound, inference.margin, inference.goal, risks), "withheld": None}
    return inference.model_copy(update=update)


def without_labels(inference: Inference) -> Inference:
    """What is known when no query has a label: nothing."""
    nothing = dict.fromkeys(("queries_to_settle", "best_bet", "chance", "risk"))
    unknown = {"safe_low": -1.0, "safe_high": 1.0, "verdict": Verdict.INCONCLUSIVE}
    return inference.model_copy(
        update={"queries": 0, "ties": 0, "repeats": 0, "lifts": {}, **nothing, **unknown}
    )


def audited(inference: Inference, labelling: Labelling, *, required: bool) -> Inference:
    """What people's answers, and the holes in a pool, leave of a verdict."""
    corrected = labelling.corrected
    if corrected and corrected.verdict is not Verdict.INCONCLUSIVE:
        # The audit covers the labelled queries only, so it cannot settle the worst case of the others.
        open_ended = (
            inference.goal is Goal.NO_WORSE and inference.drift and inference.safe_low <= -inference.margin
        )
        if (required or inference.withheld) and not open_ended:
            return inference.model_copy(update={"verdict": corrected.verdict, "withheld": "by people"})
    if inference.verdict is Verdict.INCONCLUSIVE:
        return inference
    adopts = inference.verdict is Verdict.ADOPT
    if corrected and adopts and corrected.contradicts:
        return withheld(inference, "contradicted")
    if corrected and required:
        return withheld(inference, "not audited")
    gap = labelling.unjudged[inference.challenger] - labelling.unjudged[inference.incumbent]
    if labelling.pooled and inference.judges and (-gap if adopts else gap) > _UNEVEN:
        return withheld(inference, "unjudged")
    return inference
