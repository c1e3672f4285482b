"""Two scorers in a row: a cheap one over every candidate, and a costly one over its best."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import Any, Self

from pydantic import PositiveInt, PrivateAttr

from rankgate.backends.calls import DROPPED, Request, ScoreResult
from rankgate.backends.price import cost_of
from rankgate.errors import RankgateError
from rankgate.layout import Home
from rankgate.systems.judges.cascade import KEEP, cascade
from rankgate.systems.live import Dependencies, ScorerSettings, Traits
from rankgate.systems.scorers.scorer import Scorer
from rankgate.systems.specs import build, resolve

_QUERIES_AT_A_TIME = 64
_MAX_DEPTH = 4
_depth = ContextVar("depth", default=0)


class CascadeSettings(ScorerSettings):
    first: str | dict[str, Any]
    second: str | dict[str, Any]
    keep: PositiveInt = KEEP
    _parts: dict[str, Any] = PrivateAttr(default_factory=dict)

    def identity(self) -> dict[str, Any]:
        """Return the settings with what its parts are, and not what they are called."""
        return super().identity() | self._parts


class Cascade(Scorer):
    settings_type = CascadeSettings
    settings: CascadeSettings
    parts: Mapping[str, Scorer]
    engine = ("systems/judges/cascade.py",)

    def __init__(self, name: str, settings: CascadeSettings, home: Home) -> None:
        super().__init__(name, settings, home)
        self.parts = {role: self._build_part(role, getattr(settings, role)) for role in ("first", "second")}
        settings._parts = {role: part.settings.identity() for role, part in self.parts.items()}
        self.remote = any(part.remote for part in self.parts.values())

    @property
    def traits(self) -> Traits:
        noisiest = max(part.traits.noise for part in self.parts.values())
        return Traits(pointwise=False, low=0.0, high=2.0, noise=self.noise(noisiest))

    def dependencies(self, *, fetch: bool = True) -> Dependencies | None:
        by_role = {role: part.dependencies(fetch=fetch) for role, part in self.parts.items()}
        files = {}
        libraries: list[str] = []
        complete = True
        for role, dependencies in by_role.items():
            if dependencies is None:
                return None
            for name, path in dependencies.files.items():
                files[f"{role}/{name}"] = path
            libraries += dependencies.libraries
            complete = complete and dependencies.complete
        return Dependencies(files, libraries, complete, parts=list(self.parts.values()))

    def as_shipped(self) -> Self:
        twin = copy(self)
        twin.parts = {role: part.as_shipped() for role, part in self.parts.items()}
        return twin

    def load(self) -> None:
        for part in self.parts.values():
            part.load()

    def forecast(self, requests: Sequence[Request]) -> str:
        kept = [request._replace(docs=request.docs[: self.settings.keep]) for request in requests]
        forecasts = [self.parts["first"].forecast(requests), self.parts["second"].forecast(kept)]
        return "\n".join(forecast for forecast in forecasts if forecast)

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        first = partial(_score_with, self.parts["first"])
        second = partial(_score_with, self.parts["second"])
        for start in range(0, len(requests), _QUERIES_AT_A_TIME):
            batch = requests[start : start + _QUERIES_AT_A_TIME]
            for result in cascade(first, second, batch, self.settings.keep):
                yield result._replace(position=start + result.position)

    def _build_part(self, role: str, spec: str | dict[str, Any]) -> Scorer:
        if _depth.get() >= _MAX_DEPTH:
            raise RankgateError(
                f"cascades are nested more than {_MAX_DEPTH} deep at '{self.name}'", "Break the loop."
            )
        token = _depth.set(_depth.get() + 1)
        try:
            if isinstance(spec, str):
                part = resolve(spec, self.home.folders[0])
            else:
                part = build(f"{self.name} ({role})", spec, self.home)
        finally:
            _depth.reset(token)
        if not part.scorer:
            cause = f"the {role} part of '{self.name}' is a {'pipeline' if part.live else 'run'}"
            raise RankgateError(cause, "A cascade joins two scorers.")
        return part.scorer


def _score_with(part: Scorer, requests: Sequence[Request]) -> Iterator[ScoreResult]:
    """Yield a part's results, each with its cost at that part's own price."""
    for result in part.results(requests):
        usage = dict(result.usage or {})
        cost = cost_of(result.usage, part.settings.price)
        if cost is not None:
            usage["cost"] = cost
        kept = set(part.order(result))
        unit_scores = _in_unit_range(part, result)
        scores = [score if index in kept else DROPPED for index, score in enumerate(unit_scores)]
        yield result._replace(scores=scores, usage=usage)


def _in_unit_range(part: Scorer, result: ScoreResult) -> Sequence[float]:
    """Return the scores on a scale from 0 to 1.

    This keeps the order and, unlike a sigmoid, never rounds large logits into ties.
    """
    if result.probabilities in (None, result.scores) and (part.traits.low, part.traits.high) == (0, 1):
        return result.scores
    return [(1 + score / (1 + abs(score))) / 2 for score in result.scores]
