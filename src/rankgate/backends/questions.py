"""What a strategy may ask a judge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Form: TypeAlias = Literal["yes-no", "rubric", "choice"]

YES_NO: dict[str, str | None] = {
    "true": "The answer, or the evidence, is stated or follows directly.",
    "false": "It is only on a related topic, or on another one.",
}
RUBRIC: dict[str, str | None] = {
    "off-topic": "It is about something else.",
    "related": "It is on the topic, but does not supply what is needed.",
    "partly": "It supplies part of what is needed.",
    "fully": "It supplies all that is needed.",
}


@dataclass(frozen=True)
class Question:
    form: Form
    text: str
    """Names its passage, because a judge may never see the question's own name."""
    options: dict[str, str | None]
    """Each allowed answer, and what it means if that needs saying."""


@dataclass(frozen=True)
class Prompt:
    """Questions that share what the judge reads."""

    query: str
    passages: dict[str, str] | str
    questions: dict[str, Question]

    @property
    def text(self) -> str:
        if isinstance(self.passages, str):
            return f"Query: {self.query}\n\nPassage: {self.passages}"
        listed = "\n\n".join(f"[{name}] {text}" for name, text in self.passages.items())
        return f"Query: {self.query}\n\nPassages:\n{listed}"


@dataclass(frozen=True)
class Answer:
    value: float = 0.0
    """From 0 to 1: P(true), or the expected level of a rubric over its highest."""
    probabilities: dict[str, float] | None = None
    """For a choice or a rubric: one for each option, where the judge gives them."""
    confidence: float | None = None

    @classmethod
    def of(
        cls, question: Question, probabilities: dict[str, float], confidence: float | None = None
    ) -> Answer:
        """Return the answer of a judge that gave a probability for each of the question's options."""
        shares = {option: to_unit_interval(probabilities[option]) for option in question.options}
        if not 0.5 < sum(shares.values()) < 1.5:
            raise ValueError("the probabilities do not add up to about 1")
        if question.form == "choice":
            confidence = max(shares.values()) if confidence is None else to_unit_interval(confidence)
            return cls(probabilities=shares, confidence=confidence)
        if question.form == "yes-no":
            return cls(shares["true"])
        expected_level = sum(level * share for level, share in enumerate(shares.values()))
        highest_level = len(shares) - 1
        return cls(min(1.0, expected_level / highest_level), shares)


Ask: TypeAlias = Callable[[Sequence[Prompt]], list[dict[str, Answer]]]
"""A judge: answers to every question of every prompt, or an error."""


def to_unit_interval(value: Any, highest: float = 1.0) -> float:
    """Return a reply's number on a scale of 0 to 1. Anything else is an error, and never a zero."""
    if type(value) not in (int, float) or not 0 <= value <= highest:
        raise ValueError(f"expected a number from 0 to {highest:g}")
    return float(value / highest)
