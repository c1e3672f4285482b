"""What happened in the queries that lost, for a failure to show."""

from __future__ import annotations

from collections.abc import Sequence

from rankgate.metrics.measures import Metric
from rankgate.record.finding import Moved
from rankgate.stats.comparison import Comparison
from rankgate.systems.system import Output

MOST_SHOWN = 5
MOST_CHARACTERS = 200
_NEAR_THE_START = 20


def moved(
    comparison: Comparison, metric: Metric, names: Sequence[str], now: Output, *, show_text: bool
) -> list[Moved]:
    """Return each query's fall, with the passage that fell and the one that overtook it."""
    found = []
    for name in names:
        listed = now.candidates.lists[name]
        change = comparison.of(metric, name)
        moves = comparison.fall(name)
        passages = [now.candidates.passages.get(move.doc, "") for move in moves] if show_text else []
        found.append(
            Moved(
                query=name,
                metric=str(metric),
                before=change.before,
                now=change.now,
                moves=moves,
                text=listed.query.text[:MOST_CHARACTERS] if show_text else "",
                passages=[_from_the_quote(text, listed.query.strings) for text in passages],
                answerable=listed.answerable,
                in_run=name in now.run,
            )
        )
    return found


def _from_the_quote(text: str, quotes: Sequence[str]) -> str:
    """Return an excerpt of a passage, which starts at the answer if that is far into it."""
    text = " ".join(text.split())
    starts = [text.lower().find(" ".join(quote.lower().split())) for quote in quotes]
    start = max(starts, default=0)
    if start > _NEAR_THE_START:
        text = "..." + text[start:]
    return text[:MOST_CHARACTERS]
