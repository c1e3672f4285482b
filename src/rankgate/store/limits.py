"""The limits that were last recorded. They hold until a reason records wider ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from rankgate.errors import RankgateError
from rankgate.store.baseline_file import LimitValue
from rankgate.store.git import GitError
from rankgate.store.history import History
from rankgate.store.migrations import version_2
from rankgate.store.snapshot import Snapshot
from rankgate.store.update import Edit
from rankgate.stored import Format, Record

LIMITS_FILE = "baselines/limits.jsonl"

Limits: TypeAlias = dict[str, dict[str, LimitValue]]
"""By section of the settings, and then by key. A limit that is not set has no key."""


class _LimitLine(Record):
    """One limit to a line, so that branches which change different ones merge."""

    section: str
    key: str = ""
    value: LimitValue | None = None
    """A section that sets no limit has one row, with no key and no value."""


_FORMAT = Format("rankgate limits", Record, _LimitLine, spaced=True)


class Recorded(NamedTuple):
    versions: list[Limits]
    """Each that holds, less what a later reason allows."""
    unknown: RankgateError | None = None
    """Why git cannot tell whether there were any."""


def recorded_limits(disk: Snapshot, history: History, *, base: str | None, update: bool) -> Recorded:
    """A run is held to the file and to the base's. An update is held to every version that git has, too."""
    versions = _versions(disk)
    if base and (snapshot := _commit(history, base)):
        versions += _excused(snapshot, disk)
    is_missing = LIMITS_FILE not in disk.names
    if not (update or is_missing):
        return Recorded(versions)
    try:
        for snapshot in _committed(history):
            versions += _excused(snapshot, disk)
            is_missing = False
            if not update:
                break
    except GitError as error:
        if update and is_missing and _had_limits(disk):
            return Recorded(versions, error)
    return Recorded(versions)


def record_limits(disk: Snapshot, limits: Limits) -> list[Edit]:
    """Return what stores these limits, unless they are stored already."""
    if _versions(disk) == [limits]:
        return []
    rows = []
    for section, values in sorted(limits.items()):
        rows += [_LimitLine(section=section, key=key, value=value) for key, value in sorted(values.items())]
        if not values:
            rows.append(_LimitLine(section=section))
    return [Edit(name=LIMITS_FILE, text=_FORMAT.text(Record(), rows))]


def _commit(history: History, ref: str) -> Snapshot | None:
    with suppress(GitError):  # The gates say what is wrong with a base.
        return history.at(ref)
    return None


def _committed(history: History) -> Iterator[Snapshot]:
    for ref in ("HEAD", "MERGE_HEAD"):
        if (snapshot := history.at(ref)) and LIMITS_FILE in snapshot.names:
            yield snapshot
    yield from history.earlier_versions(LIMITS_FILE)


def _versions(snapshot: Snapshot) -> list[Limits]:
    """There are two where a merge left two lines for a limit."""
    if LIMITS_FILE not in snapshot.names:
        return []
    parts = _FORMAT.read_merged(snapshot.root / LIMITS_FILE, snapshot.read(LIMITS_FILE))
    rows = [row for _, part in parts for row in part]
    first = _gathered(rows[::-1])
    last = _gathered(rows)
    return [last] if first == last else [first, last]


def _gathered(rows: list[_LimitLine]) -> Limits:
    limits: Limits = {}
    for row in rows:
        values = limits.setdefault(row.section, {})
        if row.value is not None:
            values[row.key] = row.value
    return limits


def _excused(snapshot: Snapshot, disk: Snapshot) -> list[Limits]:
    """Return a commit's limits, with the values that reasons have recorded since."""
    try:
        versions = _versions(snapshot)
    except RankgateError:  # A damaged version cannot be mended, and the others still hold.
        return []
    for excuse in disk.excuses(snapshot, [LIMITS_FILE]):
        for limits in versions:
            _apply(excuse.limits, limits)
    return versions


def _apply(changes: Mapping[str, Mapping[str, LimitValue | None] | None], limits: Limits) -> None:
    for section in changes.keys() & limits.keys():
        values = changes[section]
        if values is None:
            del limits[section]
        else:
            merged = {**limits[section], **values}
            limits[section] = {key: value for key, value in merged.items() if value is not None}


def _had_limits(disk: Snapshot) -> bool:
    """Whether a release that records them has written any of the rankings."""
    for key in disk.keys:
        with suppress(RankgateError):
            if not key.kind.readings and not version_2.predates_limits(disk.sides(key)[-1].header):
                return True
    return False
