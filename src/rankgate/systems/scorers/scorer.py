"""What every scorer is. A kind implements `run`; `score`, `rank` and `rerank` are built on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from rankgate.backends.calls import DROPPED, Doc, Request, ScoreResult
from rankgate.data.candidates import Candidates
from rankgate.data.returned_passages import metadata_of
from rankgate.errors import RankgateError
from rankgate.runs import Ranking, best_first
from rankgate.systems.live import LiveSystem
from rankgate.systems.system import Output, Score, requests_for


class Scorer(LiveSystem):
    """A system that gives a score to each of the documents that it is handed."""

    def score(self, query: str, docs: Sequence[str]) -> list[float | None]:
        """Return one score for each document, in input order. None stands for one that is dropped."""
        result = self.answer(query, docs)
        kept = set(self.order(result))
        return [score if index in kept else None for index, score in enumerate(result.reported)]

    def rank(self, query: str, docs: Sequence[str], top_k: int | None = None) -> list[tuple[float, int]]:
        """Return `(score, original index)`, best first. Ties keep their order, and dropped ones are left out."""
        if top_k is not None and top_k < 0:
            raise RankgateError(f"top_k is {top_k}", "Give zero or more, or None for all documents.")
        result = self.answer(query, docs)
        return [(result.reported[index], index) for index in self.order(result)[:top_k]]

    def rerank(
        self, query: str, docs: Sequence[Mapping[str, Any]], top_k: int | None = None
    ) -> list[dict[str, Any]]:
        """Return copies of the dicts, best first, each with the `score` of its `text`."""
        if not all(isinstance(doc, Mapping) and "text" in doc for doc in docs):
            raise RankgateError("rerank takes dicts with a 'text' key", "For plain strings, use rank.")
        ranked = self.rank(query, [_as_doc(doc) for doc in docs], top_k)
        return [{**docs[index], "score": score} for score, index in ranked]

    def answer(self, query: str, docs: Sequence[str]) -> ScoreResult:
        """Return the checked result for one query."""
        if isinstance(docs, str) or not all(isinstance(text, str) for text in (query, *docs)):
            raise RankgateError("a scorer takes a query and a list of strings", "For dicts, use rerank.")
        (result,) = self.results([Request(query, list(docs))])
        return result

    def call_directly(self, query: str, docs: list[str]) -> ScoreResult:
        """Return the result of a call as the user's application would make it, with as little in between as can be."""
        (result,) = self.results([Request(query, docs)])
        return result

    def order(self, result: ScoreResult) -> list[int]:
        """Return the positions of the passages that it keeps, best first."""
        kept = [position for position in best_first(result.scores) if result.scores[position] != DROPPED]
        if self.settings.min_score is not None:
            reported = result.reported
            kept = [position for position in kept if reported[position] >= self.settings.min_score]
        return kept[: self.settings.top_n]

    def special_tokens(self) -> tuple[str, ...]:
        """Text that has a meaning of its own to the model, if that is known."""
        return ()

    @property
    def scorer(self) -> Self:
        return self

    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        results = score(self, requests_for(candidates))
        run = {}
        drops_passages = False
        for (name, listed), result in zip(candidates.lists.items(), results, strict=True):
            order = self.order(result)
            ids = [listed.ids[position] for position in order]
            scores = [result.scores[position] for position in order]
            probabilities = None
            if result.probabilities is not None:
                probabilities = [result.probabilities[position] for position in order]
            run[name] = Ranking(ids, scores, probabilities)
            if len(order) < len(listed.ids):
                drops_passages = True
        cost = self.cost_per_1000([result for result in results if result.scores])
        return Output(
            run,
            candidates,
            self.allowance,
            cost,
            results,
            cuts=drops_passages,
            pointwise=self.traits.pointwise,
        )

    def results(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        """Cut the passages, `run`, and check each answer."""
        asked = []
        for position, request in enumerate(requests):
            if request.docs:
                asked.append(position)
            else:
                yield ScoreResult(position, [])
        if not asked:
            return

        self.load()
        cut = [requests[position]._replace(docs=self.cut(requests[position].docs)) for position in asked]
        waiting = set(asked)
        for result in self.run(cut):
            position = asked[result.position]
            waiting.discard(position)
            self._check(requests[position], result.scores)
            yield result._replace(position=position)
        if waiting:
            raise self.fault(requests[min(waiting)], "gave no answer", "Every query needs scores.")

    def _check(self, request: Request, scores: Sequence[float]) -> None:
        if len(scores) != len(request.docs):
            what = f"returned {len(scores)} scores for {len(request.docs)} documents"
            raise self.fault(request, what, "Return one number for each document, in input order.")
        # From a model, minus infinity is an overflow. Only the user's code and a cascade can drop a passage.
        may_drop = self.is_code or bool(self.parts)
        for position, score in enumerate(scores, 1):
            if not math.isfinite(score) and not (score == DROPPED and may_drop):
                remedy = "Scores must be finite. Look for empty text, a division by zero or half precision."
                raise self.fault(request, f"returned {score} for document {position}", remedy)


def _as_doc(fields: Mapping[str, Any]) -> Any:
    text = fields["text"]
    if isinstance(text, Doc) or not isinstance(text, str):
        return text
    name = fields.get("id")
    return Doc.of(text, None if name is None else str(name), metadata_of(fields))
