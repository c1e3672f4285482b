"""What a change does to the gates themselves. A reviewer should see that before any green."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from rankgate.decisions.files import read_defaults
from rankgate.errors import RankgateError
from rankgate.record import attention
from rankgate.record.fact import Fact
from rankgate.store.baseline_file import Key
from rankgate.store.snapshot import Snapshot
from rankgate.suite.base import Base
from rankgate.suite.plan import Plan
from rankgate.suite.runs import Runs
from rankgate.suite.suite import Suite
from rankgate.words import differences


def changes_since_base(suite: Suite) -> list[Fact]:
    try:
        base = suite.require_base()
        then = Snapshot.on_disk(base.plan.root)
        return [
            *_new_reasons(then, suite.disk),
            *_changed_defaults(then, suite.disk),
            *_no_longer_gated(suite, base),
            *_loosened_settings(base.plan, suite.written),
            *_loosened_scorers(base.runs, suite.runs),
            *_not_compared(base, has_own_python=bool(suite.options.base_python)),
        ]
    except RankgateError as error:
        return [attention.NothingCompared(base=suite.options.base or "HEAD", cause=error.cause)]


def _new_reasons(then: Snapshot, now: Snapshot) -> Iterator[Fact]:
    for file, (reason, excuses) in now.reasons.items():
        if file in then.names:
            continue
        for excuse in excuses:
            if excuse.limits:
                changes = [name for loss in excuse.losses for name in loss.names]
                yield attention.LimitsLowered(changes=changes, reason=reason.reason)
            elif key := Key.parse(excuse.baselines[0]):
                subject = f"{key.scorer} on {key.dataset}/{key.stage}"
                yield attention.BaselineLowered(
                    subject=subject, part=key.part, losses=excuse.losses, reason=reason.reason
                )


def _changed_defaults(then: Snapshot, now: Snapshot) -> Iterator[Fact]:
    old = read_defaults(then)
    new = read_defaults(now)
    for name in sorted(old.keys() & new.keys()):
        if not old[name].is_same(new[name]):
            changes = differences(old[name].identity, new[name].identity)
            yield attention.DefaultChange(
                profile=name, before=old[name].name, now=new[name].name, changes=changes
            )


def _no_longer_gated(suite: Suite, base: Base) -> Iterator[Fact]:
    old = base.plan
    new = suite.plan
    # What was only renamed is still gated.
    renamed = [earlier for subject in new.subjects if (earlier := suite.at_base(subject.key()))]
    for what, before, now in (
        ("scorer", old.settings.scorers, [*new.settings.scorers, *(subject.scorer for subject in renamed)]),
        ("dataset", old.sources, [*new.sources, *(subject.source for subject in renamed)]),
        ("metric", old.metrics, new.metrics),
        ("probe", old.settings.probes.run, new.settings.probes.run),
        ("gate file", _gate_files(old.root), _gate_files(new.root)),
    ):
        for name in before:
            if name not in now:
                yield attention.NoLongerGated(what=what, name=str(name))


def _loosened_settings(old: Plan, new: Plan) -> Iterator[Fact]:
    if old.metrics[0] != new.metrics[0]:
        yield _looser("quality.primary_metric", old.metrics[0], new.metrics[0])
    _, loosened = new.rules.at_least(old.rules.limits())
    for limit in loosened:
        yield attention.SettingLoosened(change=str(limit))


def _loosened_scorers(old: Runs, new: Runs) -> Iterator[Fact]:
    for name in new.lists.plan.settings.scorers:
        if name not in old.lists.plan.settings.scorers:
            continue
        before = old.system(name).settings
        now = new.system(name).settings
        if now.noise is not None and now.noise > (before.noise or 0):
            yield _looser(f"the noise of {name}", before.noise, f"{now.noise:g}")
        if now.recorded and not before.recorded:
            yield attention.NowRecorded(scorer=name)


def _looser(setting: str, before: object, now: object) -> Fact:
    return attention.SettingLoosened(change=f"{setting} {'none' if before is None else before} -> {now}")


def _gate_files(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("gates/test_*.py"))


def _not_compared(base: Base, *, has_own_python: bool) -> Iterator[Fact]:
    if base.changed_dependencies and not has_own_python:
        yield attention.DependenciesChanged(files=base.changed_dependencies)
    if base.shared:
        yield attention.IgnoredFilesShared(files=base.shared)
