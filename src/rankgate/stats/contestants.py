"""From measured systems to the verdicts between them. Every command and gate that gives one comes through here."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from rankgate.metrics.evaluate import Evaluation
from rankgate.metrics.measures import Metric
from rankgate.stats.comparison import Comparison
from rankgate.stats.label_evidence import with_judges
from rankgate.stats.statistics import Difference
from rankgate.stats.verdict import Goal, Inference, compare

QueryKeys = Sequence[Sequence[Hashable]]
"""For each dataset, what each of its queries is known by in all of them."""


class Contestant(NamedTuple):
    name: str
    evaluations: Sequence[Evaluation]
    """One for each dataset."""
    models: Collection[str] = ()
    """Those that it is made of. It cannot win on labels that they made."""
    lift: float | None = None
    """What it adds to the first stage, if it starts from one."""


def difference(
    challenger: Contestant, incumbent: Contestant, metric: Metric, keys: QueryKeys | None = None
) -> Difference:
    pairs = zip(incumbent.evaluations, challenger.evaluations, strict=True)
    return Difference([Comparison(before, now).deltas(metric) for before, now in pairs], keys)


def verdicts(
    incumbent: Contestant,
    challengers: Sequence[Contestant],
    metric: Metric,
    margin: float,
    goal: Goal = Goal.BETTER,
    *,
    judges: Collection[str] = (),
    keys: QueryKeys | None = None,
    basis: str = "all",
) -> list[Inference]:
    """Return the verdict on quality for each challenger. `judges` are the models that made any of the labels."""
    differences = [
        (challenger.name, difference(challenger, incumbent, metric, keys)) for challenger in challengers
    ]
    lifts = {side.name: side.lift for side in (incumbent, *challengers) if side.lift is not None}
    inferences = compare(incumbent.name, differences, metric, margin, goal, lifts=lifts, basis=basis)
    return [
        with_judges(inference, judges, incumbent.models, challenger.models)
        for inference, challenger in zip(inferences, challengers, strict=True)
    ]
