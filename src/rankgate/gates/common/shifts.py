"""How far each query's ranking has moved from its stored one, where no label can say whether that is a loss."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence

from rankgate.gates.common.moved import MOST_CHARACTERS
from rankgate.metrics.measures import NDCG_10
from rankgate.record.finding import Moved
from rankgate.stats.comparison import Change, Move
from rankgate.stats.drift import TOP, Shift, discount
from rankgate.stats.figures import Figure
from rankgate.store.compared import Compared
from rankgate.store.rankings import Rankings

UNMOVED = Shift.of([], [])


def shift_of(before: Sequence[Hashable], now: Sequence[Hashable]) -> Shift:
    shift = Shift.of(before, now)
    if now and not before:
        # Nothing may have been the right answer, and then all of it is lost.
        return shift._replace(worst_loss=1.0)
    return shift


def shifts(compared: Compared, names: Sequence[str] | None = None) -> dict[str, Shift]:
    chosen = compared.lines if names is None else names
    return {name: shift_of(*compared.orders(name)) for name in chosen}


def worst_case(shifts: Mapping[str, Shift], limit: float) -> Figure:
    """Return the most that these shifts could cost, as a figure that is held to the limit."""
    changes = {name: Change(0.0, -shift.worst_loss) for name, shift in shifts.items()}
    return Figure("drift", str(NDCG_10), changes, limit, sign=-1)


def moved(today: Rankings, compared: Compared, worst: Mapping[str, float], *, show_text: bool) -> list[Moved]:
    """Return these queries, whose worst cases are given, each with the passage whose fall could cost most."""
    return [_moved(today, compared, name, loss, show_text) for name, loss in worst.items()]


def _moved(today: Rankings, compared: Compared, name: str, worst_loss: float, show_text: bool) -> Moved:
    before, now = compared.orders(name)
    rank = {doc: place for place, doc in enumerate(now, 1)}
    moves = [Move(str(doc), place, rank.get(doc)) for place, doc in enumerate(before[:TOP], 1)]
    moves.sort(key=lambda move: discount(move.now or math.inf) - discount(move.before or math.inf))
    return Moved(
        query=name,
        metric=str(NDCG_10),
        before=0.0,
        now=-worst_loss,
        moves=moves[:1],
        text=today.output.candidates.lists[name].query.text[:MOST_CHARACTERS] if show_text else "",
        labelled=False,
    )
