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
        self.what = what
        self.detail = detail


class Doc(str):
    """A candidate as a scorer gets it: its text, with its `id` and `metadata`."""

    id: str | None
    metadata: dict[str, Any]

    @classmethod
    def of(cls, text: str, id: str | None = None, metadata: Mapping[str, Any] | None = None) -> Doc:
        doc = cls(text)
        doc.id = id
        doc.metadata = dict(metadata or {})
        return doc


def fields_of(doc: str) -> tuple[str | None, dict[str, Any]]:
    """Return a document's id and metadata. A plain string has neither."""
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
        """The probabilities if there are any, and otherwise the scores."""
        return self.scores if self.probabilities is None else self.probabilities

    def agrees_with(
        self, other: ScoreResult, close: Callable[[Sequence[float], Sequence[float]], bool]
    ) -> bool:
        """Return whether two results are the same.

        Pipelines must have returned the same passages in the same order. Scorers must have dropped the same
        passages, and given the rest `close` scores.
        """
        if self.passages is not None or other.passages is not None:
            our_hashes = [passage.hash for passage in self.passages or ()]
            their_hashes = [passage.hash for passage in other.passages or ()]
            return our_hashes == their_hashes
        our_drops = [score == DROPPED for score in self.scores]
        their_drops = [score == DROPPED for score in other.scores]
        return our_drops == their_drops and close(without_dropped(self.scores), without_dropped(other.scores))

    def as_message(self) -> dict[str, Any]:
        """Return the result as one process sends it to another."""
        probabilities = self.probabilities and dropped_to_none(self.probabilities)
        return {
            "scores": dropped_to_none(self.scores),
            "probabilities": probabilities,
            "passages": self.passages,
        }

    @classmethod
    def from_message(cls, message: Mapping[str, Any] | list[float | None], position: int = 0) -> ScoreResult:
        """Read a process's reply to `time`, or one item of its reply to `score`. It may run any release."""
        fields: Mapping[str, Any] = message if isinstance(message, Mapping) else {"scores": message}
        scores = none_to_dropped(fields["scores"] or [])
        probabilities = None
        if fields.get("probabilities"):
            probabilities = none_to_dropped(fields["probabilities"])
        passages = None
        if fields.get("passages") is not None:
            passages = [Retrieved._make(passage) for passage in fields["passages"]]
        return cls(position, scores, probabilities, passages=passages)


def results_from(reply: Sequence[Any]) -> list[ScoreResult]:
    """Return the results in a process's reply to `score`."""
    return [ScoreResult.from_message(message, position) for position, message in enumerate(reply)]


def without_dropped(scores: Sequence[float]) -> list[float]:
    """Return the scores of the passages that were not dropped."""
    return [score for score in scores if score != DROPPED]


def dropped_to_none(scores: Sequence[float]) -> list[float | None]:
    """Return the scores as users and JSON spell them, with None for `DROPPED`."""
    return [None if score == DROPPED else score for score in scores]


def none_to_dropped(scores: Sequence[float | None]) -> list[float]:
    """Return the scores with `DROPPED` for None."""
    return [DROPPED if score is None else score for score in scores]


class Response(NamedTuple):
    """A server's raw reply to one call."""

    body: str
    usage: Mapping[str, float]
    model: str | None


class ResponseLog(Protocol):
    """Where replies are kept, by the hash of their call, so that a call need not be made again."""

    def get(self, call: str) -> Response | None: ...

    def put(self, call: str, query: str, response: Response, *, readable: bool) -> None: ...
