"""Every commit that changed a suite's baselines: when, what moved, and the reason that was given."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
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
    """Oldest first, and never before a parent, whatever the clocks said."""
    with suppress(RankgateError):
        if history.top:
            return list(_commits(history.top, f"{history.folder / 'baselines'}/"))
    return []


def _commits(top: Path, folder: str) -> Iterator[Commit]:
    @cache
    def version(key: Key, blob: str) -> _Version:
        if not blob.strip("0"):
            return _Version(None, [])
        with suppress(RankgateError):  # As in a commit that holds a merge conflict.
            header, lines = format_of(key).read(top, git.git(top, "cat-file", "blob", blob))
            figures = [line.figures if key.part == "probes" else line.metrics for line in lines]
            names = dict.fromkeys(name for each in figures for name in each if key.part != "drift")
            means = {name: fmean(each[name] for each in figures if name in each) for name in names}
            return _Version(means, [each.reason for each in header.reasons or ()])
        return _Version({}, [])

    options = [
        "--topo-order",
        "--reverse",
        "--full-history",
        "-c",
        "--raw",
        "--no-abbrev",
        "--no-renames",
        "-z",
    ]
    layout = ["--root", "--no-show-signature", "--format=%x01%H %as %s"]
    for entry in git.git(top, "log", *options, *layout, "--", folder, GIT_LITERAL_PATHSPECS="1").split("\1")[
        1:
    ]:
        about, _, files = entry.partition("\0")
        name, date, subject = [*about.strip("\n").split(" ", 2), ""][:3]
        commit = Commit(name[:7], date, subject)
        for old, new, path in _CHANGED.findall(files):
            if key := Key.parse(f"baselines/{path.removeprefix(folder)}"):
                before, now = version(key, old), version(key, new)
                commit.steps.append(Step(key, before.means, now.means))
                commit.reasons.extend(now.reasons[len(before.reasons) :])
            elif path.startswith(f"{folder}reasons/") and new.strip("0"):
                with suppress(RankgateError):
                    commit.reasons.append(REASONS.read(top, git.git(top, "cat-file", "blob", new))[0].reason)
        if commit.steps or commit.reasons:
            commit.reasons[:] = dict.fromkeys(commit.reasons)
            yield commit
