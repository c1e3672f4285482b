"""From what the store decided to a gate's finding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from rankgate.gates.common import causes, shifts
from rankgate.gates.common.moved import MOST_SHOWN, moved
from rankgate.metrics.measures import Metric
from rankgate.record.advice import RestoreOrGiveReason
from rankgate.record.clues import FallsAddUp, GitCannotTell, OrTheScorer, StageDiffers
from rankgate.record.fact import Fact
from rankgate.record.finding import Finding
from rankgate.stats.figures import Loss
from rankgate.store.compared import Compared
from rankgate.store.measurement import BaselineCheck, BaselineDiff, BaselineResult
from rankgate.store.rankings import Rankings
from rankgate.suite.plan import Subject
from rankgate.systems.system import Output

D = TypeVar("D", bound=BaselineDiff)
Wanted: TypeAlias = Callable[[Loss], bool]
"""Chooses the losses that one gate speaks for."""

_OF_SIZE = ("empty", "context")
"""The kinds of loss whose measure is no ranking metric."""


def any_loss(_: Loss) -> bool:
    return True


def finding(
    subject: Subject, output: Output, checked: BaselineCheck[D], wanted: Wanted = any_loss
) -> Finding:
    """Return the wanted losses, against the first baseline that has any."""
    result = _first_with_losses(checked.results, wanted)
    losses = [loss for loss in result.losses if wanted(loss)] if result else []
    if checked.refused and not result:
        # A refused update fails every gate on that baseline, whichever loss it was refused for.
        result = _first_with_losses(checked.results, any_loss)
        losses = result.losses if result else [Loss(kind="unknown")]

    only_labels_changed = bool(losses) and all(loss.kind in ("removed", "weakened") for loss in losses)
    clues: list[Fact] = []
    if losses and checked.unknown:
        clues.append(GitCannotTell(why=str(checked.unknown)))
    if losses and checked.stored and not only_labels_changed:
        clues += causes.changed_packages(checked.stored.header)

    is_only_unknown = [loss.kind for loss in losses] == ["unknown"]
    found = Finding(
        subject=str(subject),
        losses=losses,
        against=result.reference.commit if result else "",
        details=clues,
        refused=checked.refused,
        advice=RestoreOrGiveReason() if is_only_unknown else None,
    )
    return blame(found, subject, "labels" if only_labels_changed else causes.first_suspect(output))


def _first_with_losses(results: Sequence[BaselineResult[D]], wanted: Wanted) -> BaselineResult[D] | None:
    """Return the first result that has a wanted loss. The working tree's baseline comes before the base's."""
    for result in results:
        if any(wanted(loss) for loss in result.losses):
            return result
    return None


def blame(found: Finding, subject: Subject, cause: str) -> Finding:
    """Return the finding with its cause. Findings with the same culprit are then explained together."""
    culprit = subject.scorer if cause in ("scorer", "pipeline") else subject.source
    return found.model_copy(update={"cause": cause, "topic": f"{cause} {culprit}"})


def ranking_finding(
    subject: Subject,
    today: Rankings,
    checked: BaselineCheck[Compared],
    wanted: Wanted = any_loss,
    *,
    show_text: bool,
) -> Finding:
    """Return a finding with the queries that moved most, and what moved them."""
    found = finding(subject, today.output, checked, wanted)
    falls = [loss for loss in found.losses if loss.measure]
    if not falls:
        return found
    fall = falls[0]
    result = _first_with_losses(checked.results, lambda loss: loss == fall)
    assert result
    compared = result.held
    if fall.kind == "drift":
        return _with_unscored(found, today, compared, show_text=show_text)

    metric = today.metrics[0] if fall.kind in _OF_SIZE else Metric.parse(fall.measure)
    worse = _queries_behind(fall, compared, metric)
    cause = causes.costliest(today, compared, worse, metric)
    clues = causes.differences_from(today, compared.header) if cause in ("scorer", "pipeline") else []
    clues += found.details
    clues += _clues_from_the_lists(today.output, cause, worse)
    if any(result.reference.baseline.lines[name].owed for name in compared.lines):
        clues.append(FallsAddUp())
    explained = {
        "moved": moved(compared.real, metric, worse[:MOST_SHOWN], today.output, show_text=show_text),
        "worse": worse,
        "better": len(compared.settled.better(metric)),
        "details": clues,
    }
    return blame(found.model_copy(update=explained), subject, cause)


def _queries_behind(fall: Loss, compared: Compared, metric: Metric) -> list[str]:
    """Return the queries that make up a loss, the worst first."""
    figures = [figure for figure in compared.figures if figure.kind == fall.kind]
    if fall.kind in _OF_SIZE:
        changes = figures[0].changes
        lower = [name for name, change in changes.items() if change.delta < 0]
        return sorted(lower, key=lambda name: changes[name].delta)
    if fall.kind == "slice":
        of_the_slice = [figure for figure in figures if [figure.name] == fall.names]
        return [name for name in compared.settled.worse(metric) if name in of_the_slice[0].changes]
    return fall.names or compared.settled.worse(metric)


def _clues_from_the_lists(output: Output, cause: str, worse: Sequence[str]) -> list[Fact]:
    candidates = output.candidates
    clues: list[Fact] = []
    if candidates.changes and output.made_by != "pipeline":
        clues.append(StageDiffers(changes=candidates.changes))
    # Where the answer is not among the candidates, no scorer can be at fault.
    could_have_answered = any(candidates.lists[name].answerable for name in worse)
    if cause == "documents" and could_have_answered and output.made_by == "scorer":
        clues.append(OrTheScorer())
    return clues


def _with_unscored(found: Finding, today: Rankings, compared: Compared, *, show_text: bool) -> Finding:
    """Return the finding with the queries that drifted most, of those that their first labels cannot score."""
    losses = {name: shift.worst_loss for name, shift in shifts.shifts(compared, compared.unscored).items()}
    worse = sorted((name for name in losses if losses[name]), key=lambda name: -losses[name])
    worst = {name: losses[name] for name in worse[:MOST_SHOWN]}
    return found.model_copy(
        update={"moved": shifts.moved(today, compared, worst, show_text=show_text), "worse": worse}
    )
