"""A suite's stored files in the commits of its repository."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from rankgate.layout import SUITE_FILE
from rankgate.store import git
from rankgate.store.snapshot import Snapshot

_BASELINES = "baselines/**/*.jsonl"
_MOST_HASHES_SOUGHT = 1000
"""With more, it is quicker to read every version than to have git search the changes for each."""


class History:
    """What git knows of one suite, wherever in the repository it was."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._snapshots: dict[str, Snapshot | None] = {}
        self._old_snapshots: dict[tuple[str, PurePosixPath], Snapshot] = {}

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
        """Yield the suite before each commit that deleted any of its baselines, and their names."""
        for _, snapshot, names in self._before(_BASELINES, "D"):
            yield snapshot, names

    def before_changes_to(self, questions: Collection[str]) -> Iterator[Snapshot]:
        """Yield the suite before each commit that changed or deleted the line of a query with one of these hashes.

        With none, any line counts.
        """
        lines = (
            f'"text":"({"|".join(sorted(questions))})"' if 0 < len(questions) <= _MOST_HASHES_SOUGHT else ""
        )
        for _, snapshot, _ in self._before(_BASELINES, "DM", lines):
            yield snapshot

    def earlier_versions(self, name: str) -> Iterator[Snapshot]:
        """Yield the suite before each commit that changed or deleted this file.

        A suite that is gone from another folder counts only until this one's folder has had the file.
        """
        head = self.at("HEAD")
        is_here = bool(head and name in head.names)
        for folder, snapshot, names in self._before(name, "DM"):
            if names and (folder == self.folder or not is_here):
                is_here = True
                yield snapshot

    def _before(
        self, files: str, kinds: str, lines: str = ""
    ) -> Iterator[tuple[PurePosixPath, Snapshot, set[str]]]:
        """Newest first: where the suite was, what it stored, and which of those files the next commit changed."""
        if not (self.top and git.find_commit(self.top, "HEAD")):
            return
        for parents, paths in git.changes(self.top, f"**/{files}", kinds, lines):
            by_suite: dict[PurePosixPath, set[str]] = {}
            for path in paths:
                folder, _, name = f"/{path}".rpartition("/baselines/")
                by_suite.setdefault(PurePosixPath(folder[1:]), set()).add(f"baselines/{name}")
            for suite, names in by_suite.items():
                for parent in parents if self._is_ours(suite) else ():
                    snapshot = self._old(parent, suite)
                    yield suite, snapshot, names & set(snapshot.names)
        if git.is_shallow(self.top):
            raise git.GitError("git cannot tell whether it had a baseline before", git.UNSHALLOW)

    def _old(self, commit: str, folder: PurePosixPath) -> Snapshot:
        assert self.top
        if (commit, folder) not in self._old_snapshots:
            snapshot = Snapshot.at(self.root, self.top, commit, folder, commit[:10])
            snapshot.is_old = True
            self._old_snapshots[commit, folder] = snapshot
        return self._old_snapshots[commit, folder]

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
