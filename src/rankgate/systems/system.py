"""The one interface of whatever ranks: a scorer, a pipeline, a saved run, or the first stage's own order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from rankgate.backends.calls import Doc, Request, ScoreResult
from rankgate.data.candidates import Candidates
from rankgate.errors import RankgateError
from rankgate.runs import Run, is_all_tied
from rankgate.systems.noise import Tolerance

if TYPE_CHECKING:
    from rankgate.systems.scorer import Scorer, ScorerSettings

Score: TypeAlias = "Callable[[Scorer, list[Request]], list[ScoreResult]]"
"""Answers a scorer's requests in order: live, from the cache, from a recording or in another process."""


def requests_for(candidates: Candidates) -> list[Request]:
    listed = {doc for each in candidates.lists.values() for doc in each.ids}
    docs = {doc: doc_of(candidates, doc) for doc in listed}
    return [
        Request(each.query.text, [docs[doc] for doc in each.ids], name)
        for name, each in candidates.lists.items()
    ]


def doc_of(candidates: Candidates, passage: str) -> Doc:
    return Doc.of(candidates.passages[passage], passage, candidates.metadata.get(passage))


@dataclass(frozen=True)
class Output:
    """What a system made of a dataset."""

    run: Run
    candidates: Candidates
    """The queries, with the texts and labels of the passages that `run` names."""
    allowance: float | None = None
    cost_per_1000: float | None = None
    """Dollars for 1,000 queries. None if that is unknown."""
    results: Sequence[ScoreResult] = field(default_factory=list)
    """A scorer's whole answers, in the order of the lists, before `top_n` and `min_score`."""
    cuts: bool = False
    """Whether it chooses what is handed on: it is a pipeline, or dropped a passage, which `run` then lacks."""
    is_the_stage: bool = False
    """Whether it is a saved run that the candidates were taken from, so that their order is no floor for it."""

    @cached_property
    def characters(self) -> dict[str, int]:
        """The size of what is returned for each query. A passage that is returned twice takes room twice."""
        whole = {name: each.passages for name, each in zip(self.candidates.lists, self.results, strict=False)}
        return {
            name: sum(each.characters for each in passages)
            if (passages := whole.get(name)) is not None
            else sum(map(len, self.candidates.texts(ranking.ids)))
            for name, ranking in self.run.items()
        }

    @cached_property
    def tolerance(self) -> Tolerance:
        return Tolerance.of((ranking.scores for ranking in self.run.values()), self.allowance)

    def on(self, candidates: Candidates) -> Output:
        """The same rankings for fewer queries, or under other labels."""
        results = zip(self.candidates.lists, self.results, strict=False)
        return replace(
            self,
            run={name: ranking for name, ranking in self.run.items() if name in candidates.lists},
            candidates=candidates,
            results=[result for name, result in results if name in candidates.lists],
        )

    def only(self, name: str) -> Output:
        """Return one query's ranking under this id, which may be one that the query had before."""
        today = self.candidates.todays_id(name)
        one = self.on(self.candidates.only([today]))
        if today == name:
            return one
        each = one.candidates.lists[today]
        lists = {name: replace(each, query=replace(each.query, id=name))}
        run = {name: one.run[today]} if one.run else {}
        return replace(one, run=run, candidates=replace(one.candidates, lists=lists))

    def require_an_order(self, name: str) -> Output:
        if not self.cuts and is_all_tied(self.run):
            raise RankgateError(
                f"{name} gives every passage of a query the same score: all its scores are tied",
                "Its metrics would only repeat the first stage's. Look for a fallback value, a swallowed "
                "error or saturated scores.",
            )
        return self


class System(ABC):
    name: str
    settings: ScorerSettings
    remote = False
    retrieves = False
    """True for a pipeline, which finds its own passages and needs no candidates."""
    reranks = True
    """False for the first stage's own order, which takes no time and adds no lift."""

    @abstractmethod
    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        """Rank each query's passages. Whatever must be computed goes through `score`."""

    @property
    def scorer(self) -> Scorer | None:
        """What can be called on new text. A saved run has nothing."""
        return None

    @property
    def allowance(self) -> float | None:
        """The gap between scores that counts as noise, where it is more than arithmetic explains."""
        return self.settings.noise

    @property
    def code_path(self) -> str:
        """Whose code computes the scores: the library's `stock` path, `rankgate`'s, or the scorer's `own`."""
        return "own"
