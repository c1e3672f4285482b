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
        """Return where the suite was: here, or else where one has gone from since."""
        assert self.top
        if git.files_at(self.top, commit, str(self.folder / SUITE_FILE.as_posix())):
            return self.folder
        gone = []
        for name in git.files_at(self.top, commit):
            if match := re.fullmatch(r"(.*/)?gates/suite\.yaml", name):
                folder = PurePosixPath(match[1] or "")
                if self._is_ours(folder):
                    gone.append(folder)
        return max(gone, key=partial(self._files_in_common, commit), default=None)

    def at(self, ref: str) -> Snapshot | None:
        """Return the suite in a commit. None outside a repository, or with no such commit, or no suite in it."""
        if ref not in self._snapshots:
            self._snapshots[ref] = self._read(ref)
        return self._snapshots[ref]

    def _read(self, ref: str) -> Snapshot | None:
        commit = git.find_commit(self.top, ref) if self.top else None
        if not (self.top and commit):
            return None
        folder = self.folder_at(commit)
        return Snapshot.at(self.root, self.top, commit, folder, ref) if folder else None

    def before_deletions(self) -> Iterator[tuple[Snapshot, set[str]]]:
        """Yield the suite before each commit that deleted any of its baselines, and their names."""
        for _, snapshot, names in self._before(_BASELINES, "D"):
            yield snapshot, names

    def before_changes_to(self, questions: Collection[str]) -> Iterator[Snapshot]:
        """Yield the suite before each commit that changed or deleted the line of a query with one of these hashes.

        With none, any line counts.
        """
        lines = ""
        if 0 < len(questions) <= _MOST_HASHES_SOUGHT:
            lines = f'"text":"({"|".join(sorted(questions))})"'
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
                if not self._is_ours(suite):
                    continue
                for parent in parents:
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
        """Whether a suite that was in this folder may be this one: it is here, or no suite is there now."""
        assert self.top
        return folder == self.folder or not (self.top / folder / SUITE_FILE).exists()

    def _files_in_common(self, commit: str, folder: PurePosixPath) -> tuple[int, bool]:
        """Tells apart two suites that were moved at once."""
        assert self.top
        names = (
            PurePosixPath(name).relative_to(folder) for name in git.files_at(self.top, commit, str(folder))
        )
        return sum((self.root / name).exists() for name in names), folder.name == self.folder.name
