"""A suite's stored files at one moment: in the working tree, or in a commit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from rankgate.errors import RankgateError
from rankgate.files import open_text
from rankgate.store import git
from rankgate.store.baseline_file import REASONS, AcceptedLoss, Baseline, Key, Line, Reason
from rankgate.store.baseline_formats import format_of
from rankgate.store.candidate_files import Frozen, describe_frozen
from rankgate.store.migrations import version_1, version_2
from rankgate.store.questions import Questions


class Wanted(NamedTuple):
    """A baseline that the suite has a gate for, and what tells it from others if it was renamed."""

    settings: Callable[[], dict[str, Any]]
    queries: Callable[[], Collection[str]]
    """The ids of its dataset's queries, with labels or without."""
    questions: Callable[[], Questions]
    """Those that it is to have a line for."""
    dropped: Callable[[], Collection[str]]
    """The ids that its dataset has lost since the last update."""
    searches: Callable[[], object]
    """Equal for two baselines whose system would be given the same passages for the same query."""
    replaces: str = ""
    lines: Collection[str] | None = None
    """The pins or probes that it is for."""


class Snapshot:
    def __init__(
        self, root: Path, names: Collection[str], read: Callable[[str], str], label: str = ""
    ) -> None:
        self.root = root
        self.names = names
        self.read = read
        self.label = label
        """The commit, as it was named. Empty for the working tree."""
        self.is_old = False
        """Whether it was found in git's history, and is not the base or a commit that is being built on."""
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
        return sorted(key for name in self.names if (key := Key.parse(name)))

    @cached_property
    def reasons(self) -> dict[str, tuple[Reason, list[AcceptedLoss]]]:
        names = sorted(name for name in self.names if name.startswith("baselines/reasons/"))
        return {
            name: REASONS.read(self.root / name, self.read(name)) for name in names if not Key.parse(name)
        }

    def excuses(self, since: Snapshot, baselines: Collection[str]) -> list[AcceptedLoss]:
        """Return what the reasons that are here, and not in the earlier snapshot, allow of these files."""
        if all(name in since.names for name in self.names):
            return []
        later = [entry for file, entry in self.reasons.items() if file not in since.names]
        found = []
        for _, excuses in sorted(later, key=lambda entry: entry[0].time):
            found += [excuse for excuse in excuses if not set(excuse.baselines).isdisjoint(baselines)]
        return found

    def frozen(self, key: Key) -> Frozen | None:
        """Return what is known of the lists that were frozen for a baseline's dataset."""
        with suppress(RankgateError):
            return describe_frozen(self.root / _frozen_file(key), self.read(_frozen_file(key)))
        return None

    def frozen_queries(self, key: Key) -> set[str]:
        frozen = self.frozen(key)
        return frozen.queries if frozen else set()

    def sides(self, key: Key) -> list[Baseline]:
        """Return the baseline; or two of it, where a merge left two versions of anything."""
        if key not in self._sides:
            self._sides[key] = [self._with_origin(side) for side in self._read_sides(key)]
        return self._sides[key]

    def origins(
        self, wanted: Mapping[Key, Wanted], formerly: Callable[[Key], Collection[str]]
    ) -> dict[Key, Key]:
        """Return, for each wanted baseline, the one here that it continues: itself, or the likeliest unread one."""
        found = {key: key for key in self.keys if key in wanted}
        unread = [key for key in self.keys if key not in wanted]
        homeless = [key for key in wanted if key not in found]
        matches = []
        for old, new in product(unread, homeless):
            if old.part == new.part and (likeness := self._likeness(old, new, wanted[new], formerly(new))):
                matches.append((likeness, new, old))
        for _, new, old in sorted(matches, reverse=True):
            if new not in found and old not in found.values():
                found[new] = old
        return found

    def _read_sides(self, key: Key) -> list[Baseline]:
        where = Path(f"{self.label}:{key}") if self.label else self.root / str(key)
        parts = format_of(key).read_merged(where, self.read(str(key)))
        first_header, _ = parts[0]
        last_header, _ = parts[-1]
        rows = [row for _, part in parts for row in part]
        last = {row.name: row for row in rows}
        if len(parts) == 1 and len(last) == len(rows):
            return [Baseline(key, first_header, last, self._dataset_hashes(key, rows))]
        first = {row.name: row for row in reversed(rows)}
        return [Baseline(key, first_header, first), Baseline(key, last_header, last)]

    def _likeness(self, old: Key, new: Key, wanted: Wanted, formerly: Collection[str]) -> tuple[float, ...]:
        """Return the signs that `new` is `old` renamed, the strongest first. It is empty if `new` cannot be."""
        try:
            stored = self.sides(old)[0]
        except RankgateError:  # It may be this one's all the same, and then that must come out.
            return (0, old.scorer == new.scorer, 0, old.dataset == new.dataset)
        overlap = 1.0 if old.dataset == new.dataset else _share_of_queries(stored, wanted.queries())
        if not overlap and str(old) not in formerly:
            return ()
        today = wanted.settings()
        settings = version_1.settings_to_recognise(stored.header, today)
        alike = [settings.get(name) == value for name, value in today.items()]
        return (
            str(old) in formerly,
            old.scorer in (new.scorer, wanted.replaces),
            all(alike),
            old.dataset == new.dataset,
            overlap,
            old.stage == new.stage,
            sum(alike),
        )

    def _with_origin(self, baseline: Baseline) -> Baseline:
        """Return the baseline with what its lists were made from, if only the frozen lists say that."""
        frozen = self.frozen(baseline.key) if version_2.lacks_origin(baseline.header) else None
        if not frozen:
            return baseline
        origin = {"first_stage": frozen.first_stage, "documents": frozen.documents}
        return replace(baseline, header=baseline.header.model_copy(update=origin))

    def _dataset_hashes(self, key: Key, rows: list[Line]) -> dict[str, str]:
        if hashes := version_1.list_hashes(rows):
            with suppress(RankgateError):
                return version_1.dataset_hashes(self.read(_frozen_file(key)), hashes)
        return {}


def _share_of_queries(stored: Baseline, today: Collection[str]) -> float:
    """Return the share of all their queries that both have. A baseline that names none might be anyone's."""
    queries = {query for line in stored.lines.values() for query in line.query_ids}
    if not queries:
        return 0.01
    return len(queries.intersection(today)) / len(queries.union(today))


def _frozen_file(key: Key) -> str:
    return f"fixtures/candidates/{key.dataset}/{key.stage}.jsonl"
