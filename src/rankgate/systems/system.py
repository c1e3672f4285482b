"""The one interface of whatever ranks: a scorer, a pipeline, a saved run, or the first stage's own order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

from rankgate.backends.calls import Doc, Request, ScoreResult
from rankgate.data.candidates import Candidates
from rankgate.errors import RankgateError
from rankgate.runs import Run, is_all_tied
from rankgate.systems.noise import Tolerance

if TYPE_CHECKING:
    from rankgate.systems.live import LiveSystem, ScorerSettings
    from rankgate.systems.scorers.scorer import Scorer

Score: TypeAlias = "Callable[[LiveSystem, list[Request]], list[ScoreResult]]"
"""Answers a scorer's requests in order: live, from the cache, from a recording or in another process."""
Maker: TypeAlias = Literal["scorer", "pipeline", "first stage"]


def requests_for(candidates: Candidates) -> list[Request]:
    """Return a request for each query. A passage that several lists hold is one object in all of them."""
    passages = {doc for listed in candidates.lists.values() for doc in listed.ids}
    docs = {doc: doc_of(candidates, doc) for doc in passages}
    return [
        Request(listed.query.text, [docs[doc] for doc in listed.ids], name)
        for name, listed in candidates.lists.items()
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
    made_by: Maker = "scorer"
    """What chose the order, and so is the first suspect when it gets worse."""
    has_floor: bool = True
    """Whether it starts from the first stage's candidates, so that their own order is a floor to measure it against.

    A pipeline does not. Nor does a saved run that the candidates were taken from.
    """
    pointwise: bool | None = None
    """Whether each passage's score depends on the query and that passage alone. None where nobody can say."""

    @property
    def has_lift(self) -> bool:
        """Whether it can be better or worse than its floor. The first stage's own order cannot."""
        return self.has_floor and self.made_by != "first stage"

    @cached_property
    def characters(self) -> dict[str, int]:
        """The size of what is returned for each query. A passage that is returned twice takes room twice."""
        results = dict(zip(self.candidates.lists, self.results, strict=False))
        sizes = {}
        for name, ranking in self.run.items():
            passages = results[name].passages if name in results else None
            if passages is None:
                sizes[name] = sum(map(len, self.candidates.texts(ranking.ids)))
            else:
                sizes[name] = sum(passage.characters for passage in passages)
        return sizes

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
        listed = one.candidates.lists[today]
        lists = {name: replace(listed, query=replace(listed.query, id=name))}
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
    """Anything that turns queries into ranked passages.

    Callers outside this package read what it needs from these members, and all else from its `Output`.
    """

    name: str
    settings: ScorerSettings
    takes_candidates = True
    """Whether it must be handed passages to rank. A pipeline finds its own."""
    is_free = False
    """Whether it does nothing at all, and so takes no time and needs no gate."""
    remote = False
    """Whether it calls a server. What follows from that is in the properties below."""

    @abstractmethod
    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        """Rank each query's passages. Whatever must be computed goes through `score`."""

    @property
    def live(self) -> LiveSystem | None:
        """Itself, if it can be asked new queries. A saved run cannot."""
        return None

    @property
    def scorer(self) -> Scorer | None:
        """Itself, if it can score any documents that it is handed."""
        return None

    @property
    def is_known_by_its_files(self) -> bool:
        """Whether its settings cannot tell it from another, as for a model in a folder, which has no revision."""
        return False

    @property
    def may_charge(self) -> bool:
        """Whether its calls can cost money, so that their responses are kept and an unknown price is worth saying."""
        return self.remote

    @property
    def can_change_unseen(self) -> bool:
        """Whether it can get slower or worse with no change in the repository."""
        return self.remote

    @property
    def noise_is_measured(self) -> bool:
        """Whether its allowance for noise is found by repeating calls. Others state theirs, or have no scores."""
        return self.remote and self.takes_candidates and self.settings.noise is None

    @property
    def allowance(self) -> float | None:
        """The gap between scores that counts as noise, where it is more than arithmetic explains."""
        return self.settings.noise

    @property
    def code_path(self) -> str:
        """Whose code computes the scores: the library's `stock` path, `rankgate`'s, or the scorer's `own`."""
        return "own"
