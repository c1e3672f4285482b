"""The end of a run: the summary in the terminal, and in GitHub's step summary."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

import pytest

from rankgate.reports.summary import Entry, Summary
from rankgate.words import count

_KEY = pytest.StashKey["Closing"]()


class Closing:
    def __init__(self) -> None:
        self._summary = Summary()
        self._outcomes: dict[str, str] = {}

    @classmethod
    def of(cls, config: pytest.Config) -> Closing:
        if _KEY not in config.stash:
            config.stash[_KEY] = cls()
            config.pluginmanager.register(config.stash[_KEY])
        return config.stash[_KEY]

    def add(self, report: pytest.TestReport) -> None:
        self._summary.add(Entry(*entry) for entry in getattr(report, "rankgate", ()))
        if report.failed or report.when == "call":
            self._outcomes[report.nodeid] = report.outcome

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("rankgate")
        terminalreporter.write_line(self._summary.text())

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if not (target := os.environ.get("GITHUB_STEP_SUMMARY")):
            return
        failed, total = Counter(self._outcomes.values())["failed"], count(len(self._outcomes), "gate")
        outcome = (
            f"{failed} of {total} failed" if failed else "the run failed" if exitstatus else f"{total} passed"
        )
        with Path(target).open("a", encoding="utf-8") as file:
            file.write("\n" + self._summary.markdown(f"rankgate: {outcome}"))
