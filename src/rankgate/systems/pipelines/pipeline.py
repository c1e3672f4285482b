"""What the systems that find their own passages share: a pipeline in Python, and a search service."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rankgate.backends.calls import QueryFailedError, Request, Retrieved, ScoreResult
from rankgate.data.candidates import CandidateList, Candidates
from rankgate.runs import Ranking
from rankgate.systems.live import LiveSystem, ScorerSettings, ScoringError
from rankgate.systems.pipelines.returned import Asked, contexts
from rankgate.systems.system import Output, Score
from rankgate.words import queries, some


def refuse_scorers_keys(settings: ScorerSettings) -> None:
    """A pipeline has no scores, and what it returns is measured whole."""
    if unfit := [
        key for key in ("max_chars", "min_score", "noise", "ray") if getattr(settings, key) is not None
    ]:
        raise ValueError(f"kind {settings.kind} has no {some(unfit)}: it returns passages, and no scores")


class Pipeline(LiveSystem):
    """Its `run` ignores each request's documents, and answers with `passages`."""

    takes_candidates = False
    noun = "pipeline"

    def results(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        if requests:
            self.load()
            for result in self.run(requests):
                yield result._replace(passages=(result.passages or [])[: self.settings.top_n])

    def search(self, query: str) -> Sequence[Retrieved]:
        (result,) = self.results([Request(query, ())])
        return result.passages or []

    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        """Only the queries of `candidates` count. The output has lists of its own."""
        asked = [each.query for each in candidates.lists.values()]
        results = score(self, [Asked.of(query) for query in asked])
        found = [result.context for result in results if result.context] or contexts(
            asked, [result.passages or () for result in results]
        )
        lists = {
            query.id: CandidateList(replace(query, labels=labels, unmatched=[]), list(passages))
            for query, (_, passages, labels) in zip(asked, found, strict=True)
        }
        every = {key: each for context in found for key, each in context.passages.items()}
        returned = replace(
            candidates,
            lists=lists,
            passages={key: each.text for key, each in every.items()},
            metadata={key: each.metadata for key, each in every.items() if each.metadata},
            corpus_size=0,
        )
        run = {name: Ranking.as_listed(each.ids) for name, each in lists.items()}
        return Output(
            run,
            returned,
            0.0,
            self.cost_per_1000(results),
            results,
            cuts=True,
            made_by="pipeline",
            has_floor=False,
        )

    def failure(self, failed: Sequence[tuple[Request, QueryFailedError]]) -> ScoringError:
        names, first = some(request.name for request, _ in failed if request.name), failed[0][1]
        where = f" on {queries(len(failed))} ({names})" if names else ""
        remedy = (
            "A failed query is never left out of a mean. To say that nothing was found, return no passages."
        )
        return ScoringError(
            f"pipeline '{self.name}' failed{where}: {first.what}", remedy, detail=first.detail
        )
