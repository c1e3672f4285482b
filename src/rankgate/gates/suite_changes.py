"""What a change does to the gates themselves. A reviewer should see that before any green."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from rankgate.decisions.files import read_defaults
from rankgate.errors import RankgateError
from rankgate.store.baseline_file import Key
from rankgate.store.snapshot import Snapshot
from rankgate.suite.base import Base
from rankgate.suite.record import Fact, fact
from rankgate.suite.suite import Suite
from rankgate.words import differences


def review(suite: Suite) -> list[Fact]:
    try:
        base = suite.require_base()
        return [
            *_reasons(suite, base),
            *_changed_defaults(suite, base),
            *_loosened(suite, base),
            *_not_compared(suite, base),
        ]
    except RankgateError as error:
        return [fact("nothing compared", base=suite.options.base, cause=error.cause)]


def _reasons(suite: Suite, base: Base) -> Iterator[Fact]:
    then = Snapshot.on_disk(base.plan.root)
    for file, (reason, excuses) in suite.store.disk.reasons.items():
        for excuse in excuses if file not in then.names else ():
            if excuse.limits:
                changes = [name for loss in excuse.losses for name in loss.names]
                yield fact("limits lowered", changes=changes, reason=reason.reason)
            elif key := Key.parse(excuse.baselines[0]):
                losses, subject = (
                    [loss.model_dump() for loss in excuse.losses],
                    f"{key.scorer} on {key.dataset}/{key.stage}",
                )
                yield fact("lowered", subject=subject, part=key.part, losses=losses, reason=reason.reason)


def _changed_defaults(suite: Suite, base: Base) -> Iterator[Fact]:
    old, new = read_defaults(Snapshot.on_disk(base.plan.root)), read_defaults(suite.store.disk)
    for name in sorted(old.keys() & new.keys()):
        if not old[name].is_same(new[name]):
            changes = differences(old[name].identity, new[name].identity)
            yield fact(
                "default changed", profile=name, before=old[name].name, now=new[name].name, changes=changes
            )


def _loosened(suite: Suite, base: Base) -> Iterator[Fact]:
    old, new = base.plan.settings, suite.settings
    continued = set(filter(None, (suite.at_base(subject.key()) for subject in suite.plan.subjects)))
    for what, before, now in (
        ("scorer", old.scorers, [*new.scorers, *(each.scorer for each in continued)]),
        ("dataset", base.plan.sources, [*suite.plan.sources, *(each.source for each in continued)]),
        ("metric", base.plan.metrics, suite.plan.metrics),
        ("probe", old.probes.run, new.probes.run),
        ("gate file", _gate_files(base.plan.root), _gate_files(suite.root)),
    ):
        yield from (fact("no longer gated", what=what, name=str(name)) for name in before if name not in now)
    if old.quality.primary_metric != new.quality.primary_metric:
        yield _looser("quality.primary_metric", old.quality.primary_metric, new.quality.primary_metric)
    for limit in suite.written.rules.at_least(base.plan.rules.limits())[1]:
        yield fact("loosened", change=str(limit))
    for name in [name for name in new.scorers if name in old.scorers]:
        theirs, ours = base.runs.system(name).settings, suite.runs.system(name).settings
        if ours.noise is not None and ours.noise > (theirs.noise or 0):
            yield _looser(f"the noise of {name}", theirs.noise, f"{ours.noise:g}")
        if ours.recorded and not theirs.recorded:
            yield fact("now recorded", scorer=name)


def _looser(setting: str, before: object, now: object) -> Fact:
    return fact("loosened", change=f"{setting} {'none' if before is None else before} -> {now}")


def _gate_files(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("gates/test_*.py"))


def _not_compared(suite: Suite, base: Base) -> Iterator[Fact]:
    if base.changed_dependencies and not suite.options.base_python:
        yield fact("dependencies changed", files=base.changed_dependencies)
    if base.shared:
        yield fact("ignored files", files=base.shared)
