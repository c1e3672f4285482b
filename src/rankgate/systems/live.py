"""What scorers and pipelines share: they can be loaded and asked, and say what their answers depend on."""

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
    Doc,
    QueryFailedError,
    Request,
    ResponseLog,
    ScoreResult,
    fields_of,
)
from rankgate.backends.price import Price, cost_of
from rankgate.config import Settings, Version
from rankgate.errors import RankgateError
from rankgate.layout import Home
from rankgate.systems.noise import ARITHMETIC
from rankgate.systems.system import System
from rankgate.words import queries, some


class ScoringError(RankgateError):
    """A scorer was ready to work, and failed on some input."""


class RaySettings(Settings):
    address: str = "local"
    actors: PositiveInt = 2
    cpus: PositiveFloat = 1
    gpus: NonNegativeFloat = 0
    """For each actor."""


OUTPUT_FILTERS = ("top_n", "min_score")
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
        """Return the settings that make it this scorer and no other.

        They are stored in users' files and compared later, so a setting added in a release must default to None.
        """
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
    parts: Sequence[LiveSystem] = ()
    reusable: bool = True
    """If not, as for the user's own server, every run scores live, unless it resumes one that was killed."""


class LiveSystem(System):
    """Cheap to build: nothing heavy is imported or read until `load`."""

    settings_type: ClassVar[type[ScorerSettings]] = ScorerSettings
    recipe: ClassVar[int] = 1
    """A version number. It goes up when a release changes what a kind computes, which outdates recorded scores."""
    engine: ClassVar[tuple[str, ...]] = ()
    """Patterns for the other files of rankgate that compute the kind's scores."""

    is_code: ClassVar[bool] = False
    """Whether it is the user's own code."""
    noun: ClassVar[str] = "scorer"

    log: ResponseLog | None = None
    parts: Mapping[str, LiveSystem] = {}
    """The scorers that it is made of, by their roles."""

    def __init__(self, name: str, settings: ScorerSettings, home: Home) -> None:
        self.name = name
        self.settings = settings
        self.home = home
        self.reads: dict[str, str] = {}
        """The hashes of the files that it has been seen to read."""

    @abstractmethod
    def results(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        """Load, `run` and check each answer."""

    @abstractmethod
    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        """Answer each request once, in any order. No request is empty, and the documents are already cut."""

    def load(self) -> None:
        """Get ready to score. Does nothing the second time."""

    def dependencies(self, *, fetch: bool = True) -> Dependencies | None:
        """Return what decides its scores, or None if that is unknown, and so nothing may be cached.

        Without `fetch`, return only what is on disk.
        """
        return None

    def leaves(self) -> dict[str, LiveSystem]:
        """Return the scorers that do the work: this one, or its parts, each under a prefix such as `first/`."""
        if not self.parts:
            return {"": self}
        leaves = {}
        for role, part in self.parts.items():
            for prefix, leaf in part.leaves().items():
                leaves[f"{role}/{prefix}"] = leaf
        return leaves

    @property
    def sees_fields(self) -> bool:
        """Whether a document's id and metadata can change its score."""
        return any(part.is_code for part in self.leaves().values())

    @property
    def watched(self) -> bool:
        """Whether every file that it reads is known, from `dependencies` or from `newly_opened`."""
        return True

    def newly_opened(self) -> list[Path]:
        """Return the files and folders that it has read since this was last asked."""
        return []

    def variables_read(self) -> Collection[str]:
        """Return the environment variables that the user's own modules have asked for by name."""
        return ()

    def imported_modules(self) -> Collection[str]:
        """Return the third-party top-level modules that the user's code imports."""
        return ()

    def calls_for(self, request: Request) -> tuple[int, int]:
        """Return about how many calls the query takes, and how many bytes they send."""
        return 1, 0

    @contextmanager
    def saving_to(self, log: ResponseLog) -> Iterator[None]:
        self.log = log
        try:
            yield
        finally:
            self.log = None

    def description(self) -> dict[str, Any]:
        """Return what another process needs to build this scorer."""
        settings = self.settings.model_dump(mode="json", exclude_unset=True)
        home = [str(folder) for folder in self.home.folders]
        return {"name": self.name, "settings": settings, "home": home}

    def forecast(self, requests: Sequence[Request]) -> str:
        """Return a line on what these requests are likely to cost, if they cost anything."""
        return ""

    def as_shipped(self) -> Self:
        """Return this scorer as the user's application runs it."""
        return self

    def is_told_apart_by_its_key(self, dependencies: Dependencies | None) -> bool:
        """Whether two commits' versions of it are the same if their cache keys are. A server serves both."""
        return bool(dependencies and dependencies.complete) or self.remote

    @property
    def live(self) -> Self:
        return self

    @property
    def allowance(self) -> float | None:
        return self.settings.noise if self.traits.noise == ARITHMETIC else self.traits.noise

    def cost_per_1000(self, results: Sequence[ScoreResult]) -> float | None:
        """Return the dollars that 1,000 such queries cost, or None if any cost is unknown."""
        costs = [cost_of(result.usage, self.settings.price) for result in results]
        if not costs or None in costs:
            return None
        return 1000 * sum(cost for cost in costs if cost) / len(costs)

    @property
    def traits(self) -> Traits:
        return Traits(noise=self.noise(ARITHMETIC))

    def noise(self, default: float) -> float:
        """Return the `noise` setting, or else the kind's default."""
        return default if self.settings.noise is None else self.settings.noise

    def cut(self, docs: Sequence[str]) -> list[str]:
        """Return the documents cut to `max_chars`, each with its id and metadata."""
        limit = self.settings.max_chars
        if limit is None:
            return list(docs)
        return [doc if len(doc) <= limit else Doc.of(doc[:limit], *fields_of(doc)) for doc in docs]

    def fault(self, request: Request, what: str, remedy: str, detail: str = "") -> ScoringError:
        """Return the error for one query that went wrong."""
        where = f" on query '{request.name}'" if request.name else ""
        return ScoringError(f"{self.noun} '{self.name}' {what}{where}", remedy, detail=detail)

    def failure(self, failed: Sequence[tuple[Request, QueryFailedError]]) -> ScoringError:
        """Return the error for all the queries that failed, with the first one's cause."""
        names = some(request.name for request, _ in failed if request.name)
        which = f" ({names})" if names else ""
        _, first = failed[0]
        cause = f"scorer '{self.name}' failed on {queries(len(failed))}{which}: {first.what}"
        remedy = "A failed query is never left out of a mean. The next run repeats only those that failed."
        return ScoringError(cause, remedy, detail=first.detail)
