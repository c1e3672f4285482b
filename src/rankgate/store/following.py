"""A baseline follows its query.

A query that has no line in its own baseline may have moved from another dataset, just got its first labels, or had
its line deleted. It is still held to its last stored result, which is found here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from rankgate.errors import RankgateError
from rankgate.store.baseline_file import Baseline, Key, Ranked
from rankgate.store.lineage import Lineage
from rankgate.store.snapshot import Snapshot


class Arrival(NamedTuple):
    """A query's line, and the baseline that it was found in."""

    line: Ranked
    source: Baseline


class Departure(NamedTuple):
    """The baseline that a line's query has gone to."""

    to: Key
    recorded: bool
    """Whether that one has a line of its own for it by now."""


Read = Callable[[Key], Baseline | None]


class Follower:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._wanted = lineage.wanted

    def without_line(self, key: Key, sides: Collection[Baseline]) -> set[str]:
        """Return the ids of the baseline's queries that none of these versions of it has."""
        if not key.kind.follows or key not in self._wanted:
            return set()
        questions = self._wanted[key].questions()
        stored = set()
        for side in sides:
            for name, line in side.lines.items():
                stored.add(questions.todays_hash(line.text) or questions.hashes.get(name))
        return {name for name, text in questions.hashes.items() if text not in stored}

    def arrivals(
        self, snapshot: Snapshot, key: Key, names: Collection[str], read: Read | None = None
    ) -> dict[str, Arrival]:
        """Return the lines that the snapshot has for these queries, by their ids today.

        `read` stands in for the snapshot's stored files.
        """
        found: dict[str, Arrival] = {}
        for old in self._relatives(snapshot, key) if names else ():
            source = read(old) if read else _readable(snapshot, old)
            if not source:
                continue
            for line in source.lines.values():
                name = self._wanted[key].questions().id_of(line.text)
                if name and name in names and self._is_same_query(snapshot, old, line, key):
                    found.setdefault(name, Arrival(line, source))
        return found

    def last_results(self, key: Key, names: Collection[str]) -> Iterator[tuple[str, Arrival]]:
        """Yield each query's newest line, on disk or in git, unless a reason has since let it go."""
        missing = set(names)
        for snapshot in self._newest_first(key, missing):
            for name, arrival in self.arrivals(snapshot, key, missing).items():
                missing.remove(name)
                excuses = self._lineage.excuses(snapshot, arrival.source.key, key)
                if not any(excuse.lets_go(arrival.line.name) for excuse in excuses):
                    yield name, arrival
            if not missing:
                return

    def deleted_with_their_queries(self, key: Key, own: Collection[Baseline]) -> dict[str, Ranked]:
        """Return the last lines of queries that were taken out of the dataset and, by hand, out of the baseline."""
        lineage = self._lineage
        if not key.kind.guards_queries or key not in self._wanted or not own:
            return {}
        missing = set(self._wanted[key].dropped()).difference(*(side.lines for side in own))
        for other in self._relatives(lineage.disk, key) if missing else ():
            if other.kind.unlabelled and (unlabelled := _readable(lineage.disk, other)):
                missing -= unlabelled.lines.keys()
        found = {}
        with suppress(RankgateError):  # What git cannot tell is left to the base.
            for snapshot in self._commits(()) if missing else ():
                old = lineage.origins(snapshot).get(key)
                if not (old and (source := _readable(snapshot, old))):
                    continue
                excuses = lineage.excuses(snapshot, old, key)
                for name in missing & source.lines.keys():
                    missing.remove(name)
                    if not any(excuse.lets_go(name) for excuse in excuses):
                        found[name] = source.lines[name]
                if not missing:
                    break
        return found

    def departures(self, snapshot: Snapshot, baseline: Baseline) -> dict[str, Departure]:
        """Return the lines whose queries have left this baseline of the snapshot for one that holds them."""
        old = baseline.key
        if not old.kind.follows:
            return {}
        left = [line for line in baseline.lines.values() if not self._stays(snapshot, old, line)]
        found: dict[str, Departure] = {}
        for key in self._wanted if left else ():
            if old in self._relatives(snapshot, key):
                with suppress(RankgateError):  # A dataset that cannot be read takes over nothing.
                    found |= self._departures_to(snapshot, old, left, key)
        return found

    def _departures_to(
        self, snapshot: Snapshot, old: Key, lines: list[Ranked], key: Key
    ) -> dict[str, Departure]:
        questions = self._wanted[key].questions()
        origin = self._lineage.origins(snapshot).get(key)
        sides = snapshot.sides(origin) if origin else []
        missing = self.without_line(key, sides)
        arrivals = self.arrivals(snapshot, key, missing)
        taken_over = {
            line.text for side in sides for line in side.lines.values() if line.moved_from == str(old)
        }
        found = {}
        for line in lines:
            name = questions.id_of(line.text)
            if name in missing:
                # Of two baselines that have lost one query, only the one that it is now held to has passed it on.
                if name not in arrivals or arrivals[name].source.key == old:
                    found[line.name] = Departure(key, recorded=False)
            elif questions.todays_hash(line.text) in taken_over:
                found[line.name] = Departure(key, recorded=True)
        return found

    def _newest_first(self, key: Key, names: Collection[str]) -> Iterator[Snapshot]:
        if not names:
            return
        yield self._lineage.disk
        if (
            not key.kind.unlabelled
        ):  # Recording drift takes no reason, so nothing is gained by hiding its line.
            questions = self._wanted[key].questions()
            yield from self._commits({text for name in names for text in questions.stored_hashes(name)})

    def _commits(self, hashes: Collection[str]) -> Iterator[Snapshot]:
        history = self._lineage.history
        if head := history.at("HEAD"):
            yield head
        yield from history.before_changes_to(hashes)

    def _stays(self, snapshot: Snapshot, old: Key, line: Ranked) -> bool:
        """Whether the line's query is still in the dataset, and under the gate, that the line was stored for."""
        heir = self._lineage.heir(snapshot, old)
        return bool(heir and self._wanted[heir].questions().id_of(line.text))

    def _is_same_query(self, snapshot: Snapshot, old: Key, line: Ranked, key: Key) -> bool:
        """Two datasets may ask one question of different documents. So a line follows only a query that left."""
        heir = self._lineage.heir(snapshot, old)
        if not heir or heir == key or not self._stays(snapshot, old, line):
            return True
        # A log usually keeps the queries that get labels in another file.
        return old.part != key.part and self._wanted[heir].searches() == self._wanted[key].searches()

    def _relatives(self, snapshot: Snapshot, key: Key) -> list[Key]:
        """Return the snapshot's baselines of the same system and first stage, the likeliest first."""
        parts = key.kind.follows
        found = [
            old
            for old in snapshot.keys
            if old.part in parts
            and self._is_same_stage(old, key)
            and self._is_same_system(snapshot, old, key)
        ]
        return sorted(
            found,
            key=lambda old: (
                parts.index(old.part),
                old.scorer != key.scorer,
                old.stage != key.stage,
                old.dataset != key.dataset,
            ),
        )

    def _is_same_stage(self, old: Key, key: Key) -> bool:
        """A first stage that is added beside another has no claim to that one's results."""
        stages = {other.stage for other in self._wanted if other.dataset == key.dataset}
        return old.stage == key.stage or old.stage not in stages

    def _is_same_system(self, snapshot: Snapshot, old: Key, key: Key) -> bool:
        gated = {other.scorer for other in self._wanted if not other.kind.of_first_stage}
        if old.scorer == key.scorer or old.scorer in gated:
            return old.scorer == key.scorer
        if old.scorer in self._former_names(key.scorer):
            return True
        stored = _readable(snapshot, old)
        if stored and stored.header.settings == self._wanted[key].settings():
            return True
        # One that has gone, in the change that brings a new one, was replaced by it. In older commits, who knows?
        is_new = all(other.scorer != key.scorer for other in snapshot.keys)
        return is_new and not snapshot.is_old

    def _former_names(self, scorer: str) -> set[str]:
        lineage = self._lineage
        names: set[str] = set()
        for key, origin in lineage.origins(lineage.disk).items():
            if key.scorer == scorer:
                former = [origin, *(Key.parse(name) for name in lineage.formerly(origin))]
                names.update(old.scorer for old in former if old)
        return names


def _readable(snapshot: Snapshot, key: Key) -> Baseline | None:
    """A damaged file is reported by the gate that reads it, or as a baseline that no gate uses."""
    with suppress(RankgateError):
        return snapshot.sides(key)[-1]
    return None
