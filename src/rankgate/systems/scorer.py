"""What every scorer is. A kind implements `run`; `score`, `rank` and `rerank` are built on it."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import FiniteFloat, NonNegativeFloat, PositiveFloat, PositiveInt

from rankgate.backends.calls import (
    DROPPED,
    Doc,
    QueryFailedError,
    Request,
    ResponseLog,
    ScoreResult,
    fields_of,
)
from rankgate.backends.price import Price, cost_of
from rankgate.config import Settings, Version
from rankgate.data.candidates import Candidates
from rankgate.data.returned_passages import metadata_of
from rankgate.errors import RankgateError
from rankgate.layout import Home
from rankgate.runs import Ranking, best_first
from rankgate.systems.noise import ARITHMETIC
from rankgate.systems.system import Output, Score, System, requests_for
from rankgate.words import queries, some


class ScoringError(RankgateError):
    """A scorer was ready to work, and failed on some input."""


class RaySettings(Settings):
    address: str = "local"
    actors: PositiveInt = 2
    cpus: PositiveFloat = 1
    gpus: NonNegativeFloat = 0
    """For each actor."""


CUTS = ("top_n", "min_score")
"""Settings that are applied to finished scores, which stay valid when these change."""


class ScorerSettings(Settings):
    version: Version = 1
    kind: str
    max_chars: PositiveInt | None = None
    top_n: PositiveInt | None = None
    min_score: FiniteFloat | None = None
    noise: NonNegativeFloat | None = None
    recorded: bool = False
    price: Price | None = None
    ray: RaySettings | None = None

    transport: ClassVar[frozenset[str]] = frozenset({"version", "noise", "recorded", "price", "ray"})
    """Settings that cannot change a score."""
    operational: ClassVar[frozenset[str]] = frozenset()
    """Settings that may move a score within noise, but do not make it another scorer."""

    def identity(self) -> dict[str, Any]:
        """Stored in users' files and compared later, so a setting added in a release must default to None."""
        return self.model_dump(mode="json", exclude={*self.transport, *self.operational}, exclude_none=True)


@dataclass(frozen=True)
class Traits:
    """What a scorer claims of itself. The cache and the invariants rely on it."""

    pointwise: bool = True
    low: float = -math.inf
    high: float = math.inf
    probabilities: bool = False
    noise: float = ARITHMETIC
    confidence: bool = False


@dataclass(frozen=True)
class Dependencies:
    """What decides a scorer's scores, besides its settings and the texts."""

    files: dict[str, Path] = field(default_factory=dict)
    libraries: Sequence[str] = ()
    complete: bool = True
    """If not, a few cached scores are checked live on each run."""
    parts: Sequence[Scorer] = ()
    reusable: bool = True
    """If not, as for the user's own server, every run scores live, unless it resumes one that was killed."""


class Scorer(System):
    """Cheap to build: nothing heavy is imported or read until `load`."""

    settings_type: ClassVar[type[ScorerSettings]] = ScorerSettings
    recipe: ClassVar[int] = 1
    """Raised when a release changes what a kind computes, which outdates recorded scores."""
    engine: ClassVar[tuple[str, ...]] = ()
    """Patterns for the other files of rankgate that compute the kind's scores."""

    is_code: ClassVar[bool] = False
    """Whether it is the user's own code."""
    noun: ClassVar[str] = "scorer"

    log: ResponseLog | None = None
    parts: Mapping[str, Scorer] = {}
    """The scorers that it is made of, by their roles."""

    def __init__(self, name: str, settings: ScorerSettings, home: Home) -> None:
        self.name, self.settings, self.home = name, settings, home
        self.reads: dict[str, str] = {}
        """The hashes of the files that it has been seen to read."""

    @abstractmethod
    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        """Answer each request once, in any order. None is empty, and the documents are already cut."""

    def load(self) -> None:
        """Get ready to score. Does nothing the second time."""

    def dependencies(self, *, fetch: bool = True) -> Dependencies | None:
        """None when they are unknown, and so nothing may be cached. Without `fetch`, what is on disk."""
        return None

    def leaves(self) -> dict[str, Scorer]:
        """The scorers that do the work: this one, or its parts, each under a prefix such as `first/`."""
        nested = {
            f"{role}/{rest}": leaf
            for role, part in self.parts.items()
            for rest, leaf in part.leaves().items()
        }
        return nested or {"": self}

    @property
    def sees_fields(self) -> bool:
        """Whether a document's id and metadata can change its score."""
        return any(part.is_code for part in self.leaves().values())

    @property
    def watched(self) -> bool:
        """Whether every file that it reads is known, from `dependencies` or from `newly_opened`."""
        return True

    def newly_opened(self) -> list[Path]:
        """The files and folders that it has read since this was last asked."""
        return []

    def variables_read(self) -> Collection[str]:
        """The environment variables that the user's own modules have asked for by name."""
        return ()

    def imported_modules(self) -> Collection[str]:
        """The top-level modules of other people's that the user's code imports."""
        return ()

    def calls_for(self, request: Request) -> tuple[int, int]:
        """About how many calls the query takes, and how many bytes they send."""
        return 1, 0

    @contextmanager
    def saving_to(self, log: ResponseLog) -> Iterator[None]:
        self.log = log
        try:
            yield
        finally:
            self.log = None

    def description(self) -> dict[str, Any]:
        """What another process needs to build this scorer."""
        settings = self.settings.model_dump(mode="json", exclude_unset=True)
        return {"name": self.name, "settings": settings, "home": list(map(str, self.home.folders))}

    def forecast(self, requests: Sequence[Request]) -> str:
        """What these requests are likely to cost, if they cost anything."""
        return ""

    def special_tokens(self) -> tuple[str, ...]:
        """Text that has a meaning of its own to the model, if that is known."""
        return ()

    def as_shipped(self) -> Self:
        """This scorer as the user's application runs it."""
        return self

    @property
    def scorer(self) -> Self:
        return self

    @property
    def allowance(self) -> float | None:
        return self.settings.noise if self.traits.noise == ARITHMETIC else self.traits.noise

    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        results = score(self, requests_for(candidates))
        run, cuts = {}, False
        for (name, each), result in zip(candidates.lists.items(), results, strict=True):
            order, probabilities = self.order(result), result.probabilities
            run[name] = Ranking(
                [each.ids[i] for i in order],
                [result.scores[i] for i in order],
                None if probabilities is None else [probabilities[i] for i in order],
            )
            cuts = cuts or len(order) < len(each.ids)
        cost = self.cost_per_1000([result for result in results if result.scores])
        return Output(run, candidates, self.allowance, cost, results, cuts)

    def cost_per_1000(self, results: Sequence[ScoreResult]) -> float | None:
        costs = [cost_of(result.usage, self.settings.price) for result in results]
        return None if None in costs or not costs else 1000 * sum(filter(None, costs)) / len(costs)

    def order(self, result: ScoreResult) -> list[int]:
        """The positions of the passages that it keeps, best first."""
        scores, reported, least = result.scores, result.reported, self.settings.min_score
        kept = [
            i for i in best_first(scores) if scores[i] != DROPPED and (least is None or reported[i] >= least)
        ]
        return kept[: self.settings.top_n]

    @property
    def traits(self) -> Traits:
        return Traits(noise=self.noise(ARITHMETIC))

    def noise(self, default: float) -> float:
        return default if self.settings.noise is None else self.settings.noise

    def cut(self, docs: Sequence[str]) -> list[str]:
        if (most := self.settings.max_chars) is None:
            return list(docs)
        return [doc if len(doc) <= most else Doc.of(doc[:most], *fields_of(doc)) for doc in docs]

    def results(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        """`run`, with passages cut and every answer checked."""
        asked = [position for position, request in enumerate(requests) if request.docs]
        yield from (
            ScoreResult(position, []) for position, request in enumerate(requests) if not request.docs
        )
        if not asked:
            return
        self.load()
        waiting = set(asked)
        for result in self.run([requests[i]._replace(docs=self.cut(requests[i].docs)) for i in asked]):
            position = asked[result.position]
            waiting.discard(position)
            self._check(requests[position], result.scores)
            yield result._replace(position=position)
        if waiting:
            raise self.fault(requests[min(waiting)], "gave no answer", "Every query needs scores.")

    def score(self, query: str, docs: Sequence[str]) -> list[float | None]:
        """One score for each document, in input order. None for one that is dropped."""
        kept = set(self.order(result := self.answer(query, docs)))
        return [score if index in kept else None for index, score in enumerate(result.reported)]

    def rank(self, query: str, docs: Sequence[str], top_k: int | None = None) -> list[tuple[float, int]]:
        """`(score, original index)`, best first. Ties keep their input order, and dropped ones are left out."""
        if top_k is not None and top_k < 0:
            raise RankgateError(f"top_k is {top_k}", "Give zero or more, or None for all documents.")
        result = self.answer(query, docs)
        return [(result.reported[index], index) for index in self.order(result)[:top_k]]

    def rerank(
        self, query: str, docs: Sequence[Mapping[str, Any]], top_k: int | None = None
    ) -> list[dict[str, Any]]:
        """Copies of the dicts, best first, each with the `score` of its `text`."""
        if not all(isinstance(doc, Mapping) and "text" in doc for doc in docs):
            raise RankgateError("rerank takes dicts with a 'text' key", "For plain strings, use rank.")
        ranked = self.rank(query, [_as_doc(doc) for doc in docs], top_k)
        return [{**docs[index], "score": score} for score, index in ranked]

    def answer(self, query: str, docs: Sequence[str]) -> ScoreResult:
        if isinstance(docs, str) or not all(isinstance(text, str) for text in (query, *docs)):
            raise RankgateError("a scorer takes a query and a list of strings", "For dicts, use rerank.")
        (result,) = self.results([Request(query, list(docs))])
        return result

    def fault(self, request: Request, what: str, remedy: str, detail: str = "") -> ScoringError:
        where = f" on query '{request.name}'" if request.name else ""
        return ScoringError(f"{self.noun} '{self.name}' {what}{where}", remedy, detail=detail)

    def failure(self, failed: Sequence[tuple[Request, QueryFailedError]]) -> ScoringError:
        names, first = some(request.name for request, _ in failed if request.name), failed[0][1]
        cause = (
            f"scorer '{self.name}' failed on {queries(len(failed))}{names and f' ({names})'}: {first.what}"
        )
        remedy = "A failed query is never left out of a mean. The next run repeats only those that failed."
        return ScoringError(cause, remedy, detail=first.detail)

    def _check(self, request: Request, scores: Sequence[float]) -> None:
        if len(scores) != len(request.docs):
            what = f"returned {len(scores)} scores for {len(request.docs)} documents"
            raise self.fault(request, what, "Return one number for each document, in input order.")
        for position, score in enumerate(scores, 1):
            # From a model, minus infinity is an overflow.
            if not math.isfinite(score) and not (score == DROPPED and (self.is_code or self.parts)):
                remedy = "Scores must be finite. Look for empty text, a division by zero or half precision."
                raise self.fault(request, f"returned {score} for document {position}", remedy)


def _as_doc(fields: Mapping[str, Any]) -> Any:
    text, name = fields["text"], fields.get("id")
    if isinstance(text, Doc) or not isinstance(text, str):
        return text
    return Doc.of(text, name if name is None else str(name), metadata_of(fields))
