"""The scorer under test: called directly, never through the cache, and on a budget."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from rankgate.backends.calls import DROPPED, Doc, Request, ScoreResult
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.record.invariants import Example, Fault
from rankgate.systems.live import Traits
from rankgate.systems.noise import Tolerance
from rankgate.systems.scorers.scorer import Scorer

CALL_BUDGET = 600
_SHRINK_TRIES = 40


class OutOfCallsError(RankgateError):
    pass


class CallBudget:
    """Counts the uncached calls that the checks make, since a hosted model charges for each."""

    def __init__(self) -> None:
        self.calls = 0

    def spend(self, calls: int = 1) -> None:
        if self.calls + calls > CALL_BUDGET:
            raise OutOfCallsError(
                f"the checks have used their {CALL_BUDGET} calls", "Fix the failures above first."
            )
        self.calls += calls


class Harness(CallBudget):
    def __init__(
        self, scorer: Scorer, seed: int, fields: Callable[[], Sequence[tuple[str, dict[str, Any]]]]
    ) -> None:
        super().__init__()
        self.scorer = scorer
        self.seed = seed
        self._fields = fields
        self.borrowed = False
        """Whether made-up passages have been given the user's own metadata."""
        self._lowest = math.inf
        self._highest = -math.inf

    @property
    def traits(self) -> Traits:
        return self.scorer.traits

    def with_fields(self, docs: Iterable[str]) -> list[str]:
        """Made-up passages get real ids, and all the same metadata, so that code that looks either up works."""
        fields = self._fields() if self.scorer.sees_fields else ()
        if not fields:
            return list(docs)
        fullest = max((metadata for _, metadata in fields), key=len)
        self.borrowed = bool(fullest)
        passages: list[str] = []
        for doc in docs:
            if isinstance(doc, Doc):
                passages.append(doc)
            else:
                borrowed_id, _ = fields[int(digest(doc), 16) % len(fields)]
                passages.append(Doc.of(doc, borrowed_id, fullest))
        return passages

    def call(self, query: str, docs: list[str]) -> ScoreResult:
        """Call the scorer with no checks. The user's function gets this very list, uncut, as in their application."""
        self.spend()
        docs[:] = self.with_fields(docs)
        return self._track_range(self.scorer.call_directly(query, docs))

    def scores(self, query: str, docs: Iterable[str]) -> list[float]:
        return list(self.many([Example(query, tuple(docs))])[0].scores)

    def many(self, cases: Sequence[Example]) -> list[ScoreResult]:
        self.spend(len(cases))
        results = self.scorer.results([Request(query, self.with_fields(docs)) for query, docs in cases])
        return sorted((self._track_range(result) for result in results), key=lambda result: result.position)

    def agree(self, these: Sequence[float], those: Sequence[float]) -> bool:
        """Whether two calls gave the same scores to what both kept, on the scale of all scores seen so far."""
        seen = [0.0, self._lowest, self._highest] if math.isfinite(self._lowest) else []
        pairs = [pair for pair in zip(these, those, strict=True) if DROPPED not in pair]
        tolerance = Tolerance.of([seen], self.scorer.allowance)
        return tolerance.covers_all([this for this, _ in pairs], [that for _, that in pairs])

    def same(self, these: Sequence[float], those: Sequence[float]) -> bool:
        """Whether two calls agree, and also dropped the same passages."""
        return ScoreResult(0, these).agrees_with(ScoreResult(0, those), self.agree)

    def search(
        self,
        test: Callable[[Example], Fault | None],
        strategy: SearchStrategy[Example],
        examples: int,
        known: Iterable[Example] = (),
    ) -> Fault | None:
        """Return the fault on the smallest input found, among generated ones and then `known` hard ones."""
        faults: dict[Example, Fault | None] = {}
        shrinks = 0

        def fails(case: Example) -> bool:
            nonlocal shrinks
            # Remembered, so that a scorer that is not repeatable does not confuse the shrinker.
            if case not in faults:
                if any(faults.values()):  # Every try after the first fault is an attempt to shrink it.
                    shrinks += 1
                faults[case] = test(case) if shrinks <= _SHRINK_TRIES else None
            return faults[case] is not None

        # Every setting is given, so that the user's own hypothesis profile neither applies nor changes.
        ours = settings(
            settings.get_profile("default"),
            max_examples=examples,
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=Verbosity.quiet,
            phases=[Phase.generate, Phase.shrink],
            suppress_health_check=list(HealthCheck),
        )
        try:
            with suppress(NoSuchExample):
                find(strategy, fails, settings=ours, random=random.Random(self.seed))
            if not any(faults.values()):
                for case in known:
                    if fails(case):
                        break
        except OutOfCallsError:
            if not any(faults.values()):
                raise
        failing = [case for case, fault in faults.items() if fault]
        if not failing:
            return None
        smallest = min(failing, key=lambda case: case.size)
        return faults[smallest]

    def _track_range(self, result: ScoreResult) -> ScoreResult:
        finite = [score for score in result.scores if math.isfinite(score)]
        self._lowest = min([self._lowest, *finite])
        self._highest = max([self._highest, *finite])
        return result
