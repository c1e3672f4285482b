"""Known regressions: single queries that must keep their result, or are known to fail."""

from __future__ import annotations

from collections.abc import Iterator

from rankgate.data.candidates import Candidates
from rankgate.errors import RankgateError
from rankgate.gates import baselined
from rankgate.gates.gate import Gate, GateTest
from rankgate.layout import relative
from rankgate.metrics.evaluate import evaluate
from rankgate.stats.comparison import Comparison
from rankgate.stats.figures import Figure, Loss
from rankgate.store.rankings import Compared
from rankgate.suite.plan import PINS_FILE, Subject
from rankgate.suite.record import Finding, fact
from rankgate.suite.settings import Pin
from rankgate.suite.suite import Suite
from rankgate.words import slug, suggest

ROUNDING = 1e-6
"""A floor is typed with fewer digits than a metric has."""


def stated_floor(suite: Suite, pin: Pin, candidates: Candidates) -> float | None:
    """A known failure with no floor of its own is one that the first stage does better."""
    query = candidates.todays_id(pin.query)
    if query not in candidates.lists:
        cause = f"the pinned query '{pin.query}' is not a judged query of the dataset"
        raise RankgateError(
            cause, suggest(pin.query, candidates.lists), path=relative(suite.root / PINS_FILE)
        )
    if pin.floor is None and pin.known_failure:
        one = candidates.only([query])
        return evaluate(one.floor, one.labels, [pin.metric]).mean(pin.metric)
    return pin.floor


def judge(suite: Suite, case: tuple[Subject, Pin]) -> Finding:
    subject, pin = case
    lists, pins = suite.lists.of(subject.source), suite.plan.pins(subject)
    floor = stated_floor(suite, pin, lists)
    output = suite.runs.output(subject, [lists.todays_id(each.query) for each in pins]).only(pin.query)
    same = [each for each in pins if each.query == pin.query]
    metrics = list(dict.fromkeys([suite.plan.metrics[0], *(each.metric for each in same)]))

    def figures(compared: Compared) -> Iterator[Figure]:
        held = (each.metric for each in same if each.floor is None and not each.known_failure)
        return (baselined.figure("pin", compared, metric, 0.0, name=pin.query) for metric in held)

    today = baselined.rankings(suite, subject, "pins", output, metrics, figures=figures, only=pin.query)
    outcome = baselined.check(suite, subject, today, baselined.base_results(suite, today))
    stored = outcome.results[0].held if outcome.stored and outcome.results[0].held.lines else None
    found = baselined.ranking_finding(suite, subject, today, outcome, lambda _: True)
    notes = [fact("pinned because", note=pin.note)] if pin.note else []
    if floor is None and found.holds and not (stored or suite.options.update):
        raise baselined.no_baseline(suite, today.key, f"the pin {pin.query} of {subject}")
    if floor is None or not found.holds:
        return found.model_copy(update={"details": [*notes, *found.details]})

    first_stage = evaluate(output.candidates.floor, output.candidates.labels, metrics)
    compared = stored.real if stored else Comparison(first_stage, today.evaluation)
    now = today.evaluation.of(pin.metric, pin.query)
    if max(now, stored.settled.of(pin.metric, pin.query).now if stored else now) >= floor - ROUNDING:
        return found
    before = compared.of(pin.metric, pin.query).before
    below = {
        "losses": [
            Loss(kind="pin", measure=str(pin.metric), names=[pin.query], before=before, now=now, limit=floor)
        ],
        "moved": baselined.moved(compared, pin.metric, [pin.query], output, show_text=suite.show_text),
        "details": notes,
        "advice": fact("change pin", file=PINS_FILE.as_posix()),
    }
    return found.model_copy(update=below)


def _cases(suite: Suite) -> Iterator[GateTest]:
    for subject in suite.plan.subjects:
        for pin in suite.plan.pins(subject):
            yield GateTest(f"{slug(pin.query)}-{subject.id}", (subject, pin), pin.known_failure)


GATE = Gate("rankgate_pinned", "pinned", "a known-regression query", _cases, judge, stores="pins")
