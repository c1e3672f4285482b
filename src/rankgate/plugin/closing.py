"""The end of a run: its record is put together from the test reports, and then shown."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path

import pytest

from rankgate.plugin import WORKER_DIED
from rankgate.plugin.benchmark import leave_to_the_summary
from rankgate.record.run_record import GateResult, Log, RunRecord
from rankgate.reports.prose import failures
from rankgate.reports.terminal import summary
from rankgate.suite.last_run import THE_UPDATE, finish
from rankgate.words import printable

_KEY = pytest.StashKey["Closing"]()


class Closing:
    def __init__(self) -> None:
        self._entries: dict[Path, Log] = defaultdict(Log)
        self._gates: dict[Path, dict[str, GateResult]] = defaultdict(dict)
        self._with_text: set[Path] = set()
        self._records: dict[Path, RunRecord] = {}
        self._all_failed: list[pytest.TestReport] = []

    @classmethod
    def of(cls, config: pytest.Config) -> Closing:
        if _KEY not in config.stash:
            config.stash[_KEY] = cls()
            config.pluginmanager.register(config.stash[_KEY])
        return config.stash[_KEY]

    def add(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        carried = report.rankgate
        root = Path(carried["root"])
        self._entries[root].extend(Log.from_json(carried["entries"]))
        if carried["with_text"]:
            self._with_text.add(root)
        if carried["result"]:
            self._gates[root][report.nodeid] = GateResult.from_json(carried["result"])
        del report.rankgate  # A large update need not be held twice.

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_without_exit(self) -> Generator[None]:
        """pytest catches nothing here, so a `SystemExit(0)` would end a red run as a success."""
        try:
            return (yield)
        except SystemExit as error:
            raise RuntimeError("something tried to exit while the run was being recorded") from error

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        complete = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        seen = sum(len(self._gates[root]) for root in self._entries)
        stopped_early = bool(session.shouldfail) and seen < session.testscollected
        interrupted = not complete or stopped_early or session.config.stash.get(WORKER_DIED, False)
        reason = session.config.getoption("rankgate_reason").strip()
        for root, entries in self._entries.items():
            gates = list(self._gates[root].values())
            record = finish(
                root, gates, entries, reason, with_text=root in self._with_text, interrupted=interrupted
            )
            self._records[root] = record
            if record.failures and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        leave_to_the_summary(session.config)
        if target := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(target).open("a", encoding="utf-8") as file:
                file.write("\n" + summary.as_markdown(self._records))

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_terminal_summary_failures(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        """pytest explains each cause once, under the gate that says most about it."""
        self._all_failed = list(terminalreporter.stats.get("failed", []))
        reports = {report.nodeid: report for report in self._all_failed}
        for root, record in self._records.items():
            for (first, *rest), text in failures.causes(record.failures, root):
                if first.name in reports and rest:
                    reports[first.name].longrepr = printable(text)
                for report in filter(None, (reports.get(gate.name) for gate in rest)):
                    terminalreporter.stats["failed"].remove(report)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """Every failed gate is listed after this, by its headline."""
        if self._all_failed:
            terminalreporter.stats["failed"] = self._all_failed
        headlines = {}
        unwritten = []
        for root, record in self._records.items():
            for gate in record.failures:
                headlines[gate.name] = failures.headline(gate, root)
                if gate.name == THE_UPDATE:  # It is no test, so pytest has said nothing of it.
                    unwritten.append(gate.error)
        for report in self._all_failed:
            if isinstance(report.longrepr, str) and report.nodeid in headlines:
                report.longrepr = printable(headlines[report.nodeid])
        text = summary.as_text(self._records, verbose=terminalreporter.config.get_verbosity() > 0)
        if text := "\n".join(filter(None, [*unwritten, text])):
            terminalreporter.section("rankgate")
            terminalreporter.write_line(text)
