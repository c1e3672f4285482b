"""The result of comparing rankings with a baseline."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from rankgate.metrics.measures import Metric
from rankgate.runs import Ranking
from rankgate.stats.comparison import Comparison
from rankgate.stats.drift import match_ids_by_text
from rankgate.stats.figures import Figure, LossKind
from rankgate.store.baseline_file import Header, Ranked
from rankgate.store.measurement import BaselineDiff


@dataclass(frozen=True)
class Compared(BaselineDiff):
    """Today's rankings beside one baseline's.

    `real` is what happened. In `settled`, swaps within noise are undone, and the limits apply to that.
    """

    real: Comparison = field(kw_only=True)
    settled: Comparison = field(kw_only=True)
    lines: Mapping[str, Ranked] = field(kw_only=True)
    unscored: list[str] = field(kw_only=True)
    """The queries whose stored rankings had no labels, and cannot be scored under today's."""

    header: Header = field(kw_only=True)
    text_hash: Callable[[str], str] = field(kw_only=True)

    def figure(
        self,
        kind: LossKind,
        metric: Metric,
        limit: float,
        among: Sequence[str] | None = None,
        *,
        name: str = "",
        account: str = "",
    ) -> Figure:
        """Return a metric's mean over some of the queries, or all, as a figure that is held to a limit."""
        changes = self.settled.changes(metric)
        if among is not None:
            changes = {query: changes[query] for query in among}
        forgiven = self.settled.mean(metric, among).now - self.real.mean(metric, among).now
        return Figure(kind, str(metric), changes, limit, name, account, forgiven)

    def orders(self, name: str) -> tuple[list[Hashable], list[Hashable]]:
        """Return the stored ranking and today's, with swaps within noise undone, and passages known by their text."""
        line = self.lines[name]
        now = self.settled.now.run.get(name, Ranking([], []))
        hashes = line.texts.split()
        if len(hashes) != len(line.ids):
            return list(line.ids), list(now.ids)
        stored = dict(zip(line.ids, hashes, strict=True))
        return list(stored), match_ids_by_text(stored, {doc: self.text_hash(doc) for doc in now.ids})
