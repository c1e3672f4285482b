"""The short account that ends a run of the gates, for the terminal and as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from rankgate.reports.text import markdown, markdown_table, table, wrap
from rankgate.words import printable


class Section(StrEnum):
    """In the order shown: what a reviewer must not miss comes first."""

    ATTENTION = "Needs a reviewer's attention"
    UPDATED = "Updated"
    QUALITY = "Quality"
    LATENCY = "Latency"
    PROBES = "Probes"
    VERDICTS = "Verdicts"
    WORST = "Worst queries"
    NOTES = "Notes"
    LEFT_OUT = "Not run"


_FAILURES_SHOWN = 3
_COLUMNS = {
    Section.QUALITY: ["scorer", "dataset", "nDCG@10", "change", "floor", "ceiling", "answerable"],
    Section.LATENCY: ["scorer", "path", "mean", "median", "p95", "max", "pairs/s", "vs base"],
}


class Entry(NamedTuple):
    """Plain strings, so that it can ride on a test report from one process to another."""

    section: str
    suite: str
    key: str
    """A later entry with the same key replaces an earlier one."""
    cells: list[str]


class Summary:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, str, str], Entry] = {}

    def add(self, entries: Iterable[Entry]) -> None:
        self._entries |= {(entry.suite, entry.section, entry.key): entry for entry in entries}

    def text(self) -> str:
        blocks = []
        for title, section, rows in self.sections():
            if section in _COLUMNS:
                blocks.append((f"{title}:\n" if title != section else "") + table(_COLUMNS[section], rows, 2))
            else:
                blocks.append("\n".join([f"{title}:", *(wrap(row[0], "  ") for row in rows)]))
        return printable("\n\n".join(blocks))

    def markdown(self, headline: str, failures: Mapping[str, str]) -> str:
        blocks = [f"## {markdown(headline)}"]
        for title, section, rows in self.sections():
            blocks.append(f"### {markdown(title)}")
            if section in _COLUMNS:
                blocks.append(markdown_table(_COLUMNS[section], rows, 2))
            else:
                blocks.append("\n".join(f"- {markdown(row[0])}" for row in rows))
        if failures:
            # Many gates may fail for one reason. Indented, an explanation is code, in which nothing is markup.
            reasons = list({text: name for name, text in reversed(list(failures.items()))}.items())[::-1]
            blocks.append("### Failed gates")
            for text, name in reasons[:_FAILURES_SHOWN]:
                blocks += [markdown(name.rpartition("::")[2]), re.sub(r"(?m)^", "    ", printable(text))]
        return "\n\n".join(blocks) + "\n"

    def sections(self) -> Iterator[tuple[str, Section, list[list[str]]]]:
        # Sorted by key, so that the order in which tests finish does not show.
        entries = [self._entries[key] for key in sorted(self._entries)]
        suites = sorted({entry.suite for entry in entries} - {""}) or [""]
        entries = [entry._replace(suite=entry.suite or suites[-1]) for entry in entries]
        for section in Section:
            for suite in suites:
                if rows := [
                    entry.cells for entry in entries if (entry.section, entry.suite) == (section, suite)
                ]:
                    yield f"{section} ({suite})" if len(suites) > 1 else str(section), section, rows
