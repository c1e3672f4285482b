"""What a verdict becomes when some of its queries have no labels, or a model made them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rankgate.data.labels import Labels
from rankgate.stats.agreement import Agreement
from rankgate.stats.audit import Corrected
from rankgate.stats.drift import Drift
from rankgate.stats.statistics import Bound, Difference
from rankgate.stats.verdict import Goal, Inference, Verdict, rule, shares_against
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
    judges: set[str] = set()
    for of_query in labels:
        judges.update(of_query.judges.values())
    return sorted(judges)


def models_in(identity: Mapping[str, Any]) -> list[str]:
    """Return the models and code that a system is made of, as the `judge` column would name them."""
    names = []
    for key in ("model", "code"):
        name = identity.get(key)
        if isinstance(name, str):
            names.append(name)
    for value in identity.values():
        if isinstance(value, Mapping):
            names += models_in(value)
    return names


def with_judges(
    inference: Inference, judges: Collection[str], incumbent: Iterable[str], challenger: Iterable[str]
) -> Inference:
    """Name the judges, and let neither side win on labels that its own models made."""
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
    """Return the inference with the unlabelled queries in its bound. They never count towards "better".

    `worst` and `best` hold every query: the labelled as measured, and the others at either extreme.
    """
    update: dict[str, Any] = {"drift": drift}
    if inference.goal is Goal.NO_WORSE or not inference.queries:
        bound = Bound(worst.bound.lower, best.bound.upper)
        update |= {"safe_low": bound.low, "safe_high": bound.high, "queries_to_settle": None}
        if inference.goal is Goal.NO_WORSE:
            shares = shares_against(bound, inference.margin, inference.goal)
            risks = [share * inference.challengers for share in shares]
            update["verdict"] = rule(0, bound, inference.margin, inference.goal, risks)
            update["withheld"] = None
    return inference.model_copy(update=update)


def without_labels(inference: Inference) -> Inference:
    """Return the inference for when no query has a label: inconclusive, with the widest bound."""
    update: dict[str, Any] = {
        "queries": 0,
        "ties": 0,
        "repeats": 0,
        "lifts": {},
        "queries_to_settle": None,
        "best_bet": None,
        "chance": None,
        "risk": None,
        "safe_low": -1.0,
        "safe_high": 1.0,
        "verdict": Verdict.INCONCLUSIVE,
    }
    return inference.model_copy(update=update)


def audited(inference: Inference, labelling: Labelling, *, required: bool) -> Inference:
    """Return the inference, with its verdict replaced or withheld as people's answers and unjudged passages say."""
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
    losers_extra_unjudged = -gap if adopts else gap
    if labelling.pooled and inference.judges and losers_extra_unjudged > _UNEVEN:
        return withheld(inference, "unjudged")
    return inference
