"""The list of checks, and running them so that a failure points at its root cause."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeAlias

from rankgate.backends.calls import Request
from rankgate.gates.invariants import answers, consistency, inputs
from rankgate.gates.invariants.cases import SenseCases
from rankgate.gates.invariants.harness import CALL_BUDGET, CallBudget, Harness, OutOfCallsError
from rankgate.gates.invariants.names import NEEDS, PIPELINE_NEEDS
from rankgate.gates.invariants.pipelines import PipelineChecks
from rankgate.gates.invariants.sense import Sense
from rankgate.progress import Progress
from rankgate.record.invariants import CheckOutcome, Fault
from rankgate.systems.live import LiveSystem, ScoringError

Checks: TypeAlias = dict[str, Callable[[], Fault | None]]


def _scorer_checks(harness: Harness, cases: Callable[[], SenseCases]) -> Checks:
    @cache
    def sense() -> Sense:
        return Sense(harness, cases())

    return {
        "one-score-each": partial(answers.shape, harness),
        "inputs-unchanged": partial(answers.inputs_unchanged, harness),
        "repeatable": partial(consistency.repeatable, harness),
        "pointwise": partial(consistency.independent, harness),
        "rank-and-rerank": partial(consistency.ranking, harness),
        "no-documents": partial(answers.no_documents, harness),
        "empty-text": partial(answers.empty_text, harness),
        "unicode": partial(answers.unicode, harness),
        "special-tokens": partial(answers.special_tokens, harness),
        "long-text": partial(answers.long_text, harness),
        "not-constant-or-saturated": lambda: sense().varied(),
        "query-matters": lambda: sense().query_matters(),
        "prefers-answers": lambda: sense().prefers_answers(),
        "reads-long-text": lambda: sense().reads_long_text(),
    }


def _pipeline_checks(pipeline: PipelineChecks) -> Checks:
    return {
        "returns-passages": pipeline.returns_passages,
        "repeatable": pipeline.repeatable,
        "query-matters": pipeline.query_matters,
        "empty-text": pipeline.empty_text,
        "unicode": pipeline.unicode,
        "special-tokens": pipeline.special_tokens,
        "long-text": pipeline.long_text,
    }


class Checker:
    """Runs the code that the user ships. Each check runs once, when it is first asked for."""

    def __init__(
        self,
        system: LiveSystem,
        cases: Callable[[], SenseCases],
        progress: Progress,
        seed: int = 0,
        queries: Sequence[str] = (),
    ) -> None:
        """`cases` are for a scorer, and `queries` for a pipeline."""
        shipped = system.as_shipped()
        self.budget = CallBudget()
        self._harness: Harness | None = None
        if shipped.scorer:
            same_cases = cache(cases)
            self.budget = self._harness = Harness(shipped.scorer, seed, lambda: same_cases().fields)
            self._checks = _scorer_checks(self._harness, same_cases)
            self._needs = NEEDS
        else:
            self._checks = _pipeline_checks(PipelineChecks(shipped, self.budget, seed, queries))
            self._needs = PIPELINE_NEEDS
        self._outcomes: dict[str, CheckOutcome] = {}
        progress.say(f"checking {system.name}, in at most {CALL_BUDGET} uncached calls")
        progress.say(system.forecast([Request(inputs.QUERY, [inputs.LONG] * 4)] * CALL_BUDGET))
        shipped.load()

    def outcome(self, name: str) -> CheckOutcome:
        if name not in self._outcomes:
            self._outcomes[name] = self._run(name)
        return self._outcomes[name]

    def _run(self, check: str) -> CheckOutcome:
        for name in self._needs[check]:
            needed = self.outcome(name)
            if needed.failed:
                return CheckOutcome(blocked_by=needed.blocked_by or name)
        try:
            fault = self._checks[check]()
        except OutOfCallsError:
            # A sound scorer needs under half of the budget; only shrinking failures uses it up.
            failed = [name for name, outcome in self._outcomes.items() if outcome.failed]
            return CheckOutcome(blocked_by=failed[0] if failed else "the budget of calls")
        except ScoringError as error:
            return CheckOutcome(Fault(f"The {error.cause}.", error.remedy, detail=error.detail, private=True))
        # An exception may quote the metadata that made-up passages have borrowed.
        if fault and fault.detail and self._harness and self._harness.borrowed:
            fault = replace(fault, private=True)
        return CheckOutcome(fault)
