"""What can be checked of a pipeline with no labels: it repeats itself, the query matters, and odd input is safe."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from rankgate.backends.calls import Request, Retrieved
from rankgate.gates.invariants import inputs
from rankgate.gates.invariants.harness import CallBudget
from rankgate.record.invariants import Example, Fault
from rankgate.systems.live import LiveSystem, ScoringError

_QUERIES = 8
_SYNTAX = ('"river', "river (flows", "c++ / c#?", "title:river AND", "[a TO", "it's 100% *", "river\\", "?!")
"""What a query language, a pattern or SQL takes for its own."""
_LONG_CHARS = 4000


class PipelineChecks:
    def __init__(self, pipeline: LiveSystem, budget: CallBudget, seed: int, queries: Sequence[str]) -> None:
        """`queries` are the user's own, if there are any."""
        self._pipeline = pipeline
        self._budget = budget
        self._own = bool(queries)
        known = sorted(set(queries))
        self._queries = random.Random(seed).sample(known, min(_QUERIES, len(known))) or [
            inputs.QUERY,
            "How do I get started?",
            "What does it cost, and who pays?",
            "error when the limit is reached",
        ]

    def returns_passages(self) -> Fault | None:
        if any(self._first_answers):
            return None
        what = f"It returned nothing for each of {len(self._queries)} queries."
        if not self._own:
            return Fault(
                what, "They are made up, so little can be judged. Give some with --query.", warning=True
            )
        return Fault(
            what, "The index is empty, a threshold or filter removes everything, or an error is swallowed."
        )

    def repeatable(self) -> Fault | None:
        # In the other order, so that what one call leaves behind for the next shows too.
        for query, first in reversed(list(zip(self._queries, self._first_answers, strict=True))):
            again = _hashes(self._ask(query))
            before = _hashes(first)
            if again == before:
                continue
            if sorted(again) == sorted(before):
                what = "Asked again, it returned the same passages in another order."
            else:
                what = "Asked again, it returned other passages."
            cause = "It samples (as an LLM that rewrites the query does), or keeps state between calls."
            return Fault(what, cause, Example(query, ()), private=self._own)
        return None

    def query_matters(self) -> Fault | None:
        first = self._first_answers[0]
        if not first or any(_hashes(passages) != _hashes(first) for passages in self._first_answers):
            return None
        # Queries that match nothing may rightly tie. Text of the pipeline's own passages does match.
        for passage in first[::-1][:3]:
            if _hashes(self._ask(passage.text[:200])) != _hashes(first):
                return None
        cause = "The query is ignored, a cache is not keyed on it, or passages come back in document order."
        return Fault(
            "Every query gave the same passages in the same order.",
            cause,
            warning=len(first) == 1 and not self._own,
        )

    def empty_text(self) -> Fault | None:
        """Only a warning, since an application may refuse such a query on purpose."""
        fault = self._first_crash(["", " \n"], "An empty query is not handled.")
        return fault and replace(fault, warning=True)

    def unicode(self) -> Fault | None:
        cause = (
            "Some characters are not handled: an encoding narrower than UTF-8, or text used as a template."
        )
        return self._first_crash((f"river {snippet}" for snippet in inputs.UNICODE), cause)

    def special_tokens(self) -> Fault | None:
        cause = "The query is read as syntax: of a query language, a pattern, SQL or a model's tokenizer. Escape it."
        return self._first_crash([*_SYNTAX, *inputs.SPECIAL_TOKENS], cause)

    def long_text(self) -> Fault | None:
        query = (f"{inputs.LONG} " * 10)[:_LONG_CHARS]
        return self._first_crash([query], "A long query, such as a pasted page, is not truncated.")

    @cached_property
    def _first_answers(self) -> list[Sequence[Retrieved]]:
        return [self._ask(query) for query in self._queries]

    def _ask(self, query: str) -> Sequence[Retrieved]:
        self._budget.spend()
        (result,) = self._pipeline.results([Request(query, ())])
        return result.passages or ()

    def _first_crash(self, queries: Iterable[str], cause: str) -> Fault | None:
        for query in queries:
            try:
                self._ask(query)
            except ScoringError as error:
                # Whatever the query, the error may quote the user's passages.
                return Fault(
                    f"The {error.cause}.", cause, Example(query, ()), private=True, detail=error.detail
                )
        return None


def _hashes(passages: Sequence[Retrieved]) -> list[str]:
    return [passage.hash for passage in passages]
