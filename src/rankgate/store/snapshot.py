"""A suite's stored files at one moment: in the working tree, or in a commit."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from rankgate.errors import RankgateError
from rankgate.files import open_text
from rankgate.layout import SUITE_FILE
from rankgate.store import git
from rankgate.store.baseline import OLD_CUT, REASONS, Baseline, Excuse, Key, Reason, format_of
from rankgate.store.frozen import first_version_sources


class Wanted(NamedTuple):
    """A baseline that the suite has a gate for, and what tells it from others if it was renamed."""

    settings: Callable[[], dict[str, Any]]
    queries: Callable[[], Collection[str]]
    replaces: str = ""
    lines: Collection[str] | None = None
    """The pins or probes that it is for."""


class Snapshot:
    def __init__(
        self, root: Path, names: Collection[str], read: Callable[[str], str], label: str = ""
    ) -> None:
        self.root, self.names, self.read, self.label = root, names, read, label
        self._sides: dict[Key, list[Baseline]] = {}

    @classmethod
    def on_disk(cls, root: Path) -> Snapshot:
        def read(name: str) -> str:
            with open_text(root / name) as file:
                return file.read()

        return cls(
            root, {path.relative_to(root).as_posix() for path in root.glob("baselines/**/*.jsonl")}, read
        )

    @classmethod
    def at(cls, root: Path, top: Path, commit: str, folder: PurePosixPath, label: str) -> Snapshot:
        """`folder` is where the suite was in that commit."""
        listed = git.files_at(top, commit, str(folder / "baselines"))
        names = {str(PurePosixPath(name).relative_to(folder)) for name in listed}
        return cls(root, names, lambda name: git.text_at(top, commit, str(folder / name)), label)

    @cached_property
    def keys(self) -> list[Key]:
        return sorted(filter(None, (Key.parse(name) for name in self.names)))

    @cached_property
    def reasons(self) -> dict[str, tuple[Reason, list[Excuse]]]:
        names = sorted(name for name in self.names if name.startswith("baselines/reasons/"))
        return {
            name: REASONS.read(self.root / name, self.read(name)) for name in names if not Key.parse(name)
        }

    def sides(self, key: Key) -> list[Baseline]:
        """The baseline; or two of it, where a merge left two versions of anything."""
        if key not in self._sides:
            where = Path(f"{self.label}:{key}") if self.label else self.root / str(key)
            parts = format_of(key).read_merged(where, self.read(str(key)))
            rows = [row for _, part in parts for row in part]
            first, last = ({row.name: row for row in order} for order in (rows[::-1], rows))
            sides = [Baseline(key, parts[0][0], first), Baseline(key, parts[-1][0], last)]
            if len(parts) == 1 and len(last) == len(rows):
                sides = [Baseline(key, parts[0][0], last, self._sources(key, rows))]
            self._sides[key] = sides
        return self._sides[key]

    def origins(
        self, wanted: Mapping[Key, Wanted], formerly: Callable[[Key], Collection[str]]
    ) -> dict[Key, Key]:
        """For each wanted baseline, the one here that it continues: itself, or the likeliest that no gate reads."""
        found = {key: key for key in self.keys if key in wanted}
        ranked = [
            (likeness, new, old)
            for old in self.keys
            for new in wanted
            if old not in wanted and new not in found and old.part == new.part
            if (likeness := self._likeness(old, new, wanted[new], formerly(new)))
        ]
        for _, new, old in sorted(ranked, reverse=True):
            if new not in found and old not in found.values():
                found[new] = old
        return found

    def _likeness(self, old: Key, new: Key, wanted: Wanted, formerly: Collection[str]) -> tuple[float, ...]:
        try:
            stored = self.sides(old)[0]
        except RankgateError:  # It may be this one's all the same, and then that must come out.
            return (0, old.scorer == new.scorer, 0, old.dataset == new.dataset)
        settings, overlap = dict(stored.header.settings), 1.0
        if stored.header.migrated and settings.get("max_chars") == OLD_CUT:
            settings["max_chars"] = wanted.settings().get("max_chars")
        if old.dataset != new.dataset:
            lines = stored.lines.values()
            queries = (
                {q for line in lines for q in line.queries or ()}
                if old.part == "probes"
                else set(stored.lines)
            )
            today = set(wanted.queries())
            overlap = len(queries & today) / len(queries | today) if queries else 0.01
        if not overlap and str(old) not in formerly:
            return ()
        alike = [settings.get(name) == value for name, value in wanted.settings().items()]
        return (
            str(old) in formerly,
            old.scorer in (new.scorer, wanted.replaces),
            all(alike),
            old.dataset == new.dataset,
            overlap,
            old.stage == new.stage,
            sum(alike),
        )

    def _sources(self, key: Key, rows: list[Any]) -> dict[str, str]:
        if hashes := {getattr(row, "hash", "") for row in rows} - {""}:
            with suppress(RankgateError):
                return first_version_sources(
                    self.read(f"fixtures/candidates/{key.dataset}/{key.stage}.jsonl"), hashes
                )
        return {}


class History:
    """What git knows of one suite, wherever in the repository it was."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._snapshots: dict[str, Snapshot | None] = {}

    @cached_property
    def top(self) -> Path | None:
        return git.repository_of(self.root)

    @cached_property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.root.relative_to(self.top or self.root).as_posix())

    def folder_at(self, commit: str) -> PurePosixPath | None:
        """Where the suite was: here, or else where one has gone from since."""
        assert self.top
        if git.files_at(self.top, commit, str(self.folder / SUITE_FILE.as_posix())):
            return self.folder
        suites = (re.fullmatch(r"(.*/)?gates/suite\.yaml", name) for name in git.files_at(self.top, commit))
        gone = [
            folder for match in suites if match and self._is_ours(folder := PurePosixPath(match[1] or ""))
        ]
        return max(gone, key=partial(self._files_in_common, commit), default=None)

    def at(self, ref: str) -> Snapshot | None:
        """None outside a repository, or with no such commit, or no suite in it."""
        if ref not in self._snapshots:
            commit = self.top and git.find_commit(self.top, ref)
            folder = self.folder_at(commit) if commit else None
            self._snapshots[ref] = (
                Snapshot.at(self.root, self.top, commit, folder, ref)
                if self.top and commit and folder
                else None
            )
        return self._snapshots[ref]

    def before_deletions(self) -> Iterator[tuple[Snapshot, set[str]]]:
        """The suite before each commit that deleted any of its baselines, newest first, and their names."""
        if not (self.top and git.find_commit(self.top, "HEAD")):
            return
        for parents, names in git.deletions(self.top, "**/baselines/**/*.jsonl"):
            by_suite: dict[PurePosixPath, set[str]] = {}
            for before, mark, after in (f"/{name}".rpartition("/baselines/") for name in names):
                by_suite.setdefault(PurePosixPath(before[1:]), set()).add(mark[1:] + after)
            for folder, deleted in by_suite.items():
                for parent in parents if self._is_ours(folder) else ():
                    snapshot = Snapshot.at(self.root, self.top, parent, folder, parent[:10])
                    yield snapshot, deleted & set(snapshot.names)
        if git.is_shallow(self.top):
            raise git.GitError("git cannot tell whether it had a baseline before", git.UNSHALLOW)

    def _is_ours(self, folder: PurePosixPath) -> bool:
        assert self.top
        return folder == self.folder or not (self.top / folder / SUITE_FILE).exists()

    def _files_in_common(self, commit: str, folder: PurePosixPath) -> tuple[int, bool]:
        """Tells apart two suites that were moved at once."""
        assert self.top
        names = (
            PurePosixPath(name).relative_to(folder) for name in git.files_at(self.top, commit, str(folder))
        )
        return sum((self.root / name).exists() for name in names), folder.name == self.folder.name
