"""The list of checks, and running them so that a failure points at its root cause."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from rankgate.invariants import answers, consistency, inputs
from rankgate.invariants.ground import Ground
from rankgate.invariants.patient import CALL_BUDGET, Fault, OutOfCallsError, Patient
from rankgate.invariants.sense import Sense
from rankgate.progress import Progress
from rankgate.scoring.scorer import Request, Scorer, ScoringError


class Check(NamedTuple):
    run: Callable[[Examination], Fault | None]
    needs: tuple[str, ...] = ("one-score-each",)
    """Checks whose failure would make this one fail too, for a misleading reason."""


CHECKS = {
    "one-score-each": Check(lambda exam: answers.shape(exam.patient), needs=()),
    "inputs-unchanged": Check(lambda exam: answers.inputs_unchanged(exam.patient)),
    "repeatable": Check(lambda exam: consistency.repeatable(exam.patient)),
    "pointwise": Check(
        lambda exam: consistency.independent(exam.patient), ("inputs-unchanged", "repeatable")
    ),
    "rank-and-rerank": Check(lambda exam: consistency.ranking(exam.patient), ("repeatable",)),
    "no-documents": Check(lambda exam: answers.no_documents(exam.patient)),
    "empty-text": Check(lambda exam: answers.empty_text(exam.patient)),
    "unicode": Check(lambda exam: answers.unicode(exam.patient)),
    "special-tokens": Check(lambda exam: answers.special_tokens(exam.patient)),
    "long-text": Check(lambda exam: answers.long_text(exam.patient)),
    "not-constant-or-saturated": Check(lambda exam: exam.sense.varied(), ("pointwise",)),
    "query-matters": Check(lambda exam: exam.sense.query_matters(), ("not-constant-or-saturated",)),
    "prefers-answers": Check(lambda exam: exam.sense.prefers_answers(), ("query-matters",)),
    "reads-long-text": Check(lambda exam: exam.sense.reads_long_text(), ("prefers-answers", "long-text")),
}


def applies(name: str, scorer: Scorer) -> bool:
    return name != "pointwise" or scorer.traits.pointwise


class Outcome(NamedTuple):
    fault: Fault | None = None
    blocked_by: str = ""

    @property
    def failed(self) -> bool:
        return bool(self.blocked_by or (self.fault and not self.fault.warning))


class Examination:
    """Runs the code that the user ships. Each check runs once, when it is first asked for."""

    def __init__(
        self, scorer: Scorer, ground: Callable[[], Ground], progress: Progress, seed: int = 0
    ) -> None:
        self.patient: Patient = Patient(scorer.as_shipped(), seed)
        self._ground = ground
        self._outcomes: dict[str, Outcome] = {}
        progress.say(f"checking {scorer.name}, in at most {CALL_BUDGET} uncached calls")
        progress.say(scorer.forecast([Request(inputs.QUERY, [inputs.LONG] * 4)] * CALL_BUDGET))
        self.patient.scorer.load()

    @cached_property
    def sense(self) -> Sense:
        return Sense(self.patient, self._ground())

    def applies(self, name: str) -> bool:
        return applies(name, self.patient.scorer)

    def outcome(self, name: str) -> Outcome:
        if name not in self._outcomes:
            self._outcomes[name] = self._run(CHECKS[name])
        return self._outcomes[name]

    def _run(self, check: Check) -> Outcome:
        for name in check.needs:
            if (needed := self.outcome(name)).failed:
                return Outcome(blocked_by=needed.blocked_by or name)
        try:
            return Outcome(check.run(self))
        except OutOfCallsError:
            # A sound scorer needs under half of the budget; only shrinking failures uses it up.
            failed = (name for name, outcome in self._outcomes.items() if outcome.failed)
            return Outcome(blocked_by=next(failed, "the budget of calls"))
        except ScoringError as error:
            return Outcome(Fault(f"The {error.cause}.", error.remedy, detail=error.detail, private=True))
