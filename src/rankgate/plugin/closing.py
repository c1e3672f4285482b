"""The end of a run: the summary in the terminal, and in GitHub's step summary."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import pytest

from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.reports.summary import Entry, Summary
from rankgate.suite.latest import LastRun, Latest

_KEY = pytest.StashKey["Closing"]()


class Closing:
    def __init__(self) -> None:
        self._summary = Summary()
        self._suites: dict[tuple[str, str], LastRun] = {}

    @classmethod
    def of(cls, config: pytest.Config) -> Closing:
        if _KEY not in config.stash:
            config.stash[_KEY] = cls()
            config.pluginmanager.register(config.stash[_KEY])
        return config.stash[_KEY]

    def add(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        carried = report.rankgate
        entries = [Entry(*entry) for entry in carried["entries"]]
        self._summary.add(entries)
        root, cache, with_text = carried["suite"]
        last = self._suites.get((root, cache), LastRun())
        self._suites[root, cache] = last = last.model_copy(update={"with_text": last.with_text or with_text})
        last.entries.extend(entries)
        if report.failed or report.when == "call":
            last.gates[report.nodeid] = report.longreprtext if report.failed else None

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if text := self._summary.text():
            terminalreporter.section("rankgate")
            terminalreporter.write_line(text)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        for (root, cache), last in self._suites.items():
            with suppress(RankgateError):  # The gates have said already that the cache cannot be written.
                finished = last.model_copy(update={"interrupted": exitstatus == pytest.ExitCode.INTERRUPTED})
                Latest(Cache(Path(cache)), Path(root)).save(finished.model_dump(), "gates")
        if target := os.environ.get("GITHUB_STEP_SUMMARY"):
            gates = {name: failure for last in self._suites.values() for name, failure in last.gates.items()}
            everything = LastRun(gates=gates, interrupted=exitstatus == pytest.ExitCode.INTERRUPTED)
            with Path(target).open("a", encoding="utf-8") as file:
                file.write(
                    "\n" + self._summary.markdown(f"rankgate: {everything.headline}", everything.failures)
                )
