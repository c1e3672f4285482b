"""What the systems that find their own passages share: a pipeline in Python, and a search service."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rankgate.backends.calls import QueryFailedError, Request, Retrieved, ScoreResult
from rankgate.data.candidates import CandidateList, Candidates
from rankgate.runs import Ranking
from rankgate.systems.live import LiveSystem, ScorerSettings, ScoringError
from rankgate.systems.pipelines.returned import PipelineRequest, contexts
from rankgate.systems.system import Output, Score
from rankgate.words import queries, some


def refuse_scorers_keys(settings: ScorerSettings) -> None:
    """Refuse the settings that only a scorer has. A pipeline has no scores, and its output is measured whole."""
    scorers_keys = ("max_chars", "min_score", "noise", "ray")
    unfit = [key for key in scorers_keys if getattr(settings, key) is not None]
    if unfit:
        raise ValueError(f"kind {settings.kind} has no {some(unfit)}: it returns passages, and no scores")


class Pipeline(LiveSystem):
    """Its `run` ignores each request's documents, and answers with `passages`."""

    takes_candidates = False
    noun = "pipeline"

    def results(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        if requests:
            self.load()
            for result in self.run(requests):
                passages = result.passages or []
                yield result._replace(passages=passages[: self.settings.top_n])

    def search(self, query: str) -> Sequence[Retrieved]:
        (result,) = self.results([Request(query, ())])
        return result.passages or []

    def rank_lists(self, candidates: Candidates, score: Score) -> Output:
        """Ask each query of `candidates`, whose passages are ignored. The output has lists of its own."""
        asked = [listed.query for listed in candidates.lists.values()]
        results = score(self, [PipelineRequest.of(query) for query in asked])
        # Results from a recording have no text to match labels with, and bring their contexts along.
        found = [result.context for result in results if result.context]
        if not found:
            found = contexts(asked, [result.passages or () for result in results])

        lists = {}
        passages: dict[str, Retrieved] = {}
        for query, context in zip(asked, found, strict=True):
            labelled = replace(query, labels=context.labels, unmatched=[])
            lists[query.id] = CandidateList(labelled, list(context.passages))
            passages.update(context.passages)
        returned = replace(
            candidates,
            lists=lists,
            passages={key: passage.text for key, passage in passages.items()},
            metadata={key: passage.metadata for key, passage in passages.items() if passage.metadata},
            corpus_size=0,
        )
        run = {name: Ranking.as_listed(listed.ids) for name, listed in lists.items()}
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
        names = some(request.name for request, _ in failed if request.name)
        _, first = failed[0]
        where = f" on {queries(len(failed))} ({names})" if names else ""
        remedy = (
            "A failed query is never left out of a mean. To say that nothing was found, return no passages."
        )
        return ScoringError(
            f"pipeline '{self.name}' failed{where}: {first.what}", remedy, detail=first.detail
        )
