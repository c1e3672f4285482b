"""A probe's figures, and which way each of them is worse."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from rankgate.stored import Record
from rankgate.words import suggest

ProbeName = Literal[
    "nothing-relevant", "calibration", "confidence", "negation", "order", "ties", "repeatability"
]


class ProbeFigure(NamedTuple):
    probe: str
    better: int
    """+1 if more is better, -1 if less is."""


FIGURES = {
    "auroc": ProbeFigure("nothing-relevant", +1),
    "none_auroc": ProbeFigure("nothing-relevant", +1),
    "any_auroc": ProbeFigure("nothing-relevant", +1),
    "false_accept_rate": ProbeFigure("nothing-relevant", -1),
    "ece": ProbeFigure("calibration", -1),
    "confidence_ece": ProbeFigure("confidence", -1),
    "pick_accuracy": ProbeFigure("confidence", +1),
    "paired_accuracy": ProbeFigure("negation", +1),
    "reversed_top_changes": ProbeFigure("order", -1),
    "tied_top_share": ProbeFigure("ties", -1),
    "zero_score_share": ProbeFigure("ties", -1),
    "ndcg_tie_range": ProbeFigure("ties", -1),
    "standard_gap": ProbeFigure("ties", +1),
    "mean_drift": ProbeFigure("repeatability", -1),
    "repeat_top_changes": ProbeFigure("repeatability", -1),
}
"""Those that can be gated. Others, such as the threshold, are only shown."""


SAMPLED = {
    "auroc": "nothing-relevant AUROC",
    "paired_accuracy": "negation",
    "reversed_top_changes": "top changes on reversal",
    "reversed_score_change": "score change on reversal",
}
"""The figures that have intervals, with their names in words."""


def _known_figure(name: str) -> str:
    if name not in FIGURES:
        raise ValueError(f"unknown figure '{name}'. {suggest(name, FIGURES)}")
    return name


FigureName = Annotated[str, AfterValidator(_known_figure)]


class Reading(Record):
    """What one probe found."""

    probe: str = ""
    size: int
    figures: dict[str, float]
    curves: dict[str, list[list[float]]] = {}
    samples: dict[str, dict[str, float]] = Field(default={}, exclude=True)
    """For a figure that is a mean: its value for each query or pair, by a hash. Intervals need them; no file does."""

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:.4g}" for name, value in self.figures.items())


def worsening(figure: str, before: float, now: float) -> float:
    return FIGURES[figure].better * (before - now)
