"""Timing scorers: each in its own process, uncached and warmed up, and in turns when two are compared."""

from __future__ import annotations

import math
import os
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rankgate.backends.calls import Request, ScoreResult
from rankgate.backends.price import cost_of
from rankgate.data.candidates import Candidates
from rankgate.errors import RankgateError
from rankgate.processes.scorer_process import ProcessLocation, ScorerProcess, start
from rankgate.stats.latency import MIN_ROUNDS, Ratio, Timing
from rankgate.suite.plan import Source, Subject
from rankgate.suite.suite import Suite
from rankgate.systems.live import LiveSystem
from rankgate.systems.noise import Tolerance
from rankgate.systems.system import Output, requests_for

# A quick scorer goes over the sample again until a round has taken this long.
_ROUND_SECONDS = 0.2
# A repeated call that is this many times faster, and by this many seconds, was answered from memory.
_REMEMBERED, _WORTH_REMEMBERING = 4, 0.0005
# However many datasets share the sample, each has this many queries for a median of its own.
_FEWEST = 3


class Sample(NamedTuple):
    source: Source
    request: Request


class Workload(NamedTuple):
    samples: list[Sample]
    warm_up: list[Request]
    """Two other queries, where the dataset has any to spare."""


def sample(lists: Mapping[Source, Candidates], queries: int, *, needs_candidates: bool = True) -> Workload:
    """From each dataset its share of queries, spread evenly from the shortest candidates to the longest.

    A pipeline has work to do even for a query with no candidates.
    """
    samples = []
    for source, candidates in lists.items():
        for request in requests_for(candidates.or_unlabelled):
            if request.docs or not needs_candidates:
                samples.append(Sample(source, request))
    if not samples:
        raise RankgateError("latency not measured: no query has candidates", "Check the first stage.")
    samples.sort(key=lambda one: sum(map(len, one.request.docs)))

    # The longest goes first, so that buffers reach their full size before anything counts.
    can_spare_two = len(samples) > _FEWEST
    warm_up = [samples.pop(), samples.pop(len(samples) // 2)] if can_spare_two else [samples[-1], samples[0]]

    share = max(min(queries, _FEWEST), math.ceil(queries / len(lists)))
    chosen = []
    for source in lists:
        own = [one for one in samples if one.source == source] or [
            one for one in warm_up if one.source == source
        ]
        size = min(len(own), share)
        # The middle one of each of `size` equal stretches.
        chosen += [own[(2 * step + 1) * len(own) // (2 * size)] for step in range(size)]
    return Workload(chosen, [one.request for one in warm_up])


def workload_of(suite: Suite, name: str) -> Workload:
    """What the latency gate times."""
    lists = {source: suite.lists.of(source) for source in suite.plan.sources}
    return sample(
        lists, suite.settings.latency.queries, needs_candidates=suite.runs.system(name).takes_candidates
    )


def hourly_cost(suite: Suite, name: str, timing: Timing) -> float | None:
    """Of 1,000 queries, for a local model whose file has a rate. They take as many seconds as one takes ms."""
    return cost_of({"seconds": timing.mean_ms}, suite.runs.system(name).settings.price)


def hardware(*devices: str | None) -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    parts = [f"{processor}, {os.cpu_count()} cores", *dict.fromkeys(filter(None, devices)), platform.system()]
    return ", ".join([*parts, f"Python {platform.python_version()}"])


class Stopwatch:
    def __init__(
        self, scorer: LiveSystem, workload: Workload, place: ProcessLocation, cleanup: ExitStack
    ) -> None:
        self.samples = workload.samples
        self._cleanup = cleanup
        requests = [request for _, request in self.samples] + workload.warm_up
        self._start = partial(start, scorer.description(), requests, place)
        self._expected: list[tuple[ScoreResult, Tolerance]] = []
        self._seconds: dict[Source, list[float]] = defaultdict(list)
        self._pairs = 0
        self._first, self.typical, again = self.restart()
        self.remembers = self.typical > _REMEMBERED * again and self.typical - again > _WORTH_REMEMBERING
        """Whether the scorer has a cache of its own, so that only a query's first call says anything."""

    def restart(self) -> list[float]:
        """A new process. Returns the seconds of its first call, of another query, and of that one again."""
        self._cleanup.close()
        self._worker: ScorerProcess = self._cleanup.enter_context(self._start())
        self._loaded = self._worker.ask("load")
        return [self._worker.ask("time", position=len(self.samples) + step)["seconds"] for step in (0, 1, 1)]

    def expect(self, output: Callable[[Source, list[str]], Output]) -> None:
        """From now on a call counts only if it returns what the quality gates judged."""
        for source, request in self.samples:
            judged = output(source, [one.request.name for one in self.samples if one.source == source])
            results = dict(zip(judged.candidates.lists, judged.results, strict=True))
            self._expected.append((results[request.name], judged.tolerance))

    def time(self, position: int) -> float:
        source, request = self.samples[position]
        reply = self._worker.ask("time", position=position)
        result = ScoreResult.from_message(reply)
        if self._expected:
            judged, tolerance = self._expected[position]
            if not judged.agrees_with(result, tolerance.covers_all):
                raise self._disagreement(request, judged, result)
        self._seconds[source].append(reply["seconds"])
        self._pairs += len(request.docs if result.passages is None else result.passages)
        return float(reply["seconds"])

    def _disagreement(self, request: Request, judged: ScoreResult, timed: ScoreResult) -> RankgateError:
        call = f"the timed call of {self._worker.name} on query '{request.name}'"
        remedy = "Make it repeatable"
        if timed.passages is not None:
            what = "returned other passages than the quality gates used"
        else:
            gap = max(
                (abs(a - b) for a, b in zip(timed.scores, judged.scores, strict=True) if a != b), default=0
            )
            what = f"gave other scores than the quality gates used (off by {gap:.3g})"
            remedy += ", or set `noise` in its YAML file"
        return RankgateError(f"{call} {what}", f"So its time says nothing about them. {remedy}.")

    def timing(self) -> Timing:
        if not self._seconds:
            _round([self], 0)
        return Timing.of(
            list(chain.from_iterable(self._seconds.values())),
            self._pairs,
            medians_ms={str(source): 1000 * median(times) for source, times in self._seconds.items()},
            code_path=self._loaded["code_path"],
            load_seconds=self._loaded["seconds"],
            first_call_ms=self._first * 1000,
            **self._worker.ask("inspect"),
        )


@contextmanager
def stopwatch(
    suite: Suite, scorer: LiveSystem, workload: Workload, place: ProcessLocation | None = None
) -> Iterator[Stopwatch]:
    """With no `place`, the scorer is one of this suite's, and its scores are checked."""
    suite.progress.say(f"timing {scorer.name}{place.label if place else ''}")
    with ExitStack() as cleanup:
        watch = Stopwatch(scorer, workload, place or ProcessLocation(suite.root), cleanup)
        if place is None:
            watch.expect(lambda source, names: suite.runs.output(Subject(scorer.name, source), names))
        yield watch


def in_turns(subject: Stopwatch, reference: Stopwatch, limits: Sequence[float], max_rounds: int) -> Ratio:
    """The subject's time over the reference's. Rounds go on until it is clear of each limit, or they run out."""
    ratios: list[float] = []
    while True:
        if subject.remembers or reference.remembers:
            subject.restart()
            reference.restart()
        ours, theirs = _round([subject, reference], len(ratios))
        ratios.append(ours / theirs)
        if len(ratios) >= MIN_ROUNDS:
            ratio = Ratio.of(ratios, max_rounds)
            if len(ratios) >= max_rounds or all(ratio.within(limit) is not None for limit in limits):
                return ratio


def _round(watches: Sequence[Stopwatch], number: int) -> list[float]:
    """Each one's time for the whole sample. They take each query in turns, and take turns to go first."""
    positions = range(len(watches[0].samples))
    seconds: dict[Stopwatch, list[list[float]]] = {watch: [[] for _ in positions] for watch in watches}
    until = time.monotonic() + _ROUND_SECONDS
    while True:
        for position in positions:
            in_order = watches[::-1] if (number + position) % 2 else watches
            for watch in in_order:
                seconds[watch][position].append(watch.time(position))
        number += 1
        if time.monotonic() >= until or any(watch.remembers for watch in watches):
            return [sum(map(median, seconds[watch])) for watch in watches]
