"""The list of checks, and running them so that a failure points at its root cause."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from rankgate.backends.calls import Request
from rankgate.gates.invariants import answers, consistency, inputs
from rankgate.gates.invariants.cases import SenseCases
from rankgate.gates.invariants.harness import CALL_BUDGET, Harness, OutOfCallsError
from rankgate.gates.invariants.outcome import NEEDS, PIPELINE_NEEDS, CheckOutcome, Fault
from rankgate.gates.invariants.pipelines import PipelineChecks
from rankgate.gates.invariants.sense import Sense
from rankgate.progress import Progress
from rankgate.systems.scorer import Scorer, ScoringError

CHECKS: dict[str, Callable[[Checker], Fault | None]] = {
    "one-score-each": lambda checker: answers.shape(checker.harness),
    "inputs-unchanged": lambda checker: answers.inputs_unchanged(checker.harness),
    "repeatable": lambda checker: consistency.repeatable(checker.harness),
    "pointwise": lambda checker: consistency.independent(checker.harness),
    "rank-and-rerank": lambda checker: consistency.ranking(checker.harness),
    "no-documents": lambda checker: answers.no_documents(checker.harness),
    "empty-text": lambda checker: answers.empty_text(checker.harness),
    "unicode": lambda checker: answers.unicode(checker.harness),
    "special-tokens": lambda checker: answers.special_tokens(checker.harness),
    "long-text": lambda checker: answers.long_text(checker.harness),
    "not-constant-or-saturated": lambda checker: checker.sense.varied(),
    "query-matters": lambda checker: checker.sense.query_matters(),
    "prefers-answers": lambda checker: checker.sense.prefers_answers(),
    "reads-long-text": lambda checker: checker.sense.reads_long_text(),
}
PIPELINE_CHECKS: dict[str, Callable[[Checker], Fault | None]] = {
    "returns-passages": lambda checker: checker.pipeline.returns_passages(),
    "repeatable": lambda checker: checker.pipeline.repeatable(),
    "query-matters": lambda checker: checker.pipeline.query_matters(),
    "empty-text": lambda checker: checker.pipeline.empty_text(),
    "unicode": lambda checker: checker.pipeline.unicode(),
    "special-tokens": lambda checker: checker.pipeline.special_tokens(),
    "long-text": lambda checker: checker.pipeline.long_text(),
}


class Checker:
    """Runs the code that the user ships. Each check runs once, when it is first asked for."""

    def __init__(
        self,
        scorer: Scorer,
        cases: Callable[[], SenseCases],
        progress: Progress,
        seed: int = 0,
        queries: Sequence[str] = (),
    ) -> None:
        """`cases` are for a scorer, and `queries` for a pipeline."""
        self._cases = cache(cases)
        self.harness: Harness = Harness(scorer.as_shipped(), seed, lambda: self._cases().fields)
        self.pipeline: PipelineChecks = PipelineChecks(self.harness, queries)
        self._checks, self._needs = (PIPELINE_CHECKS, PIPELINE_NEEDS) if scorer.retrieves else (CHECKS, NEEDS)
        self._outcomes: dict[str, CheckOutcome] = {}
        progress.say(f"checking {scorer.name}, in at most {CALL_BUDGET} uncached calls")
        progress.say(scorer.forecast([Request(inputs.QUERY, [inputs.LONG] * 4)] * CALL_BUDGET))
        self.harness.scorer.load()

    @cached_property
    def sense(self) -> Sense:
        return Sense(self.harness, self._cases())

    def outcome(self, name: str) -> CheckOutcome:
        if name not in self._outcomes:
            self._outcomes[name] = self._run(name)
        return self._outcomes[name]

    def _run(self, check: str) -> CheckOutcome:
        for name in self._needs[check]:
            if (needed := self.outcome(name)).failed:
                return CheckOutcome(blocked_by=needed.blocked_by or name)
        try:
            fault = self._checks[check](self)
            # An exception may quote the metadata that made-up passages have borrowed.
            return CheckOutcome(
                replace(fault, private=True) if fault and fault.detail and self.harness.borrowed else fault
            )
        except OutOfCallsError:
            # A sound scorer needs under half of the budget; only shrinking failures uses it up.
            failed = (name for name, outcome in self._outcomes.items() if outcome.failed)
            return CheckOutcome(blocked_by=next(failed, "the budget of calls"))
        except ScoringError as error:
            return CheckOutcome(Fault(f"The {error.cause}.", error.remedy, detail=error.detail, private=True))
