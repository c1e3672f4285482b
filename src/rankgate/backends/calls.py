"""What is asked of a backend, and what it answers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

DROPPED = -math.inf
"""The score of a passage that a scorer dropped. Users' code, files and messages spell it None."""


class QueryFailedError(Exception):
    """One query got no usable answer. Others may still."""

    def __init__(self, what: str, detail: str = "") -> None:
        super().__init__(what)
        self.what, self.detail = what, detail


class Doc(str):
    """A candidate as a scorer gets it: its text, with its `id` and `metadata`."""

    id: str | None
    metadata: dict[str, Any]

    @classmethod
    def of(cls, text: str, id: str | None = None, metadata: Mapping[str, Any] | None = None) -> Doc:
        doc = cls(text)
        doc.id, doc.metadata = id, dict(metadata or {})
        return doc


def fields_of(doc: str) -> tuple[str | None, dict[str, Any]]:
    """A document's id and metadata. A plain string has neither."""
    return getattr(doc, "id", None), getattr(doc, "metadata", {})


class Retrieved(NamedTuple):
    """A passage that a pipeline returned. From a recording, only its size and hash are the real text's."""

    text: str
    id: str | None
    metadata: dict[str, Any]
    characters: int
    hash: str


class Request(NamedTuple):
    query: str
    docs: Sequence[str]
    name: str = ""
    """The query's id, for messages."""


class ScoreResult(NamedTuple):
    position: int
    """Which request this answers."""
    scores: Sequence[float]
    """What the documents are ranked by, in input order. A logit, where there is one."""
    probabilities: Sequence[float] | None = None
    usage: Mapping[str, float] | None = None
    """What the call took, such as tokens, and `cost` in dollars."""
    model: str | None = None
    """The version that a server says has answered."""
    signals: Mapping[str, float] | None = None
    """What a judge says of the whole list: `none`, `any`, and its `pick` with a `confidence`."""

    passages: Sequence[Retrieved] | None = None
    """What a pipeline returned, best first. It has no scores."""
    context: Any = None
    """From a pipeline's recording, which has no text to match: the passages with the labels that they met."""

    @property
    def reported(self) -> Sequence[float]:
        return self.scores if self.probabilities is None else self.probabilities

    def agrees_with(
        self, other: ScoreResult, close: Callable[[Sequence[float], Sequence[float]], bool]
    ) -> bool:
        """Whether both hold the same passages in one order, or drop the same and give the rest `close` scores."""
        if self.passages is not None or other.passages is not None:
            return [each.hash for each in self.passages or ()] == [each.hash for each in other.passages or ()]
        same_drops = [s == DROPPED for s in self.scores] == [s == DROPPED for s in other.scores]
        return same_drops and close(kept(self.scores), kept(other.scores))

    def as_message(self) -> dict[str, Any]:
        probabilities = self.probabilities and spelled(self.probabilities)
        return {"scores": spelled(self.scores), "probabilities": probabilities, "passages": self.passages}

    @classmethod
    def from_message(cls, message: Mapping[str, Any] | list[float | None], position: int = 0) -> ScoreResult:
        """From a reply of any release's process: that to `time`, or one item of that to `score`."""
        fields: Mapping[str, Any] = message if isinstance(message, Mapping) else {"scores": message}
        probabilities, passages = fields.get("probabilities"), fields.get("passages")
        return cls(
            position,
            unspelled(fields["scores"] or []),
            unspelled(probabilities) if probabilities else None,
            passages=None if passages is None else list(map(Retrieved._make, passages)),
        )


def results_from(reply: Sequence[Any]) -> list[ScoreResult]:
    """From a process's reply to `score`."""
    return [ScoreResult.from_message(message, position) for position, message in enumerate(reply)]


def kept(scores: Sequence[float]) -> list[float]:
    return [score for score in scores if score != DROPPED]


def spelled(scores: Sequence[float]) -> list[float | None]:
    return [None if score == DROPPED else score for score in scores]


def unspelled(scores: Sequence[float | None]) -> list[float]:
    return [DROPPED if score is None else score for score in scores]


class Response(NamedTuple):
    """A server's raw reply to one call."""

    body: str
    usage: Mapping[str, float]
    model: str | None


class ResponseLog(Protocol):
    def get(self, call: str) -> Response | None: ...

    def put(self, call: str, query: str, response: Response, *, readable: bool) -> None: ...
