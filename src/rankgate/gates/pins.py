"""Known regressions: single queries that must keep their result, or are known to fail."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rankgate.data.candidates import Candidates
from rankgate.errors import RankgateError
from rankgate.gates.common import baselines, findings, measuring
from rankgate.gates.common.gate import Gate, GateTest
from rankgate.gates.common.moved import moved
from rankgate.layout import relative
from rankgate.metrics.evaluate import evaluate
from rankgate.record.advice import ChangePin
from rankgate.record.clues import PinnedBecause
from rankgate.record.finding import Finding
from rankgate.stats.comparison import Comparison
from rankgate.stats.figures import Figure, Loss
from rankgate.store.compared import Compared
from rankgate.store.rankings import Rankings
from rankgate.suite.plan import PINS_FILE, Subject
from rankgate.suite.settings import Pin
from rankgate.suite.suite import Suite
from rankgate.words import slug, suggest

ROUNDING = 1e-6
"""A floor is typed with fewer digits than a metric has."""


def stated_floor(root: Path, pin: Pin, candidates: Candidates) -> float | None:
    """Return the pin's floor. A known failure with none of its own is one that the first stage does better."""
    query = candidates.todays_id(pin.query)
    if query not in candidates.lists:
        cause = f"the pinned query '{pin.query}' is not a judged query of the dataset"
        raise RankgateError(cause, suggest(pin.query, candidates.lists), path=relative(root / PINS_FILE))
    if pin.floor is None and pin.known_failure:
        one = candidates.only([query])
        return evaluate(one.floor, one.labels, [pin.metric]).mean(pin.metric)
    return pin.floor


def measure(suite: Suite, subject: Subject, query: str) -> Rankings:
    """Return one pinned query's ranking, under the metrics of all the pins on it."""
    lists = suite.lists.of(subject.source)
    pins = suite.plan.pins(subject)
    # All pinned queries are scored together, which is quicker than one by one.
    output = suite.runs.output(subject, [lists.todays_id(pin.query) for pin in pins]).only(query)
    own_pins = [pin for pin in pins if pin.query == query]
    metrics = list(dict.fromkeys([suite.plan.metrics[0], *(pin.metric for pin in own_pins)]))

    def figures(compared: Compared) -> Iterator[Figure]:
        for pin in own_pins:
            if pin.floor is None and not pin.known_failure:
                yield compared.figure("pin", pin.metric, 0.0, name=query)

    return replace(measuring.rankings(suite, subject, "pins", output, metrics), figures=figures, only=query)


def judge(suite: Suite, test: tuple[Subject, Pin]) -> Finding:
    """A pin is held to its floor if it has one, and otherwise to its baseline."""
    subject, pin = test
    floor = stated_floor(suite.root, pin, suite.lists.of(subject.source))
    today = measure(suite, subject, pin.query)
    checked = baselines.check(suite, subject, today, baselines.base_results(suite, today))
    stored = checked.results[0].held if checked.stored and checked.results[0].held.lines else None
    found = findings.ranking_finding(subject, today, checked, show_text=suite.show_text)

    if found.holds and floor is not None:
        found = _against_floor(found, pin, floor, today, stored, show_text=suite.show_text)
    elif found.holds and not (stored or suite.options.update):
        raise baselines.no_baseline(suite.root, today.key, f"the pin {pin.query} of {subject}")
    if pin.note:
        found = found.model_copy(update={"details": [PinnedBecause(note=pin.note), *found.details]})
    return found


def _against_floor(
    found: Finding, pin: Pin, floor: float, today: Rankings, stored: Compared | None, *, show_text: bool
) -> Finding:
    now = today.evaluation.of(pin.metric, pin.query)
    with_noise_undone = stored.settled.of(pin.metric, pin.query).now if stored else now
    if max(now, with_noise_undone) >= floor - ROUNDING:
        return found

    if stored:
        comparison = stored.real
    else:
        candidates = today.output.candidates
        comparison = Comparison(
            evaluate(candidates.floor, candidates.labels, today.metrics), today.evaluation
        )
    before = comparison.of(pin.metric, pin.query).before
    loss = Loss(kind="pin", measure=str(pin.metric), names=[pin.query], before=before, now=now, limit=floor)
    below = {
        "losses": [loss],
        "moved": moved(comparison, pin.metric, [pin.query], today.output, show_text=show_text),
        "advice": ChangePin(file=PINS_FILE.as_posix()),
    }
    return found.model_copy(update=below)


def _tests(suite: Suite) -> Iterator[GateTest]:
    for subject in suite.plan.subjects:
        for pin in suite.plan.pins(subject):
            yield GateTest(f"{slug(pin.query)}-{subject.id}", (subject, pin), pin.known_failure)


GATE = Gate("rankgate_pinned", "pinned", "a known-regression query", _tests, judge, stores="pins")
