"""What an update writes for one measurement: its lines, their accumulated drops, and what a reason lets go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rankgate.stats.comparison import EPSILON
from rankgate.stats.figures import Figure, Loss, losses_of
from rankgate.store.baseline_file import AcceptedLoss, Baseline, Header, Key
from rankgate.store.baseline_formats import format_of
from rankgate.store.measurement import BaselineDiff, BaselineResult, Measurement
from rankgate.store.migrations import version_1
from rankgate.store.update import Edit

_SMALL_FALLS_NAMED = 5


def fallen_figures(sides: Sequence[BaselineDiff]) -> list[Figure]:
    """Return those that are lower at all, within their limits or not."""
    return [figure for held in sides for figure in held.figures if figure.change.falls_more_than(0)]


def excuse_for(
    key: Key, last: Baseline, results: Sequence[BaselineResult[Any]], losses: list[Loss], fallen: list[Figure]
) -> AcceptedLoss:
    """Return what a reason allows. With no losses, it cancels falls that were within the limits."""
    if not losses:
        means = [figure for figure in fallen if figure.kind == "mean"]
        losses = losses_of(means or fallen[:_SMALL_FALLS_NAMED])
    # A later search for a query's line must learn that it was let go, whichever baseline still had it.
    named = {name for loss in losses if loss.kind == "removed" for name in loss.names}
    if others := sorted({name for result in results for name in result.held.removed} - named):
        losses = [*losses, Loss(kind="removed", names=others)]
    names = [str(key), str(last.key), *(last.header.formerly or ())]
    return AcceptedLoss(baselines=list(dict.fromkeys(names)), losses=losses, lines=_levels(results))


def accumulated_drops(fallen: list[Figure]) -> dict[str, dict[str, float]]:
    """Return each line's part of each fall. Of two sides of a merge, the larger fall counts."""
    largest = {}
    for figure in sorted(fallen, key=lambda figure: -figure.change.delta):
        if figure.account:
            largest[figure.account] = figure
    owed: dict[str, dict[str, float]] = {}
    for account, figure in sorted(largest.items()):
        for name, change in figure.changes.items():
            if abs(change.delta) > EPSILON:
                owed.setdefault(name, {})[account] = round(-change.delta, 10)
    return owed


def edits_for(
    today: Measurement[Any], own: Sequence[Baseline], lines: Mapping[str, Any], *, in_place: bool
) -> list[Edit]:
    """Return what stores these lines. `in_place` is whether its file is on disk, under today's name."""
    key = today.key
    last = own[-1] if own else Baseline(key, Header(), {})
    changed = [name for name in sorted({*lines, *last.lines}) if lines.get(name) != last.lines.get(name)]
    is_sound = in_place and len(own) == 1 and not version_1.wrote(last.header)
    if is_sound and not changed and last.header.basis == today.header.basis:
        return []

    formerly = {str(last.key), *(last.header.formerly or ())} - {str(key)}
    reasons = []
    for side in own:
        for reason in side.header.reasons or ():
            if reason not in reasons:
                reasons.append(reason)
    header = today.header.model_copy(
        update={"formerly": sorted(formerly) or None, "reasons": reasons or None}
    )
    edits = [Edit.of_rows(str(key), format_of(key), header, lines, changed)]
    if last.key != key:
        edits.append(Edit(name=str(last.key), text=None))
    return edits


def _levels(results: Sequence[BaselineResult[Any]]) -> dict[str, tuple[str, float]]:
    """Return the lines that fell or went, each at the highest level that anything held it to."""
    levels: dict[str, tuple[str, float]] = {}
    for result in results:
        held = result.held
        lowered = {*held.removed, *held.weakened}
        for figure in held.figures:
            lowered.update(name for name, change in figure.changes.items() if change.falls_more_than(0))
        for name in lowered:
            level = result.reference.baseline.lines[name].level
            if name not in levels or level[1] > levels[name][1]:
                levels[name] = level
    return dict(sorted(levels.items()))
