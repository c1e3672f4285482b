"""The suite as another commit has it: its own data, lists and scorers."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from rankgate.backends.calls import Request, ScoreResult, results_from
from rankgate.errors import RankgateError
from rankgate.processes.scorer_process import ProcessLocation, start
from rankgate.processes.user_code import stand_in
from rankgate.store import git
from rankgate.store.baseline_file import Key
from rankgate.store.history import History
from rankgate.suite.lists import Lists
from rankgate.suite.plan import Plan, Subject
from rankgate.suite.runs import Runs
from rankgate.suite.scoring import Scoring
from rankgate.systems.cache.keys import cache_key
from rankgate.systems.live import LiveSystem
from rankgate.systems.system import requests_for

_NOT_SHARED = (".rankgate", "__pycache__", ".pyc", "_cache", ".hypothesis", ".benchmarks", ".egg-info")
_DEPENDENCY_FILES = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "*requirements*.txt",
    "*.lock",
    "environment.y*ml",
)


class NoSuiteError(RankgateError):
    """The commit is from before the suite."""


class Base:
    """Its scorers never load in this process: they get one of their own, in the commit's checkout."""

    def __init__(self, ref: str, python: str, today: Runs, history: History, scratch: Path) -> None:
        if not history.top:
            raise RankgateError("the suite is not in a git repository", "Commit it first.", path=history.root)
        self.ref = ref
        self.top = history.top
        self.commit = git.commit_of(history.top, ref)
        folder = history.folder_at(self.commit)
        if not folder:
            raise NoSuiteError(f"'{ref}' has no suite", "Choose a commit that has one.")
        self._today = today
        self._other_python = bool(python)
        self._history = history

        checkout = git.check_out(self.top, self.commit, scratch)
        stand_in(checkout, self.top)
        self.shared = _share_ignored(self.top, checkout)
        """The files that git ignores, which it borrows from the working tree."""
        root = checkout / folder
        self.plan = Plan(root, outside=self.top / folder)
        python = str(Path(shutil.which(python or sys.executable) or python).absolute())
        self.place = ProcessLocation(root, python, (self.top, checkout), f" at {ref}")
        self._replay = Scoring(root, today.lists.cache)
        self.runs = Runs(Lists(self.plan, today.lists.cache, today.lists.progress), self._score)

    def subject(self, key: Key) -> Subject | None:
        """Whose baseline that is in this commit."""
        key = key if key in self.plan.baselines else self._renamed.get(key, key)
        return self.plan.baselines[key][0] if key in self.plan.baselines else None

    @cached_property
    def _renamed(self) -> dict[Key, Key]:
        """The commit may have renamed something with no update, which leaves its baseline under the old name."""
        baselines = self.plan.baselines.items()
        wanted = {key: self.runs.wanted(subject, key.part, lines) for key, (subject, lines) in baselines}
        with suppress(RankgateError):  # Then it cannot be run either.
            if snapshot := self._history.at(self.ref):
                return {old: new for new, old in snapshot.origins(wanted, lambda _: ()).items()}
        return {}

    def is_identical(self, ours: LiveSystem, theirs: LiveSystem) -> bool:
        """Whether today's scorer is provably this commit's: its settings, weights, code and libraries."""
        mine = ours.dependencies()
        other = theirs.dependencies()
        cache = self._today.lists.cache
        return bool(
            mine
            and other
            and ours.is_told_apart_by_its_key(mine)
            and ours.settings.recorded == theirs.settings.recorded
            and cache_key(ours, mine, cache) == cache_key(theirs, other, cache)
            and not (self._other_python or self.changed_dependencies or self._has_another_engine)
        )

    @cached_property
    def changed_dependencies(self) -> list[str]:
        return [
            name
            for name in self._changed
            if any(fnmatch(Path(name).name, pattern) for pattern in _DEPENDENCY_FILES)
        ]

    @cached_property
    def _has_another_engine(self) -> bool:
        """rankgate itself may be part of the repository."""
        return any(
            (self.top / name).is_relative_to(Path(__file__).resolve().parents[1]) for name in self._changed
        )

    @cached_property
    def _changed(self) -> list[str]:
        listing = git.git(self.top, "diff", "-z", "--name-only", "--no-renames", self.commit, "--")
        return listing.split("\0")[:-1]

    def _score(
        self,
        subject: Subject,
        scorer: LiveSystem,
        requests: list[Request],
        part: str = "",
        *,
        cached: bool = True,
    ) -> list[ScoreResult]:
        if scorer.settings.recorded:
            return self._replay(subject, scorer, requests, part, cached=cached)
        today = self._today
        lists = today.lists
        ours = today.live(subject.scorer) if subject in lists.plan.subjects else None
        if ours and self.is_identical(ours, scorer):  # Then today's process can score for it.
            output = today.output(subject)
            same = requests_for(output.candidates) == requests
            return list(output.results) if same else self._replay(subject, ours, requests)
        lists.progress.say(f"scoring with {scorer.name} at {self.ref}")
        with start(scorer.description(), requests, self.place) as worker:
            results = results_from(worker.ask("score", cache=str(lists.cache.root)))
            worker.ask("inspect")
        return results


def _share_ignored(top: Path, checkout: Path) -> list[str]:
    """Weights and generated files are in no commit, but the base needs them too."""
    shared = []
    for name in git.ignored(top):
        source = top / name
        link = checkout / name
        if (source / "pyvenv.cfg").exists() or any(part.endswith(_NOT_SHARED) for part in Path(name).parts):
            continue
        with suppress(FileExistsError):  # The commit has its own.
            link.parent.mkdir(parents=True, exist_ok=True)
            _link(source, link)
            shared.append(name)
    return shared


def _link(source: Path, link: Path) -> None:
    try:
        link.symlink_to(source)
    except OSError:  # Windows allows symbolic links only with a privilege.
        if os.path.lexists(link):
            raise FileExistsError from None
        try:
            (shutil.copytree if source.is_dir() else shutil.copy2)(source, link)
        except OSError as error:
            cause = f"the base commit needs it, and it can be neither linked nor copied ({error})"
            raise RankgateError(cause, "Allow symbolic links, or free some space.", path=source) from None
