"""Scoring requests through the cache, so that a model runs only for what is missing."""

from __future__ import annotations

import random
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from rankgate.cache import Cache
from rankgate.candidates.lists import Candidates
from rankgate.files import digest_texts
from rankgate.progress import Progress
from rankgate.runs import Ranking, Run
from rankgate.scoring.keys import cache_key
from rankgate.scoring.scorer import Request, Result, Scorer

_SPOT_CHECKS = 3


def requests_for(candidates: Candidates) -> list[Request]:
    return [
        Request(each.query.text, candidates.texts(each.ids), name) for name, each in candidates.lists.items()
    ]


def to_run(candidates: Candidates, results: Sequence[Result]) -> Run:
    return {
        name: Ranking.by_score(each.ids, result.scores, result.probabilities)
        for (name, each), result in zip(candidates.lists.items(), results, strict=True)
    }


class _Slots(NamedTuple):
    """Where a request's scores live in the cache: by pair, or by whole list for a listwise scorer."""

    query: str
    documents: list[str]


class _Scores:
    """One scorer's rows in the cache."""

    def __init__(self, db: sqlite3.Connection, key: str, slots: Sequence[_Slots]) -> None:
        self._db, self._key = db, key
        select = "SELECT document, score, probability FROM scores WHERE scorer = ? AND query = ?"
        self.known: dict[str, dict[str, tuple[float, float | None]]] = {
            query: {row[0]: row[1:] for row in db.execute(select, (key, query))}
            for query in {slot.query for slot in slots}
        }

    def get(self, position: int, slots: _Slots) -> Result | None:
        known = self.known[slots.query]
        if not all(document in known for document in slots.documents):
            return None
        rows = [known[document] for document in slots.documents]
        probabilities = [row[1] for row in rows if row[1] is not None]
        return Result(position, [row[0] for row in rows], probabilities or None)

    def put(self, slots: _Slots, result: Result) -> None:
        values = zip_longest(result.scores, result.probabilities or ())
        rows = dict(zip(slots.documents, values, strict=True))
        self.known[slots.query] |= rows
        with self._db:
            self._db.executemany(
                "REPLACE INTO scores VALUES (?, ?, ?, ?, ?)",
                [(self._key, slots.query, document, *row) for document, row in rows.items()],
            )

    def discard(self) -> None:
        self.known = {query: {} for query in self.known}
        with self._db:
            self._db.execute("DELETE FROM scores WHERE scorer = ?", (self._key,))


@dataclass(frozen=True)
class Runner:
    scorer: Scorer
    cache: Cache
    progress: Progress
    preface: str = ""
    """Printed before a model runs, if one has to."""

    def score(self, requests: Sequence[Request]) -> list[Result]:
        """A result for each request, in order."""
        dependencies = self.scorer.dependencies()
        if dependencies is None:
            return sorted(self._live(requests), key=lambda result: result.position)
        key = cache_key(self.scorer, dependencies, self.cache)
        slots = [self._slots(request) for request in requests]
        with self.cache.lock(key), self.cache.database() as db:
            scores = _Scores(db, key, slots)
            if not dependencies.complete and not self._still_agrees(requests, slots, scores):
                self.progress.say(f"{self.scorer.name}: live scores differ from the cache; scoring again")
                scores.discard()
            missing = list(self._missing(requests, slots, scores))
            for result in self._live([request for request, _ in missing]):
                scores.put(missing[result.position][1], result)
            return [hit for position, slot in enumerate(slots) if (hit := scores.get(position, slot))]

    def _slots(self, request: Request) -> _Slots:
        docs = self.scorer.cut(request.docs)
        if self.scorer.traits.pointwise:
            return _Slots(digest_texts([request.query]), [digest_texts([doc]) for doc in docs])
        return _Slots(digest_texts([request.query, *docs]), [str(position) for position in range(len(docs))])

    def _missing(
        self, requests: Sequence[Request], slots: Sequence[_Slots], scores: _Scores
    ) -> Iterator[tuple[Request, _Slots]]:
        """What is left to score. A pair that occurs twice is asked for once."""
        covered = {query: set(known) for query, known in scores.known.items()}
        for request, slot in zip(requests, slots, strict=True):
            pairs = zip(slot.documents, request.docs, strict=True)
            if new := {document: text for document, text in pairs if document not in covered[slot.query]}:
                covered[slot.query].update(new)
                yield request._replace(docs=list(new.values())), _Slots(slot.query, list(new))

    def _still_agrees(self, requests: Sequence[Request], slots: Sequence[_Slots], scores: _Scores) -> bool:
        # Not seeded: a change that touches few queries should not hide behind the same sample for ever.
        cached = [
            hit for position, slot in enumerate(slots) if (hit := scores.get(position, slot)) and hit.scores
        ]
        sample = random.SystemRandom().sample(cached, min(_SPOT_CHECKS, len(cached)))
        noise = effective_noise(self.scorer, [hit.scores for hit in cached])
        return all(
            abs(before - now) <= noise
            for live in self.scorer.results([requests[hit.position] for hit in sample])
            for before, now in zip(sample[live.position].scores, live.scores, strict=True)
        )

    def _live(self, requests: Sequence[Request]) -> Iterator[Result]:
        if not requests:
            return
        self.progress.say(self.preface)
        self.scorer.load()
        pairs = sum(len(request.docs) for request in requests)
        with self.progress.task(f"scoring with {self.scorer.name}", pairs, "pairs") as advance:
            for result in self.scorer.results(requests):
                yield result
                advance(len(result.scores))


def effective_noise(scorer: Scorer, scores: Sequence[Sequence[float]]) -> float:
    """How far apart two scores may be and still count as the same.

    A default that suits logits would swallow every difference of a scorer whose scores are all tiny, so
    unless the user set it, it is at most a hundredth of the scores' range.
    """
    noise, filled = scorer.traits.noise, [each for each in scores if each]
    if scorer.settings.noise is not None or not filled:
        return noise
    return min(noise, (max(map(max, filled)) - min(map(min, filled))) / 100)
