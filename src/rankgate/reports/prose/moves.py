"""The queries that moved, and what happened in each."""

from __future__ import annotations

from collections.abc import Sequence

from rankgate.record.finding import Moved
from rankgate.stats.comparison import Move
from rankgate.words import excerpt, queries


def moved_queries(moved: Sequence[Moved], worse: Sequence[str]) -> list[str]:
    """Those in `moved` in full, and then the names of the others."""
    lines = [line for each in moved for line in _query(each)]
    if rest := worse[len(moved) :]:
        lines.append(f"  and {queries(len(rest))} more: {excerpt(', '.join(rest), 55)}")
    return lines


def one_line(moved: Moved) -> str:
    text = f' "{excerpt(moved.text, 60)}"' if moved.text else ""
    what = f"; {moved.moves[0].doc} {_ranks(moved.moves[0])}" if moved.moves else ""
    by = f", displaced by {moved.moves[1].doc}" if len(moved.moves) > 1 else ""
    return f"{moved.query}{text}: {moved.before:.3f} -> {moved.now:.3f}{what}{by}"


def _query(moved: Moved) -> list[str]:
    def quoted(text: str, indent: int) -> list[str]:
        return [f'{" " * indent}"{excerpt(text, 76 - indent)}"'] if text else []

    if not moved.labelled:
        fell = (
            f"    {moved.moves[0].doc}, {_ranks(moved.moves[0])}"
            if moved.moves
            else "    it got nothing before"
        )
        return [f"  {moved.query}  {moved.metric} {moved.now:.3f} at worst", *quoted(moved.text, 4), fell]
    lines = [f"  {moved.query}  {moved.metric} {moved.before:.3f} -> {moved.now:.3f}", *quoted(moved.text, 4)]
    if not moved.in_run:
        return [*lines, "    the run does not have this query"]
    if not moved.answerable:
        lost = f" (it had {moved.moves[0].doc})" if moved.moves else ""
        return [*lines, f"    nothing relevant was retrieved{lost}"]
    for label, move, text in zip(
        ("relevant", "displaced by"), moved.moves, [*moved.passages, "", ""], strict=False
    ):
        lines += [f"    {label} {move.doc}, {_ranks(move)}", *quoted(text, 6)]
    return lines


def _ranks(move: Move) -> str:
    return f"rank {move.before or 'none'} -> {move.now or 'none'}"
