"""The leaderboard's tables, with the same cells in the terminal, in Markdown and in the report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rankgate.metrics.measures import Metric
from rankgate.reports.prose.text import dollars, duration, folded, markdown, markdown_table, table, wrap
from rankgate.reports.prose.verdicts import gap_text
from rankgate.stats.leaderboard import Leaderboard, Standing
from rankgate.stats.readings import SAMPLED
from rankgate.systems.replay import FIRST_STAGE
from rankgate.words import count, excerpt, queries

if TYPE_CHECKING:
    from rankgate.commands.leaderboard import LeaderboardDetails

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
    """Return the main table. A column that nobody has a figure for is left out."""
    cells_by_row = [_cells(board, standing) for standing in board.rows]
    every_column = list(cells_by_row[0]) if cells_by_row else []
    columns = []
    for column in every_column:
        if any(cells[column] for cells in cells_by_row):
            columns.append(column)
    rows = []
    for standing, cells in zip(board.rows, cells_by_row, strict=True):
        name = label(standing.scorer)
        if standing.scorer == default:
            name += " (default)"
        rows.append([name, *(cells[column] or "-" for column in columns)])

    total = queries(sum(board.queries.values()))
    if board.basis == "answerable":
        total = total.replace(" ", " answerable ")
    heading = f"Leaderboard of group {board.group}" if board.group else "Leaderboard"
    title = f"{heading}, {count(len(board.queries), 'dataset')} and {total}"
    note = "Each dataset counts once; under per query, each query does." if len(board.queries) > 1 else ""
    return Table(title, ["scorer", *columns], rows, note)


def _cells(board: Leaderboard, row: Standing) -> dict[str, str | None]:
    """Return a scorer's cell in every column, with None where it has no figure."""
    primary, *others = board.metrics
    has_per_query = len(board.queries) > 1
    cells: dict[str, str | None] = {}
    cells[_name(primary)] = f"{row.metrics[primary]:.4f}" if row.metrics else None
    cells["per query"] = (
        f"{row.per_query_metrics[primary]:.4f}" if row.per_query_metrics and has_per_query else None
    )
    for key in others:
        cells[_name(key)] = f"{row.metrics[key]:.4f}" if row.metrics else None
    cells["median"] = None if row.median_ms is None else duration(row.median_ms)
    cells["per 1,000"] = dollars(row.cost_per_1000) if row.reranks and row.cost_per_1000 is not None else None
    cells["tokens in"] = None if row.input_tokens is None else f"{row.input_tokens:,.0f}"
    cells["out"] = None if row.output_tokens is None else f"{row.output_tokens:,.0f}"
    cells["AUROC"] = None if row.auroc is None else f"{row.auroc:.3f}"
    return cells


def details(study: LeaderboardDetails, most: int = _MOST_WORSE) -> Iterator[Table]:
    """Yield the tables below the main one, with at most `most` of the queries that got worse."""
    metric = _name(study.metric)
    for board in study.boards:
        if len(board.queries) > 1:
            yield _by_dataset(board, metric)
    if study.gaps:
        yield Table(
            f"Gaps to {label(study.gaps[0].over)}",
            ["scorer", "figure", "gap (95% paired interval)"],
            [[label(gap.scorer), _name(gap.figure), gap_text(gap)] for gap in study.gaps],
            labels=2,
        )
    if study.slices:
        yield _by_slice(study, metric)
    if study.worse:
        yield _worse_queries(study, metric, most)


def _by_dataset(board: Leaderboard, metric: str) -> Table:
    rows = []
    for dataset, size in board.queries.items():
        row = [dataset, f"{size:,}"]
        for standing in board.rows:
            row.append(f"{standing.datasets[dataset]:.4f}" if dataset in standing.datasets else "-")
        rows.append(row)
    scorers = [label(standing.scorer) for standing in board.rows]
    return Table(f"{metric} by dataset", ["dataset", "queries", *scorers], rows)


def _by_slice(study: LeaderboardDetails, metric: str) -> Table:
    rows = []
    for pooled in study.slices:
        means = [f"{mean:.4f}" for mean in pooled.means.values()]
        rows.append([pooled.name, f"{pooled.queries:,}", *means])
    scorers = [label(scorer) for scorer in study.slices[0].means]
    return Table(f"{metric} by slice, pooled across datasets", ["slice", "queries", *scorers], rows)


def _worse_queries(study: LeaderboardDetails, metric: str, most: int) -> Table:
    several_datasets = len({worse.dataset for worse in study.worse}) > 1
    rows = []
    for worse in study.worse[:most]:
        name = f"{worse.query} {excerpt(worse.text or '', 40)}".strip()
        if several_datasets:
            name = f"{worse.dataset.partition('/')[0]}: {name}"
        changes = [f"{change:+.3f}" for change in worse.changes.values()]
        rows.append([name, f"{worse.before:.3f}", *changes])
    reference = label(study.worse_than or "")
    title = f"{queries(len(study.worse))} that a scorer ranks worse than {reference} does, in {metric}"
    note = (
        f"These are the {most} largest losses. The export and --json have all." if study.worse[most:] else ""
    )
    return Table(title, ["query", reference, *study.worse[0].changes], rows, note)


def as_text(tables: Sequence[Table]) -> str:
    blocks = []
    for title, header, rows, note, labels in tables:
        parts = [wrap(f"{title}:"), table(header, rows, labels), wrap(note)]
        blocks.append("\n".join(part for part in parts if part))
    return "\n\n".join(blocks)


def as_markdown(tables: Sequence[Table]) -> str:
    """Return the tables as Markdown. Any long one after the first is folded."""
    blocks = []
    for number, (title, header, rows, note, labels) in enumerate(tables):
        body = markdown_table(header, rows, labels)
        if number > 0:
            body = folded(body, len(rows))
        blocks += [f"### {markdown(title)}", body, markdown(note)]
    return "\n\n".join(block for block in blocks if block)


def _name(figure: str) -> str:
    return SAMPLED.get(figure) or str(Metric.parse(figure))
