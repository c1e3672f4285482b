"""A suite's stored files at one moment: in the working tree, or in a commit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from rankgate.errors import RankgateError
from rankgate.files import open_text
from rankgate.store import git
from rankgate.store.baseline_file import OLD_CUT, REASONS, AcceptedLoss, Baseline, Key, Reason, format_of
from rankgate.store.candidate_files import Frozen, describe_frozen, first_version_sources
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
        self.root, self.names, self.read, self.label = root, names, read, label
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
        """The baseline; or two of it, where a merge left two versions of anything."""
        if key not in self._sides:
            where = Path(f"{self.label}:{key}") if self.label else self.root / str(key)
            parts = format_of(key).read_merged(where, self.read(str(key)))
            rows = [row for _, part in parts for row in part]
            first, last = ({row.name: row for row in order} for order in (rows[::-1], rows))
            sides = [Baseline(key, parts[0][0], first), Baseline(key, parts[-1][0], last)]
            if len(parts) == 1 and len(last) == len(rows):
                sides = [Baseline(key, parts[0][0], last, self._sources(key, rows))]
            self._sides[key] = [self._with_its_lists(side) for side in sides]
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

    def _with_its_lists(self, baseline: Baseline) -> Baseline:
        """Version 2 left it to the frozen lists to say what they were made from."""
        header = baseline.header
        if header.from_version and not header.documents and (frozen := self.frozen(baseline.key)):
            origin = {"first_stage": frozen.first_stage, "documents": frozen.documents}
            return replace(baseline, header=header.model_copy(update=origin))
        return baseline

    def _sources(self, key: Key, rows: list[Any]) -> dict[str, str]:
        if hashes := {getattr(row, "hash", "") for row in rows} - {""}:
            with suppress(RankgateError):
                return first_version_sources(self.read(_frozen_file(key)), hashes)
        return {}


def _frozen_file(key: Key) -> str:
    return f"fixtures/candidates/{key.dataset}/{key.stage}.jsonl"
