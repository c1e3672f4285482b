"""The queries that moved, and what happened in each."""

from __future__ import annotations

from collections.abc import Sequence

from rankgate.record.finding import Moved
from rankgate.stats.comparison import Move
from rankgate.words import excerpt, queries


def moved_queries(moved: Sequence[Moved], worse: Sequence[str]) -> list[str]:
    """Return the queries in `moved` in full, and then the names of the others."""
    lines = []
    for query in moved:
        lines += _query_lines(query)
    rest = worse[len(moved) :]
    if rest:
        lines.append(f"  and {queries(len(rest))} more: {excerpt(', '.join(rest), 55)}")
    return lines


def one_line(moved: Moved) -> str:
    text = f' "{excerpt(moved.text, 60)}"' if moved.text else ""
    what = f"; {moved.moves[0].doc} {_ranks(moved.moves[0])}" if moved.moves else ""
    by = f", displaced by {moved.moves[1].doc}" if len(moved.moves) > 1 else ""
    return f"{moved.query}{text}: {moved.before:.3f} -> {moved.now:.3f}{what}{by}"


def _query_lines(moved: Moved) -> list[str]:
    if not moved.labelled:
        return _unlabelled_lines(moved)
    lines = [
        f"  {moved.query}  {moved.metric} {moved.before:.3f} -> {moved.now:.3f}",
        *_quoted(moved.text, 4),
    ]
    if not moved.in_run:
        return [*lines, "    the run does not have this query"]
    if not moved.answerable:
        lost = f" (it had {moved.moves[0].doc})" if moved.moves else ""
        return [*lines, f"    nothing relevant was retrieved{lost}"]
    texts = [*moved.passages, "", ""]  # A move may have no text to show.
    for role, move, text in zip(("relevant", "displaced by"), moved.moves, texts, strict=False):
        lines.append(f"    {role} {move.doc}, {_ranks(move)}")
        lines += _quoted(text, 6)
    return lines


def _unlabelled_lines(moved: Moved) -> list[str]:
    lines = [f"  {moved.query}  {moved.metric} {moved.now:.3f} at worst", *_quoted(moved.text, 4)]
    if moved.moves:
        lines.append(f"    {moved.moves[0].doc}, {_ranks(moved.moves[0])}")
    else:
        lines.append("    it got nothing before")
    return lines


def _quoted(text: str, indent: int) -> list[str]:
    if not text:
        return []
    return [" " * indent + f'"{excerpt(text, 76 - indent)}"']


def _ranks(move: Move) -> str:
    return f"rank {move.before or 'none'} -> {move.now or 'none'}"
