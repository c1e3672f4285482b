"""Every commit that changed a suite's baselines: when, what moved, and the reason that was given."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rankgate.errors import RankgateError
from rankgate.store import git
from rankgate.store.baseline_file import REASONS, Key
from rankgate.store.baseline_formats import format_of
from rankgate.store.history import History

# A file's blob before (in the first parent, for a merge) and after, and its name.
_CHANGED = re.compile(r":+(?:\d{6} )+(\w+) (?:\w+ )*?(\w+) [A-Z]+\0([^\0]+)\0")

# Each entry of the log starts with \x01, and NULs separate its heading and its files.
_LOG_OPTIONS = (
    "--topo-order",
    "--reverse",
    "--full-history",
    "-c",
    "--raw",
    "--no-abbrev",
    "--no-renames",
    "-z",
    "--root",
    "--no-show-signature",
    "--format=%x01%H %as %s",
)


class Step(NamedTuple):
    """One baseline's means around one commit. They are None where it did not exist."""

    key: Key
    before: dict[str, float] | None
    now: dict[str, float] | None


@dataclass(frozen=True)
class Commit:
    id: str
    date: str
    subject: str
    steps: list[Step] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


class _Version(NamedTuple):
    means: dict[str, float] | None
    reasons: list[str]


def commits(history: History) -> list[Commit]:
    """Return the commits oldest first, and never before a parent, whatever the clocks said."""
    with suppress(RankgateError):
        if history.top:
            return list(_commits(history.top, f"{history.folder / 'baselines'}/"))
    return []


def _commits(top: Path, folder: str) -> Iterator[Commit]:
    version = cache(partial(_read_version, top))
    log = git.git(top, "log", *_LOG_OPTIONS, "--", folder, GIT_LITERAL_PATHSPECS="1")
    for entry in log.split("\1")[1:]:
        heading, _, files = entry.partition("\0")
        commit_id, _, rest = heading.strip("\n").partition(" ")
        date, _, subject = rest.partition(" ")
        steps = []
        reasons = []
        for old_blob, new_blob, path in _CHANGED.findall(files):
            key = Key.parse(f"baselines/{path.removeprefix(folder)}")
            if key:
                before = version(key, old_blob)
                now = version(key, new_blob)
                steps.append(Step(key, before.means, now.means))
                reasons += now.reasons[len(before.reasons) :]
            elif path.startswith(f"{folder}reasons/") and _exists(new_blob):
                with suppress(RankgateError):
                    header = REASONS.read(top, git.git(top, "cat-file", "blob", new_blob))[0]
                    reasons.append(header.reason)
        if steps or reasons:
            yield Commit(commit_id[:7], date, subject, steps, list(dict.fromkeys(reasons)))


def _exists(blob: str) -> bool:
    """Git gives a file that is not there an id of all zeros."""
    return bool(blob.strip("0"))


def _read_version(top: Path, key: Key, blob: str) -> _Version:
    """Return the means and reasons of one committed version of a baseline."""
    if not _exists(blob):
        return _Version(None, [])
    with suppress(RankgateError):  # As in a commit that holds a merge conflict.
        header, lines = format_of(key).read(top, git.git(top, "cat-file", "blob", blob))
        figures = [line.figures if key.kind.readings else line.metrics for line in lines]
        means = {} if key.kind.unlabelled else _means(figures)
        return _Version(means, [accepted.reason for accepted in header.reasons or ()])
    return _Version({}, [])


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    """Return each figure's mean over the rows that have it."""
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return {name: fmean(values) for name, values in columns.items()}
