"""The short account that ends a run of the gates, for the terminal and as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from rankgate.decisions.standings import entries
from rankgate.layout import relative
from rankgate.record.details import LatencyResult
from rankgate.record.fact import FACT_TYPES, Section
from rankgate.record.results import QualityResult
from rankgate.record.run_record import RunRecord
from rankgate.reports.prose.facts import sentence
from rankgate.reports.prose.failures import causes
from rankgate.reports.prose.leaderboard import standings
from rankgate.reports.prose.text import duration, markdown, markdown_table, table, wrap
from rankgate.stats.leaderboard import BASES, leaderboards
from rankgate.words import count, printable, some

_CAUSES_SHOWN = 5
_DOES_NOT_APPLY = "-"
_FIRST_STAGE_COLUMNS = ("floor", "ceiling", "answerable")
_VERBOSE = (Section.PROBES, Section.WORST, Section.DETAILS)


class SummaryPart(NamedTuple):
    title: str
    section: Section
    lines: list[str]
    rows: list[list[str]] = []
    """A table, with its header first."""
    labels: int = 2
    """How many of its columns hold text, and not numbers."""


def headline(*records: RunRecord) -> str:
    failed = [gate.name for record in records for gate in record.failures]
    total = count(sum(len(record.gates) for record in records), "gate")
    if unloaded := [name for name in failed if name.endswith(".py")]:
        return f"the gates could not be loaded from {some(unloaded)}"
    if failed:
        return f"{len(failed)} of {total} failed"
    if any(record.interrupted for record in records):
        return f"interrupted after {total}"
    return f"{total} passed"


def as_text(records: Mapping[Path, RunRecord], *, verbose: bool) -> str:
    blocks = []
    has_hidden_parts = False
    for part in _parts(records, verbose=verbose):
        if part.section in _VERBOSE and not verbose:
            has_hidden_parts = True
        else:
            blocks.append(_part_as_text(part, verbose=verbose))
    if has_hidden_parts:
        blocks.append("-v shows the details.")
    return printable("\n".join(blocks).rstrip("\n"))


def _part_as_text(part: SummaryPart, *, verbose: bool) -> str:
    """A short summary has few titles: a table speaks for itself, and so do a few notes."""
    has_own_title = part.title != part.section
    if part.rows:
        header, *rows = part.rows
        heading = [wrap(f"{part.title}:")] if has_own_title else []
        return "\n".join([*heading, table(header, rows, part.labels), *map(wrap, part.lines), ""])
    if verbose or has_own_title or part.section in (Section.ATTENTION, Section.UPDATED):
        return "\n".join([f"{part.title}:", *(wrap(line, "  ") for line in part.lines), ""])
    return "\n".join(wrap(line) for line in part.lines)


def as_markdown(records: Mapping[Path, RunRecord]) -> str:
    blocks = [f"## rankgate: {markdown(headline(*records.values()))}"]
    for part in _parts(records, verbose=True):
        blocks.append(f"### {markdown(part.title)}")
        if part.rows:
            header, *rows = part.rows
            blocks.append(markdown_table(header, rows, part.labels))
            blocks += [markdown(line) for line in part.lines]
        else:
            blocks.append("\n".join(f"- {markdown(line)}" for line in part.lines))

    failures = [cause for root, record in records.items() for cause in causes(record.failures, root)]
    if failures:
        blocks.append("### Failed gates")
    for gates, text in failures[:_CAUSES_SHOWN]:
        blocks.append(markdown(gates[0].name.rpartition("::")[2]))
        # Indented, an explanation is code, in which nothing is markup.
        blocks.append(re.sub(r"(?m)^", "    ", printable(text)))
    return "\n\n".join(blocks) + "\n"


def lines_of(record: RunRecord, root: Path, section: Section) -> list[str]:
    """Return a section's lines by kind and then sorted, so that the order in which tests finish does not show."""
    kinds = list(FACT_TYPES.values())
    facts = [fact for fact in record.facts if fact.section is section]
    lines = []
    for _, text in sorted((kinds.index(type(fact)), sentence(fact, root)) for fact in facts):
        lines += text.splitlines()
    return list(dict.fromkeys(lines))


def _parts(records: Mapping[Path, RunRecord], *, verbose: bool) -> Iterator[SummaryPart]:
    tables = {Section.QUALITY: _quality_table, Section.LATENCY: _latency_table}
    for section in Section:
        for root, record in sorted(records.items()):
            which_suite = f" ({relative(root)})" if len(records) > 1 else ""
            rows = tables[section](record) if section in tables else []
            lines = lines_of(record, root, section)
            if rows or lines:
                yield SummaryPart(f"{section}{which_suite}", section, lines, rows)
            if section is Section.QUALITY:
                yield from _leaderboards(record, which_suite, verbose=verbose)


def _leaderboards(record: RunRecord, which_suite: str, *, verbose: bool) -> Iterator[SummaryPart]:
    found = entries(record)
    some_are_unanswerable = any(entry.queries["all"] != entry.queries["answerable"] for entry in found)
    for basis in BASES if verbose and some_are_unanswerable else BASES[:1]:
        for board in leaderboards(found, basis):
            # For one dataset, the table of quality says nearly as much.
            if verbose or len(board.queries) > 1:
                title, header, rows, note, labels = standings(board)
                lines = [note] if note else []
                yield SummaryPart(title + which_suite, Section.QUALITY, lines, [header, *rows], labels)


def _quality_table(record: RunRecord) -> list[list[str]]:
    results = sorted(record.of_kind(QualityResult), key=lambda result: (result.source, result.scorer))
    if not results:
        return []
    has_base = any(result.against for result in results)
    rows = [
        ["scorer", "dataset", results[0].metric, "vs base" if has_base else "change", *_FIRST_STAGE_COLUMNS]
    ]
    for result in results:
        is_new = result.change is None or (has_base and not result.against)
        change = "new" if is_new else f"{result.change:+.4f}"
        bounds = [result.floor, result.ceiling, result.answerable]
        cells = [_DOES_NOT_APPLY if bound is None else f"{bound:.4f}" for bound in bounds]
        rows.append([result.scorer, result.source, f"{result.now:.4f}", change, *cells])
    return _without_idle_columns(rows)


def _latency_table(record: RunRecord) -> list[list[str]]:
    rows = []
    for result in record.of_kind(LatencyResult):
        timing = result.timing
        times = [duration(ms) for ms in (timing.mean_ms, timing.median_ms, timing.p95_ms, timing.max_ms)]
        pairs = f"{timing.pairs_per_second:,.0f}" if result.scores_pairs else _DOES_NOT_APPLY
        ratio = f"{result.ratio.ratio:.2f}x" if result.ratio else "none"
        rows.append([result.scorer, timing.code_path, *times, pairs, ratio])
    header = ["scorer", "path", "mean", "median", "p95", "max", "pairs/s", "vs base"]
    return _without_idle_columns([header, *sorted(rows)]) if rows else []


def _without_idle_columns(rows: list[list[str]]) -> list[list[str]]:
    """Return a table less the columns that apply to none of its rows, as a floor does not to pipelines."""
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {_DOES_NOT_APPLY}]
    return [list(row) for row in zip(*columns, strict=True)]
