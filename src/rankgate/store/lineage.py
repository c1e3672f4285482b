"""Which stored file each of a suite's baselines continues, through renames, moves and deletions."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from rankgate.errors import RankgateError
from rankgate.store.baseline_file import AcceptedLoss, Baseline, Key
from rankgate.store.history import History
from rankgate.store.migrations import version_1
from rankgate.store.snapshot import Snapshot, Wanted


class Lineage:
    def __init__(self, wanted: Mapping[Key, Wanted], disk: Snapshot, history: History) -> None:
        self.wanted = wanted
        self.disk = disk
        self.history = history
        self._origins: dict[Snapshot, dict[Key, Key]] = {}
        self._stored: dict[Key, list[Baseline]] = {}

    def stored(self, key: Key) -> list[Baseline]:
        """Return its own baseline, as if no file had been renamed or deleted. There are two after a conflict."""
        if key not in self._stored:
            old = self.origins(self.disk).get(key)
            self._stored[key] = self.disk.sides(old) if old else self._last_committed(key)
        return self._stored[key]

    def origins(self, snapshot: Snapshot) -> dict[Key, Key]:
        """Return, for each wanted baseline, the one in the snapshot that it continues."""
        if snapshot not in self._origins:
            self._origins[snapshot] = snapshot.origins(self.wanted, self.formerly)
        return self._origins[snapshot]

    def heir(self, snapshot: Snapshot, old: Key) -> Key | None:
        """Return the wanted baseline that continues one of the snapshot's."""
        for new, origin in self.origins(snapshot).items():
            if origin == old:
                return new
        return None

    def formerly(self, key: Key) -> list[str]:
        """Return the names that a baseline on disk says it had."""
        with suppress(RankgateError):
            if key in self.disk.keys:
                return self.disk.sides(key)[-1].header.formerly or []
        return []

    def excuses(self, since: Snapshot, *keys: Key) -> list[AcceptedLoss]:
        """Return what the reasons recorded after that snapshot allow of a baseline."""
        names = {str(key) for key in keys}
        for key in keys:
            names.update(self.formerly(key))
        return self.disk.excuses(since, names)

    def _last_committed(self, key: Key) -> list[Baseline]:
        """Return the last committed versions of a baseline that is not on disk, unless a reason retired them."""
        for snapshot, deleted in self._earlier():
            old = self.origins(snapshot).get(key)
            if not old or str(old) not in deleted:
                continue
            if old != key and old in self._continued:
                continue
            sides = snapshot.sides(old)
            # Version 1 dropped baselines with no record, so a stranger's is no sign of a rename.
            if version_1.wrote(sides[0].header) and old.scorer != key.scorer and snapshot.label != "HEAD":
                continue
            for excuse in self.excuses(snapshot, old):
                if excuse.unguards and set(excuse.lines) >= set(sides[0].lines):
                    return []
            return sides
        return []

    def _earlier(self) -> Iterator[tuple[Snapshot, Collection[str]]]:
        if head := self.history.at("HEAD"):
            yield head, head.names
        yield from self.history.before_deletions()

    @cached_property
    def _continued(self) -> set[Key | None]:
        """The names that baselines on disk have, or had."""
        former = [Key.parse(name) for key in self.disk.keys for name in self.formerly(key)]
        return {*self.disk.keys, *former}
