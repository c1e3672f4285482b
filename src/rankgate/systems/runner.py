"""Scoring requests through the cache, so that a model runs only for what is missing."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from rankgate.backends.calls import DROPPED, Request, Response, ScoreResult, without_dropped
from rankgate.backends.price import Price, cost_of
from rankgate.cache import Cache
from rankgate.files import digest_texts
from rankgate.progress import Progress
from rankgate.systems.cache.keys import cache_key
from rankgate.systems.cache.reads import changed_since, files_read
from rankgate.systems.cache.score_cache import (
    Mark,
    Responses,
    Scores,
    Slots,
    is_by_list,
    keep_by_list,
    make_room,
)
from rankgate.systems.live import Dependencies, LiveSystem
from rankgate.systems.noise import Tolerance

_SPOT_CHECKS = 3


class _NotByPairError(Exception):
    """The scorer dropped a passage, or turned out to order whole lists: a pair's fate depends on its list."""


@dataclass
class Tally:
    """What a runner's calls have taken so far. What serving the lists would cost is in their results."""

    reused: int = 0
    """Scores that came from the cache."""
    oldest: float | None = None
    """The greatest age among those, in seconds."""
    charges: list[float | None] = field(default_factory=list)
    """For each response that a server really sent, in dollars."""
    reads: dict[str, str] = field(default_factory=dict)
    """The files that the user's code read to make the scores, each with its hash."""

    @property
    def spent(self) -> float | None:
        """In dollars. None if the price of any call is unknown."""
        return None if None in self.charges else sum(filter(None, self.charges), 0.0)


class _Billed(NamedTuple):
    """Counts each response on its way into the log."""

    log: Responses | None
    price: Price | None
    tally: Tally

    def get(self, call: str) -> Response | None:
        return self.log.get(call) if self.log else None

    def put(self, call: str, query: str, response: Response, *, readable: bool) -> None:
        self.tally.charges.append(cost_of(response.usage, self.price))
        if self.log:
            self.log.put(call, query, response, readable=readable)


@dataclass(frozen=True)
class Runner:
    scorer: LiveSystem
    cache: Cache
    progress: Progress
    preface: str = ""
    """Printed before a model runs, if one has to."""

    cached: bool = True
    session: str = ""
    """Processes with the same session share even the scores that may not be cached."""
    tally: Tally = field(default_factory=Tally)

    def score(self, requests: Sequence[Request]) -> list[ScoreResult]:
        """A result for each request, in order."""
        dependencies = self.scorer.dependencies() if self.scorer.takes_candidates else None
        if dependencies is None:
            with self._saving_to(None):
                return self._for_this_run(requests)
        key = cache_key(self.scorer, dependencies, self.cache)
        with self.cache.lock(key), self.cache.database() as db, self.cache.database("responses") as raw:
            make_room(self.cache, db, raw, key, self.scorer)
            fresh, reusing = (Responses(raw, key, reuse=reuse) for reuse in (False, True))
            if not self.cached:
                with self._saving_to(fresh):
                    return self._for_this_run(requests)
            if _is_reusable(dependencies):
                return self._through_cache(requests, db, key, fresh, reusing, dependencies.complete)
            texts = (text for request in requests for text in (request.query, *request.docs))
            mark = Mark(db, key, digest_texts(texts))
            forget = partial(reusing.forget, {request.query for request in requests})
            if not mark.interrupted:
                forget()
            with mark.at_work(), self._saving_to(reusing):
                results = self._for_this_run(requests)
            forget()
            return results

    def _for_this_run(self, requests: Sequence[Request]) -> list[ScoreResult]:
        """Scores that no later run may use."""
        if not self.scorer.takes_candidates or not (self.session and self.cached):
            return sorted(self._live(requests), key=lambda result: result.position)
        cache = self.cache.session(self.session, str(self.scorer.home))
        key, slots = cache_key(self.scorer, Dependencies(), cache), self._slots(requests, by_pair=False)
        with cache.lock(key), cache.database() as db:
            return self._fill(Scores(db, key, self.scorer, slots), slots)

    def _through_cache(
        self,
        requests: Sequence[Request],
        db: Connection,
        key: str,
        fresh: Responses,
        reusing: Responses,
        complete: bool,
    ) -> list[ScoreResult]:
        scorer, by_pair = self.scorer, self.scorer.traits.pointwise and not is_by_list(db, key)
        slots = self._slots(requests, by_pair=by_pair)
        scores, mark = Scores(db, key, scorer, slots), Mark(db, key)
        # A run that was killed had just checked, and a paid call should not be made twice.
        resuming = scorer.remote and mark.interrupted and any(_missing(slots, scores))
        with self._saving_to(fresh):
            stale = bool(changed_since(scores.reads, scorer, self.cache))
            if not (stale or complete or resuming) and (stale := not self._still_agrees(slots, scores)):
                self.progress.say(f"{scorer.name}: live scores differ from the cache; scoring again")
        if stale:
            scores.discard()
            if not by_pair:
                keep_by_list(db, key)
            reusing.forget()
        if ages := scores.ages(slots):
            self.tally.reused += len(ages)
            self.tally.oldest = max(self.tally.oldest or 0.0, max(ages))
        if not any(_missing(slots, scores)):
            return self._fill(scores, slots)
        with mark.at_work(), self._saving_to(reusing):
            try:
                results = self._fill(scores, slots, by_pair=by_pair)
            except _NotByPairError:
                keep_by_list(db, key)
                slots = self._slots(requests, by_pair=False)
                results = self._fill(scores := Scores(db, key, scorer, slots), slots)
        reusing.forget()
        if changed_since(scores.reads, scorer, self.cache):  # Edited meanwhile: nobody knows which was read.
            scores.discard()
        return results

    def _slots(self, requests: Sequence[Request], *, by_pair: bool) -> list[Slots]:
        of = partial(Slots.of, by_pair=by_pair, fields=self.scorer.sees_fields)
        return [of(ask._replace(docs=self.scorer.cut(ask.docs))) for ask in requests]

    def _fill(self, scores: Scores, slots: Sequence[Slots], *, by_pair: bool = False) -> list[ScoreResult]:
        """Scores what is missing, and answers every request from the cache."""
        missing = list(_missing(slots, scores))
        for result in self._live([each.request for each in missing]):
            if by_pair and (DROPPED in result.scores or not self.scorer.traits.pointwise):
                raise _NotByPairError
            scores.note_reads(self.tally.reads)  # First, so that no score is ever saved without them.
            scores.put(missing[result.position], result)
        self.tally.reads.update(scores.reads)
        return [hit for position, slot in enumerate(slots) if (hit := scores.get(position, slot))]

    def _still_agrees(self, slots: Sequence[Slots], scores: Scores) -> bool:
        # Not seeded: a change that touches few queries should not hide behind the same sample for ever.
        cached = [
            hit for position, slot in enumerate(slots) if (hit := scores.get(position, slot)) and hit.scores
        ]
        sample = random.SystemRandom().sample(cached, min(_SPOT_CHECKS, len(cached)))
        tolerance = Tolerance.of([without_dropped(hit.scores) for hit in cached], self.scorer.allowance)
        return all(
            live.agrees_with(sample[live.position], tolerance.covers_all)
            for live in self.scorer.results([slots[hit.position].request for hit in sample])
        )

    @contextmanager
    def _saving_to(self, log: Responses | None) -> Iterator[None]:
        with ExitStack() as stack:
            for part in self.scorer.leaves().values():
                stack.enter_context(part.saving_to(_Billed(log, part.settings.price, self.tally)))
            yield

    def _live(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        if not requests:
            return
        self.progress.say(self.preface)
        self.progress.say(self.scorer.forecast(requests))
        if self.scorer.settings.ray:
            from rankgate.systems.ray_pool import score_on_ray

            results = score_on_ray(self.scorer, requests, self.cache, self.tally.reads)
        else:
            self.scorer.load()
            results = self.scorer.results(requests)
        scorer = self.scorer
        if scorer.takes_candidates:
            pairs = sum(len(request.docs) for request in requests)
            task = self.progress.task(f"scoring with {scorer.name}", pairs, "pairs")
        else:
            task = self.progress.task(f"running {scorer.name}", len(requests), "queries")
        with task as advance:
            for result in results:
                # A pipeline is never cached, so what it reads matters only to a recording.
                if scorer.settings.recorded or scorer.takes_candidates:
                    self.tally.reads.update(files_read(scorer, self.cache))
                yield result
                advance(len(result.scores) if scorer.takes_candidates else 1)


def _is_reusable(dependencies: Dependencies) -> bool:
    parts = (part.dependencies() for part in dependencies.parts)
    return dependencies.reusable and all(each and _is_reusable(each) for each in parts)


def _missing(slots: Sequence[Slots], scores: Scores) -> Iterator[Slots]:
    """What is left to score. A pair that occurs twice is asked for once."""
    covered = {query: set(known) for query, known in scores.known.items()}
    for request, query, documents in slots:
        pairs = zip(documents, request.docs, strict=True)
        if new := {document: text for document, text in pairs if document not in covered[query]}:
            covered[query].update(new)
            yield Slots(request._replace(docs=list(new.values())), query, list(new))
