"""The hooks for gate files. Registered only once a suite is collected, and silent about other tests."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Generator
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

import pytest

from rankgate.errors import RankgateError
from rankgate.gates.registry import GATES
from rankgate.plugin import fixtures
from rankgate.plugin.attempts import gates_taken, settle
from rankgate.plugin.collect import GateModule, suite_of
from rankgate.privacy import output_aside
from rankgate.processes.user_code import show_output
from rankgate.progress import Progress
from rankgate.record.results import LeftOut
from rankgate.record.run_record import GateResult, Log
from rankgate.reports.prose.coverage import coverage
from rankgate.suite.plan import Plan
from rankgate.suite.suite import Options, Suite

_NOTHING = object()
"""The parameter of a gate that has no tests, such as the pinned gate in a suite with no pins."""


class Gates:
    def __init__(self, config: pytest.Config) -> None:
        self._suites: dict[Path, Suite | None] = {}
        self._modules: list[GateModule] = []
        self._taken: dict[Suite, set[str]] = {}
        self._options = Options(
            update=config.getoption("rankgate_update"),
            record=config.getoption("rankgate_record"),
            base=config.getoption("rankgate_base"),
            reason=config.getoption("rankgate_reason").strip(),
            session=getattr(config, "workerinput", {}).get("testrunuid", ""),
            gating=True,
        )
        for marker in sorted({gate.marker for gate in GATES} - {""}):
            about = "; ".join(gate.about for gate in GATES if gate.marker == marker)
            config.addinivalue_line("markers", f"{marker}: rankgate: {about}")
        if config.getoption("usepdb", False) or config.getoption("trace", False):
            os.environ["RANKGATE_IN_PLACE"] = "1"  # A debugger cannot follow the user's code into a worker.
        config.pluginmanager.register(fixtures, "rankgate-fixtures")
        # Progress goes to the real standard error, which pytest takes over while a test runs.
        capture = config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            stream = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace")
        config.add_cleanup(stream.close)
        config.add_cleanup(self._close)
        self._progress = Progress(stream)

    def _close(self) -> None:
        for suite in filter(None, self._suites.values()):
            suite.cleanup.close()

    def module(self, path: Path, parent: pytest.Collector) -> GateModule:
        module: GateModule = GateModule.from_parent(parent, path=path)
        root = path.parent.parent.resolve()
        try:
            if root not in self._suites:
                self._suites[root] = None
                plan = Plan(root)
                _ = plan.all_pins
                self._suites[root] = Suite(plan, self._options, self._progress, coverage)
            module.suite = self._suites[root]
        except RankgateError as error:
            module.problem = error
        # A library's warning says nothing about ranking, even where the user's own tests raise on warnings.
        # Where text is private it is not even shown, since it may quote the data.
        module.add_marker(
            pytest.mark.filterwarnings("default" if module.suite and module.suite.show_text else "ignore")
        )
        module.add_marker(pytest.mark.filterwarnings("ignore:Benchmark fixture was not used"))
        self._modules.append(module)
        return module

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and isinstance(collector, GateModule):
            result = GateResult(
                name=report.nodeid, passed=False, error=report.longreprtext, stops_update=True
            )
            _attach(report, collector.path.parent.parent.resolve(), Log(), result, with_text=False)
        return report

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        suite = suite_of(metafunc.definition)
        if not suite:
            return
        self._taken.setdefault(suite, set()).update(metafunc.fixturenames)
        for fixture, tests_of in fixtures.TESTS.items():
            if fixture not in metafunc.fixturenames:
                continue
            tests = list(tests_of(suite))
            if tests and not tests[0].id:  # A single test takes no parameter.
                continue
            values = [pytest.param(test, id=test.id, marks=_marks(test.known_failure)) for test in tests]
            # With no value pytest would skip the test, so it gets one that takes it out again.
            metafunc.parametrize(fixture, values or [pytest.param(_NOTHING, id="none")], indirect=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if _is_real(item)]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Tell each suite which of its gates will not run."""
        chosen = {item.nodeid for item in session.items}
        suites = {suite_of(item) for item in session.items}
        for suite in filter(None, suites):
            left_out = [item for item in self._all_tests(suite) if item.nodeid not in chosen]
            for item in left_out:
                suite.left_out.update(gate.stores for gate in GATES if gate.fixture in gates_taken(item))
            if left_out:
                suite.log.note(LeftOut(gates=len(left_out), by=_selected_by(session.config)))
            if _names_whole_folder(session.config, suite.root / "gates"):
                untaken = [gate for gate in GATES if gate.fixture not in self._taken[suite]]
                suite.without_gate = {gate.stores for gate in untaken if gate.stores}

    def _all_tests(self, suite: Suite) -> list[pytest.Item]:
        """Return the suite's tests, those in files that pytest passed over included."""
        tests: dict[str, pytest.Item] = {}
        for module in self._modules:
            if module.suite is suite:
                with suppress(Exception):  # A file that is broken says so when it is asked for.
                    tests |= {item.nodeid: item for item in module.gates if _is_real(item)}
        return list(tests.values())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """Where text is private, nothing that is printed or logged gets out, whatever pytest's flags."""
        with ExitStack() as stack:
            if suite := suite_of(item):
                show_output(suite.show_text)
            if suite and not suite.show_text:
                stack.enter_context(output_aside(show_text=False))
                stack.callback(logging.disable, logging.root.manager.disable)
                logging.disable()
            try:
                return (yield)
            except pytest.exit.Exception as stop:
                if suite and stop.returncode == 0:
                    raise RankgateError("a gate may not end the run as a success") from None
                raise

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not (suite := suite_of(item)):
            return report
        result = settle(item, report, call.excinfo.value if call.excinfo else None, suite)
        if not suite.show_text:
            report.sections = []  # What the scorer printed may quote the data.
        is_news = report.failed or report.when == "call"
        _attach(report, suite.root, suite.log.drain(), result if is_news else None, with_text=suite.show_text)
        return report


def _names_whole_folder(config: pytest.Config, folder: Path) -> bool:
    """Whether pytest was asked for the folder, and not only for some files in it."""
    start = config.invocation_params.dir
    return any(folder.is_relative_to((start / argument).resolve()) for argument in config.args)


def _selected_by(config: pytest.Config) -> str:
    if config.getoption("lf", False):
        return "--lf"
    if config.getoption("markexpr") or config.getoption("keyword"):
        return "-m or -k"
    return "the selection"


def _attach(report: Any, root: Path, entries: Log, result: GateResult | None, *, with_text: bool) -> None:
    report.rankgate = {
        "root": str(root),
        "entries": entries.as_json(),
        "result": result and result.as_json(),
        "with_text": with_text,
    }


def _marks(known_failure: str | None) -> list[pytest.MarkDecorator]:
    reason = f"{known_failure} (once it passes, remove known_failure from the pin)"
    return [pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)] if known_failure else []


def _is_real(item: pytest.Item) -> bool:
    callspec = getattr(item, "callspec", None)
    parameters = callspec.params.values() if callspec else ()
    return all(value is not _NOTHING for value in parameters)
