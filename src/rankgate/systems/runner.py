"""Scoring requests through the cache, so that a model runs only for what is missing."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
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
    Responses,
    Scores,
    Slots,
    UnfinishedWork,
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
        if None in self.charges:
            return None
        return sum((charge for charge in self.charges if charge), 0.0)


class _BillingLog(NamedTuple):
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
    """Answers one system's requests: from the cache where that is safe, and otherwise live."""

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
        """Return a result for each request, in order."""
        dependencies = self.scorer.dependencies() if self.scorer.takes_candidates else None
        if dependencies is None:
            with self._saving_to(None):
                return self._score_for_this_run(requests)
        key = cache_key(self.scorer, dependencies, self.cache)
        with self.cache.lock(key), self.cache.database() as db, self.cache.database("responses") as raw:
            make_room(self.cache, db, raw, key, self.scorer)
            fresh = Responses(raw, key, reuse=False)
            reusing = Responses(raw, key, reuse=True)
            if not self.cached:
                with self._saving_to(fresh):
                    return self._score_for_this_run(requests)
            if _is_reusable(dependencies):
                return self._score_through_cache(requests, db, key, fresh, reusing, dependencies.complete)
            return self._score_resumably(requests, db, key, reusing)

    def _score_resumably(
        self, requests: Sequence[Request], db: Connection, key: str, reusing: Responses
    ) -> list[ScoreResult]:
        """Score for this run alone. Saved responses are used only if this very work was interrupted."""
        texts = []
        for request in requests:
            texts += [request.query, *request.docs]
        mark = UnfinishedWork(db, key, digest_texts(texts))
        queries = {request.query for request in requests}
        if not mark.interrupted:
            reusing.forget(queries)
        with mark.at_work(), self._saving_to(reusing):
            results = self._score_for_this_run(requests)
        reusing.forget(queries)
        return results

    def _score_for_this_run(self, requests: Sequence[Request]) -> list[ScoreResult]:
        """Return scores that no later run may use. The processes of one session share them."""
        is_shared = self.scorer.takes_candidates and self.session and self.cached
        if not is_shared:
            return sorted(self._score_live(requests), key=lambda result: result.position)
        cache = self.cache.session(self.session, str(self.scorer.home))
        key = cache_key(self.scorer, Dependencies(), cache)
        slots = self._slots(requests, by_pair=False)
        with cache.lock(key), cache.database() as db:
            return self._fill(Scores(db, key, self.scorer, slots), slots)

    def _score_through_cache(
        self,
        requests: Sequence[Request],
        db: Connection,
        key: str,
        fresh: Responses,
        reusing: Responses,
        complete: bool,
    ) -> list[ScoreResult]:
        """Discard the cached scores if they are stale, and then score what is missing."""
        scorer = self.scorer
        by_pair = scorer.traits.pointwise and not is_by_list(db, key)
        slots = self._slots(requests, by_pair=by_pair)
        scores = Scores(db, key, scorer, slots)
        mark = UnfinishedWork(db, key)

        # A run that was killed had just checked, and a paid call should not be made twice.
        resuming = scorer.remote and mark.interrupted and any(_missing(slots, scores))
        with self._saving_to(fresh):
            stale = self._is_stale(slots, scores, spot_check=not complete and not resuming)
        if stale:
            scores.discard()
            if not by_pair:
                keep_by_list(db, key)
            reusing.forget()

        self._count_reused(slots, scores)
        if not any(_missing(slots, scores)):
            return self._fill(scores, slots)

        with mark.at_work(), self._saving_to(reusing):
            try:
                results = self._fill(scores, slots, by_pair=by_pair)
            except _NotByPairError:
                keep_by_list(db, key)
                slots = self._slots(requests, by_pair=False)
                scores = Scores(db, key, scorer, slots)
                results = self._fill(scores, slots)
        reusing.forget()
        if changed_since(scores.reads, scorer, self.cache):  # Edited meanwhile: nobody knows which was read.
            scores.discard()
        return results

    def _is_stale(self, slots: Sequence[Slots], scores: Scores, *, spot_check: bool) -> bool:
        """Whether something that the scorer read has changed, or a spot check gives other scores."""
        if changed_since(scores.reads, self.scorer, self.cache):
            return True
        if spot_check and not self._passes_spot_check(slots, scores):
            self.progress.say(f"{self.scorer.name}: live scores differ from the cache; scoring again")
            return True
        return False

    def _count_reused(self, slots: Sequence[Slots], scores: Scores) -> None:
        ages = scores.ages(slots)
        if ages:
            self.tally.reused += len(ages)
            self.tally.oldest = max(self.tally.oldest or 0.0, max(ages))

    def _slots(self, requests: Sequence[Request], *, by_pair: bool) -> list[Slots]:
        fields = self.scorer.sees_fields
        slots = []
        for request in requests:
            cut = request._replace(docs=self.scorer.cut(request.docs))
            slots.append(Slots.of(cut, by_pair=by_pair, fields=fields))
        return slots

    def _fill(self, scores: Scores, slots: Sequence[Slots], *, by_pair: bool = False) -> list[ScoreResult]:
        """Score what is missing, and answer every request from the cache."""
        missing = list(_missing(slots, scores))
        for result in self._score_live([slot.request for slot in missing]):
            if by_pair and (DROPPED in result.scores or not self.scorer.traits.pointwise):
                raise _NotByPairError
            scores.note_reads(self.tally.reads)  # First, so that no score is ever saved without them.
            scores.put(missing[result.position], result)
        self.tally.reads.update(scores.reads)
        return _cached_results(slots, scores)

    def _passes_spot_check(self, slots: Sequence[Slots], scores: Scores) -> bool:
        """Whether a few of the cached lists get the same scores live."""
        cached = [result for result in _cached_results(slots, scores) if result.scores]
        # Not seeded: a change that touches few queries should not hide behind the same sample for ever.
        sample = random.SystemRandom().sample(cached, min(_SPOT_CHECKS, len(cached)))
        tolerance = Tolerance.of([without_dropped(result.scores) for result in cached], self.scorer.allowance)
        requests = [slots[result.position].request for result in sample]
        return all(
            live.agrees_with(sample[live.position], tolerance.covers_all)
            for live in self.scorer.results(requests)
        )

    @contextmanager
    def _saving_to(self, log: Responses | None) -> Iterator[None]:
        with ExitStack() as stack:
            for part in self.scorer.leaves().values():
                stack.enter_context(part.saving_to(_BillingLog(log, part.settings.price, self.tally)))
            yield

    def _score_live(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        """Run the system, show progress, and yield its results in any order."""
        if not requests:
            return
        system = self.scorer
        self.progress.say(self.preface)
        self.progress.say(system.forecast(requests))
        if system.settings.ray:
            from rankgate.systems.ray_pool import score_on_ray

            results = score_on_ray(system, requests, self.cache, self.tally.reads)
        else:
            system.load()
            results = system.results(requests)
        if system.takes_candidates:
            pairs = sum(len(request.docs) for request in requests)
            task = self.progress.task(f"scoring with {system.name}", pairs, "pairs")
        else:
            task = self.progress.task(f"running {system.name}", len(requests), "queries")
        with task as advance:
            for result in results:
                # A pipeline is never cached, so what it reads matters only to a recording.
                if system.settings.recorded or system.takes_candidates:
                    self.tally.reads.update(files_read(system, self.cache))
                yield result
                advance(len(result.scores) if system.takes_candidates else 1)


def _is_reusable(dependencies: Dependencies) -> bool:
    """Whether a later run may use the scores, which each of the parts must allow too."""
    if not dependencies.reusable:
        return False
    for part in dependencies.parts:
        part_dependencies = part.dependencies()
        if not part_dependencies or not _is_reusable(part_dependencies):
            return False
    return True


def _cached_results(slots: Sequence[Slots], scores: Scores) -> list[ScoreResult]:
    """Return the result of each request whose scores are all cached."""
    results = []
    for position, slot in enumerate(slots):
        result = scores.get(position, slot)
        if result:
            results.append(result)
    return results


def _missing(slots: Sequence[Slots], scores: Scores) -> Iterator[Slots]:
    """Yield what is left to score. A pair that occurs twice is asked for once."""
    covered = {query: set(known) for query, known in scores.known.items()}
    for request, query, documents in slots:
        pairs = zip(documents, request.docs, strict=True)
        new = {document: text for document, text in pairs if document not in covered[query]}
        if new:
            covered[query].update(new)
            yield Slots(request._replace(docs=list(new.values())), query, list(new))
