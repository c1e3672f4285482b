"""The short account that ends a run of the gates, for the terminal and as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rankgate.decisions.standings import entries
from rankgate.layout import relative
from rankgate.reports.prose.facts import WORDS, Section, sentence
from rankgate.reports.prose.failures import causes
from rankgate.reports.prose.leaderboard import standings
from rankgate.reports.prose.text import duration, markdown, markdown_table, table, wrap
from rankgate.stats.leaderboard import BASES, leaderboards
from rankgate.suite.record import RunRecord
from rankgate.words import count, printable, some

_CAUSES_SHOWN = 5
_VERBOSE = (Section.PROBES, Section.WORST, Section.DETAILS)


class SummaryPart(NamedTuple):
    title: str
    section: Section
    lines: list[str]
    rows: list[list[str]] = []
    """A table, with its header first."""
    labels: int = 2


def headline(*records: RunRecord) -> str:
    failed = [gate.name for record in records for gate in record.failures]
    total = count(sum(len(record.gates) for record in records), "gate")
    if unloaded := [name for name in failed if name.endswith(".py")]:
        return f"the gates could not be loaded from {some(unloaded)}"
    if failed:
        return f"{len(failed)} of {total} failed"
    return (
        f"interrupted after {total}" if any(record.interrupted for record in records) else f"{total} passed"
    )


def as_text(records: Mapping[Path, RunRecord], *, verbose: bool) -> str:
    blocks, hidden = [], False
    for title, section, lines, rows, labels in _parts(records, verbose=verbose):
        titled = verbose or title != section or section in (Section.ATTENTION, Section.UPDATED)
        if section in _VERBOSE and not verbose:
            hidden = True
        elif rows:
            heading = [wrap(f"{title}:")] if title != section else []
            blocks.append("\n".join([*heading, table(rows[0], rows[1:], labels), *map(wrap, lines), ""]))
        elif titled:
            blocks.append("\n".join([f"{title}:", *(wrap(line, "  ") for line in lines), ""]))
        else:
            blocks += map(wrap, lines)
    return printable("\n".join([*blocks, *(["-v shows the details."] if hidden else [])]).rstrip("\n"))


def as_markdown(records: Mapping[Path, RunRecord]) -> str:
    blocks = [f"## rankgate: {markdown(headline(*records.values()))}"]
    for title, _, lines, rows, labels in _parts(records, verbose=True):
        body = (
            markdown_table(rows[0], rows[1:], labels)
            if rows
            else "\n".join(f"- {markdown(line)}" for line in lines)
        )
        blocks += [f"### {markdown(title)}", body, *(map(markdown, lines) if rows else ())]
    if found := [cause for root, record in records.items() for cause in causes(record.failures, root)]:
        blocks.append("### Failed gates")
    for gates, text in found[:_CAUSES_SHOWN]:
        # Indented, an explanation is code, in which nothing is markup.
        blocks += [markdown(gates[0].name.rpartition("::")[2]), re.sub(r"(?m)^", "    ", printable(text))]
    return "\n\n".join(blocks) + "\n"


def lines_of(record: RunRecord, root: Path, section: Section) -> list[str]:
    """In the order of their kinds, and then sorted, so that the order in which tests finish does not show."""
    kinds = list(WORDS.get(section, ()))
    facts = [each for each in record.facts if each.kind in kinds]
    said = sorted((kinds.index(each.kind), sentence(each, root)) for each in facts)
    return list(dict.fromkeys(line for _, text in said for line in text.splitlines()))


def _parts(records: Mapping[Path, RunRecord], *, verbose: bool) -> Iterator[SummaryPart]:
    tables = {Section.QUALITY: _quality, Section.LATENCY: _latency}
    for section in Section:
        for root, record in sorted(records.items()):
            title = f"{section} ({relative(root)})" if len(records) > 1 else str(section)
            rows, lines = (
                tables[section](record) if section in tables else [],
                lines_of(record, root, section),
            )
            if len(rows) > 1 or lines:
                yield SummaryPart(title, section, lines, rows)
            if section is Section.QUALITY:
                yield from _leaderboards(record, title.removeprefix(section), verbose=verbose)


def _leaderboards(record: RunRecord, where: str, *, verbose: bool) -> Iterator[SummaryPart]:
    """For one dataset, the table of quality says nearly as much."""
    found = entries(record)
    differ = any(each.queries["all"] != each.queries["answerable"] for each in found)
    for basis in BASES[: 1 + (verbose and differ)]:
        for board in leaderboards(found, basis):
            if verbose or len(board.queries) > 1:
                title, header, rows, note, labels = standings(board)
                yield SummaryPart(
                    title + where, Section.QUALITY, [note] if note else [], [header, *rows], labels
                )


def _quality(record: RunRecord) -> list[list[str]]:
    found = sorted(record.values("quality"), key=lambda each: (each["source"], each["scorer"]))
    change = "vs base" if any(each["against"] for each in found) else "change"

    def row(each: dict[str, Any]) -> list[str]:
        moved = (
            "new"
            if each["change"] is None or (change == "vs base" and not each["against"])
            else f"{each['change']:+.4f}"
        )
        bounds = (
            "-" if each[name] is None else f"{each[name]:.4f}" for name in ("floor", "ceiling", "answerable")
        )
        return [each["scorer"], each["source"], f"{each['now']:.4f}", moved, *bounds]

    metric = found[0]["metric"] if found else ""
    return [["scorer", "dataset", metric, change, "floor", "ceiling", "answerable"], *map(row, found)]


def _latency(record: RunRecord) -> list[list[str]]:
    def row(each: dict[str, Any]) -> list[str]:
        timing, ratio = each["timing"], f"{each['ratio']['ratio']:.2f}x" if each["ratio"] else "none"
        times = (duration(timing[f"{name}_ms"]) for name in ("mean", "median", "p95", "max"))
        return [each["scorer"], timing["code_path"], *times, f"{timing['pairs_per_second']:,.0f}", ratio]

    header = ["scorer", "path", "mean", "median", "p95", "max", "pairs/s", "vs base"]
    return [header, *sorted(map(row, record.values("latency")))]
