"""Handing a measurement to the baseline store, and logging what it decides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from rankgate.errors import RankgateError
from rankgate.layout import pytest_command, relative
from rankgate.record.attention import BaseCannotRun, BaselineLoweredNow
from rankgate.record.notes import BaselineElsewhere, LinesElsewhere
from rankgate.record.updates import BaselineWritten, MeanChange
from rankgate.store.baseline_file import Baseline, Key
from rankgate.store.measurement import BaselineCheck, BaselineDiff, Measurement
from rankgate.store.rankings import Rankings
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite

D = TypeVar("D", bound=BaselineDiff)


def check(
    suite: Suite,
    subject: Subject,
    today: Measurement[D],
    at_base: Callable[[Key], Baseline | None] = lambda _: None,
    *,
    strict: bool = False,
) -> BaselineCheck[D]:
    """Hold a measurement to its baselines, and log the update if there is one."""
    if suite.options.base:
        _ = suite.base  # A base that does not exist is an error, never a pass.
    checked = suite.store.check(today, at_base, strict=strict)
    log = suite.log
    log.edits.extend(checked.edits)
    if checked.excuse:
        log.excuses.append(checked.excuse)
        log.note(
            BaselineLoweredNow(
                subject=str(subject),
                part=today.key.part,
                losses=checked.excuse.losses,
                reason=suite.options.reason,
            )
        )

    moved_in = [name for name, key in checked.followed.items() if key.part == today.key.part]
    if checked.edits:
        log.note(_written(suite.root, today, checked))
    elif moved_in:
        log.note(LinesElsewhere(subject=str(subject), queries=moved_in))
    elif checked.stored and not suite.store.is_in_place(today.key):
        log.note(BaselineElsewhere(subject=str(subject), file=str(checked.stored.key)))
    return checked


def _written(root: Path, today: Measurement[D], checked: BaselineCheck[D]) -> BaselineWritten:
    means = []
    if checked.stored:
        for figure in checked.results[0].held.figures:
            if figure.kind == "mean":
                means.append(MeanChange(figure.measure, *figure.change))
    elif isinstance(today, Rankings):
        primary = today.metrics[0]
        means.append(MeanChange(str(primary), None, today.evaluation.mean(primary)))
    return BaselineWritten(
        file=relative(root / str(today.key)),
        is_new=not checked.stored,
        means=means,
        changed=today.only or len(checked.edits[0].changed),
    )


def require_baseline(suite: Suite, key: Key, what: str) -> None:
    """Fail before any scoring, since that can take long."""
    if not suite.options.update and not suite.store.stored(key):
        raise no_baseline(suite.root, key, what)


def no_baseline(root: Path, key: Key, what: str) -> RankgateError:
    remedy = f"Record it, and commit it: {pytest_command(root, '--rankgate-update')}"
    return RankgateError(f"no baseline for {what}", remedy, path=relative(root / str(key)))


def base_results(suite: Suite, today: Rankings, *, strict: bool = False) -> Callable[[Key], Baseline | None]:
    """Return a function that runs the base commit, so that a gain which it never recorded holds all the same.

    With `strict`, a base that cannot run is an error.
    """

    @cache
    def measure(key: Key) -> Baseline | None:
        base = suite.base
        subject = base.subject(key) if base else None
        if not (base and subject):
            return None
        try:
            output = base.runs.output(subject)
        except RankgateError as error:
            if strict:
                raise
            # Or the change that repairs a broken commit could never pass.
            suite.log.note(BaseCannotRun(subject=str(subject), base=base.ref, cause=error.cause))
            return None
        if today.only:
            output = output.only(today.only)
        settings = base.runs.system(subject.scorer).settings.identity()
        header = today.header.model_copy(update={"settings": settings})
        return replace(today, key=key, header=header, output=output).as_baseline()

    return measure
