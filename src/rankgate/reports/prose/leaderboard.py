"""The leaderboard's tables, with the same cells in the terminal, in Markdown and in the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rankgate.metrics.measures import Metric
from rankgate.reports.prose.text import dollars, duration, folded, markdown, markdown_table, table, wrap
from rankgate.reports.prose.verdicts import gap_text
from rankgate.stats.leaderboard import Leaderboard, Standing
from rankgate.stats.readings import SAMPLED
from rankgate.systems.replay import FIRST_STAGE
from rankgate.words import count, excerpt, queries

if TYPE_CHECKING:
    from rankgate.commands.leaderboard import Study

_MOST_WORSE = 20


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    labels: int = 1
    """How many columns are names."""


def label(scorer: str) -> str:
    return "no reranker" if scorer == FIRST_STAGE else scorer


def standings(board: Leaderboard, default: str | None = None) -> Table:
    """A column that nobody has a figure for is left out."""
    first, several = board.metrics[0], len(board.queries) > 1

    def mean(key: str) -> Callable[[Standing], str | None]:
        return lambda row: f"{row.metrics[key]:.4f}" if row.metrics else None

    columns: dict[str, Callable[[Standing], str | None]] = {
        _name(first): mean(first),
        "per query": lambda row: (
            f"{row.per_query_metrics[first]:.4f}" if row.per_query_metrics and several else None
        ),
        **{_name(key): mean(key) for key in board.metrics[1:]},
        "median": lambda row: None if row.median_ms is None else duration(row.median_ms),
        "per 1,000": lambda row: (
            dollars(row.cost_per_1000) if row.reranks and row.cost_per_1000 is not None else None
        ),
        "tokens in": lambda row: None if row.input_tokens is None else f"{row.input_tokens:,.0f}",
        "out": lambda row: None if row.output_tokens is None else f"{row.output_tokens:,.0f}",
        "AUROC": lambda row: None if row.auroc is None else f"{row.auroc:.3f}",
    }
    kept = {title: cell for title, cell in columns.items() if any(map(cell, board.rows))}
    rows = [
        [
            label(row.scorer) + " (default)" * (row.scorer == default),
            *(cell(row) or "-" for cell in kept.values()),
        ]
        for row in board.rows
    ]
    total = queries(sum(board.queries.values()))
    total = total.replace(" ", " answerable ") if board.basis == "answerable" else total
    title = f"Leaderboard{f' of group {board.group}' if board.group else ''}"
    note = "Each dataset counts once; under per query, each query does." if several else ""
    return Table(
        f"{title}, {count(len(board.queries), 'dataset')} and {total}", ["scorer", *kept], rows, note
    )


def details(study: Study, most: int = _MOST_WORSE) -> Iterator[Table]:
    metric = _name(study.metric)
    for board in (each for each in study.boards if len(each.queries) > 1):
        rows = [
            [
                name,
                f"{size:,}",
                *(f"{r.datasets[name]:.4f}" if name in r.datasets else "-" for r in board.rows),
            ]
            for name, size in board.queries.items()
        ]
        yield Table(
            f"{metric} by dataset", ["dataset", "queries", *(label(r.scorer) for r in board.rows)], rows
        )
    if study.gaps:
        yield Table(
            f"Gaps to {label(study.gaps[0].over)}",
            ["scorer", "figure", "gap (95% paired interval)"],
            [[label(gap.scorer), _name(gap.figure), gap_text(gap)] for gap in study.gaps],
            labels=2,
        )
    if study.slices:
        yield Table(
            f"{metric} by slice, pooled across datasets",
            ["slice", "queries", *map(label, study.slices[0].means)],
            [[s.name, f"{s.queries:,}", *(f"{x:.4f}" for x in s.means.values())] for s in study.slices],
        )
    if study.worse:
        several, reference = len({each.dataset for each in study.worse}) > 1, label(study.worse_than or "")
        rows = [
            [
                f"{each.dataset.partition('/')[0]}: " * several
                + f"{each.query} {excerpt(each.text or '', 40)}".strip(),
                f"{each.before:.3f}",
                *(f"{change:+.3f}" for change in each.changes.values()),
            ]
            for each in study.worse[:most]
        ]
        yield Table(
            f"{queries(len(study.worse))} that a scorer ranks worse than {reference} does, in {metric}",
            ["query", reference, *study.worse[0].changes],
            rows,
            f"These are the {most} largest losses. The export and --json have all."
            if study.worse[most:]
            else "",
        )


def as_text(tables: Sequence[Table]) -> str:
    blocks = (
        [wrap(f"{each.title}:"), table(each.header, each.rows, each.labels), wrap(each.note)]
        for each in tables
    )
    return "\n\n".join("\n".join(filter(None, lines)) for lines in blocks)


def as_markdown(tables: Sequence[Table]) -> str:
    blocks = []
    for number, each in enumerate(tables):
        body = markdown_table(each.header, each.rows, each.labels)
        blocks += [
            f"### {markdown(each.title)}",
            folded(body, len(each.rows)) if number else body,
            markdown(each.note),
        ]
    return "\n\n".join(filter(None, blocks))


def _name(figure: str) -> str:
    return SAMPLED.get(figure) or str(Metric.parse(figure))
