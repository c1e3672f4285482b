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

_WINDOW = 64
_MAX_DEPTH = 4
_depth = ContextVar("depth", default=0)


class CascadeSettings(ScorerSettings):
    first: str | dict[str, Any]
    second: str | dict[str, Any]
    keep: PositiveInt = KEEP
    _parts: dict[str, Any] = PrivateAttr(default_factory=dict)

    def identity(self) -> dict[str, Any]:
        """What its parts are, and not what they are called."""
        return super().identity() | self._parts


class Cascade(Scorer):
    settings_type = CascadeSettings
    settings: CascadeSettings
    parts: Mapping[str, Scorer]
    engine = ("systems/judges/cascade.py",)

    def __init__(self, name: str, settings: CascadeSettings, home: Home) -> None:
        super().__init__(name, settings, home)
        self.parts = {role: self._part(role, getattr(settings, role)) for role in ("first", "second")}
        settings._parts = {role: part.settings.identity() for role, part in self.parts.items()}
        self.remote = any(part.remote for part in self.parts.values())

    @property
    def traits(self) -> Traits:
        return Traits(
            False, 0.0, 2.0, noise=self.noise(max(part.traits.noise for part in self.parts.values()))
        )

    def dependencies(self, *, fetch: bool = True) -> Dependencies | None:
        known = {
            role: found for role, part in self.parts.items() if (found := part.dependencies(fetch=fetch))
        }
        if len(known) < len(self.parts):
            return None
        return Dependencies(
            {f"{role}/{name}": path for role, each in known.items() for name, path in each.files.items()},
            [library for each in known.values() for library in each.libraries],
            all(each.complete for each in known.values()),
            parts=list(self.parts.values()),
        )

    def as_shipped(self) -> Self:
        twin = copy(self)
        twin.parts = {role: part.as_shipped() for role, part in self.parts.items()}
        return twin

    def load(self) -> None:
        for part in self.parts.values():
            part.load()

    def forecast(self, requests: Sequence[Request]) -> str:
        kept = [request._replace(docs=request.docs[: self.settings.keep]) for request in requests]
        return "\n".join(
            filter(None, [self.parts["first"].forecast(requests), self.parts["second"].forecast(kept)])
        )

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        first, second = (partial(_step, part) for part in self.parts.values())
        for start in range(0, len(requests), _WINDOW):
            for result in cascade(first, second, requests[start : start + _WINDOW], self.settings.keep):
                yield result._replace(position=start + result.position)

    def _part(self, role: str, spec: str | dict[str, Any]) -> Scorer:
        if _depth.get() >= _MAX_DEPTH:
            raise RankgateError(
                f"cascades are nested more than {_MAX_DEPTH} deep at '{self.name}'", "Break the loop."
            )
        token = _depth.set(_depth.get() + 1)
        try:
            part = (
                resolve(spec, self.home.folders[0])
                if isinstance(spec, str)
                else build(f"{self.name} ({role})", spec, self.home)
            )
        finally:
            _depth.reset(token)
        if not part.scorer:
            cause = f"the {role} part of '{self.name}' is a {'pipeline' if part.live else 'run'}"
            raise RankgateError(cause, "A cascade joins two scorers.")
        return part.scorer


def _step(part: Scorer, requests: Sequence[Request]) -> Iterator[ScoreResult]:
    """A part's results, each with its cost at that part's own price."""
    for result in part.results(requests):
        cost = cost_of(result.usage, part.settings.price)
        usage = {**(result.usage or {}), **({} if cost is None else {"cost": cost})}
        kept, scores = set(part.order(result)), enumerate(_in_unit_range(part, result))
        yield result._replace(scores=[score if i in kept else DROPPED for i, score in scores], usage=usage)


def _in_unit_range(part: Scorer, result: ScoreResult) -> Sequence[float]:
    """Keeps the order and, unlike a sigmoid, never rounds large logits into ties."""
    if result.probabilities in (None, result.scores) and (part.traits.low, part.traits.high) == (0, 1):
        return result.scores
    return [(1 + score / (1 + abs(score))) / 2 for score in result.scores]
