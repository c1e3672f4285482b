"""Keeping a dataset's sample steady while rows are added to its file."""

from __future__ import annotations

from contextlib import suppress

from rankgate.data.dataset import Query
from rankgate.data.load import Claim
from rankgate.data.questions import default_id, spellings
from rankgate.errors import RankgateError
from rankgate.store.baseline_file import Key
from rankgate.store.questions import Questions
from rankgate.store.snapshot import Snapshot
from rankgate.suite.plan import Plan


class SampleClaims:
    """Gives the queries that have a baseline the first claim to a place in the sample."""

    def __init__(self, plan: Plan, dataset: str) -> None:
        self.by_hash: dict[str, int] = {}
        self.by_id: dict[str, int] = {}
        self.pinned: list[str] = []
        settings = plan.settings.datasets[dataset]
        if not settings.sample:
            return
        self.pinned = [pin.query for pin in plan.all_pins if pin.dataset in (None, dataset)]
        self.pinned += plan.being_pinned
        disk = Snapshot.on_disk(plan.root)
        own = [key for key in disk.keys if key.dataset == dataset]
        from_before_a_rename = [key for key in disk.keys if key.dataset not in plan.settings.datasets]
        for key in own or from_before_a_rename:
            frozen = disk.frozen(key)
            # Another seed is a request for another sample.
            has_same_seed = not frozen or frozen.seed in (None, settings.seed)
            if key.kind.sample_priority and has_same_seed:
                with suppress(RankgateError):  # Its gate says what is wrong with it.
                    self._add(disk, key)

    def __call__(self, query: Query) -> Claim:
        ids = {query.id, *(default_id(text) for text in spellings(query.text))} if self.pinned else set()
        return Claim(self._seniority(query), not ids.isdisjoint(self.pinned))

    def _seniority(self, query: Query) -> int:
        if not (self.by_hash or self.by_id):
            return 0
        hashes = Questions({query.id: query.text}).stored_hashes(query.id)
        return max(self.by_id.get(query.id, 0), *(self.by_hash.get(text, 0) for text in hashes))

    def _add(self, disk: Snapshot, key: Key) -> None:
        for side in disk.sides(key):
            for name, line in side.lines.items():
                claims, known_as = (self.by_hash, line.text) if line.text else (self.by_id, name)
                claims[known_as] = max(claims.get(known_as, 0), key.kind.sample_priority)
