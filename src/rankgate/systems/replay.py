"""Runs that need no model: the first stage's own order, and a saved run file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rankgate.backends.calls import Request, ScoreResult
from rankgate.data.candidates import Candidates
from rankgate.data.formats.trec import read_run, require_overlap
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.layout import Home
from rankgate.runs import Ranking, Run
from rankgate.systems.live import ScorerSettings
from rankgate.systems.scorers.scorer import Scorer
from rankgate.systems.system import Output, Score, System
from rankgate.words import queries, some

FIRST_STAGE = "first-stage"
_LEAST_DEPTH = 10


class KeepOrder(Scorer):
    """No reranker, for an application that wants to treat that like any other scorer."""

    def __init__(self) -> None:
        super().__init__(FIRST_STAGE, ScorerSettings(kind=FIRST_STAGE), Home(()))

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        for position, request in enumerate(requests):
            yield ScoreResult(position, Ranking.as_listed(request.docs).scores)


@dataclass
class NoReranker(System):
    name: str
    settings: ScorerSettings
    is_free = True
    code_path = "replay"

    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        return Output(candidates.floor, candidates, 0.0, cost_per_1000=0.0, made_by="first stage")


class RunFileSettings(ScorerSettings):
    path: str
    within_candidates: bool | None = None
    """Leave out the passages that the first stage lacks, though the figures are then not the run's own."""


@dataclass
class Replay(System):
    name: str
    settings: RunFileSettings
    path: Path
    code_path = "replay"

    @property
    def is_whole(self) -> bool:
        return not self.settings.within_candidates

    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        """Return the file's order of each query's candidates. A query that the file lacks stays missing.

        Candidates that the file leaves out go last, unless the candidates were taken from this very run.
        """
        saved = read_run(self.path)
        if candidates.lists:
            require_overlap(candidates.labels, saved, self.path)
        if self.is_whole:
            self._require_its_passages(saved, candidates)
        content = digest({query: ranking.ids for query, ranking in saved.items()})
        is_first_stage = self.is_whole and content in candidates.sources.values()
        run = {}
        for name, listed in candidates.lists.items():
            if name in saved:
                run[name] = _ranking_of_candidates(
                    saved[name], listed.ids, append_unranked=not is_first_stage
                )
        return Output(run, candidates, self.allowance or 0.0, has_floor=not is_first_stage)

    def _require_its_passages(self, saved: Run, candidates: Candidates) -> None:
        """A run may go deeper than the lists, but down to their depth it must be replayed as it was published."""
        lacking = {}
        total = 0
        for name, listed in candidates.lists.items():
            if name not in saved:
                continue
            depth = max(len(listed.ids), _LEAST_DEPTH)
            top = saved[name].ids[:depth]
            total += len(top)
            absent = set(top).difference(listed.ids, listed.query.excluded)
            if absent:
                lacking[name] = len(absent)
        if lacking:
            raise RankgateError(
                f"'{self.name}' cannot be replayed: {sum(lacking.values()):,} of its top {total:,} passages are not "
                f"among the first stage's candidates, in {queries(len(lacking))} ({some(lacking, 3)})",
                "Make the run the first stage, so that the other scorers rerank its passages: --first-stage RUN, or "
                "`{kind: run, path: [RUN, ...]}` under first_stages, with a top_k that holds them all. To measure only "
                "its order of these candidates, set `within_candidates: true` in a scorer's file of kind run.",
                path=self.path,
            )


def _ranking_of_candidates(saved: Ranking, candidate_ids: Sequence[str], *, append_unranked: bool) -> Ranking:
    """Return the saved ranking with only these candidates. Any that are appended tie below its lowest score."""
    scores = dict(zip(saved.ids, saved.scores, strict=True))
    wanted = set(candidate_ids)
    ranked = [doc for doc in scores if doc in wanted]
    unranked = [doc for doc in candidate_ids if doc not in scores] if append_unranked else []
    lowest = saved.scores[-1]
    below = lowest - max(1.0, abs(lowest))
    return Ranking(ranked + unranked, [scores[doc] for doc in ranked] + [below] * len(unranked))
