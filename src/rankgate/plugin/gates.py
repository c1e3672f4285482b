"""The hooks for gate files. Registered only once a suite is collected, and silent about other tests."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Sequence
from contextlib import nullcontext
from pathlib import Path

import pytest

from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.plugin import fixtures
from rankgate.plugin.collect import GateModule, suite_of
from rankgate.plugin.parameters import PARAMETERS
from rankgate.progress import Progress
from rankgate.reports.summary import Entry, Section
from rankgate.suite.plan import Plan
from rankgate.suite.review import note_review
from rankgate.suite.suite import Options, Suite
from rankgate.words import count, printable

MARKERS = {
    "quality": "ranking quality against its baseline",
    "first_stage": "the first stage's recall against its baseline",
    "pinned": "a known-regression query",
    "flip": "a profile's default changes only on a recorded decision",
    "invariants": "a check that needs no baseline: is the scorer working at all",
    "probes": "a probe against its baseline",
    "latency": "a scorer's speed, against another commit or a budget",
}


class Gates:
    def __init__(self, config: pytest.Config) -> None:
        self._suites: dict[Path, Suite | None] = {}
        self._left_out = 0
        self._options = Options(
            **{name: config.getoption(f"rankgate_{name}") for name in ("update", "reason", "record", "base")},
            session=getattr(config, "workerinput", {}).get("testrunuid", ""),
        )
        for name, meaning in MARKERS.items():
            config.addinivalue_line("markers", f"{name}: rankgate: {meaning}")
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
                self._suites[root] = Suite(plan, self._options, self._progress)
            module.suite = self._suites[root]
        except RankgateError as error:
            module.problem = error
        # A library's warning says nothing about ranking, even where the user's own tests raise on warnings.
        # Where text is private it is not even shown, since it may quote the data.
        module.add_marker(
            pytest.mark.filterwarnings("default" if module.suite and module.suite.show_text else "ignore")
        )
        return module

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and isinstance(collector, GateModule):
            _attach(report, collector.path.parent.parent.resolve(), [], with_text=False)
        return report

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if suite := suite_of(metafunc.definition):
            suite.fixtures_taken.update(metafunc.fixturenames)
            for name, values in PARAMETERS.items():
                if name in metafunc.fixturenames:
                    metafunc.parametrize(name, list(values(suite)) or [pytest.param(_NOTHING, id="none")])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """A suite with no pins has no pinned gates; pytest would show a skip."""
        items[:] = [item for item in items if not _is_placeholder(item)]

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._left_out += sum(1 for item in items if suite_of(item) and not _is_placeholder(item))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not (suite := suite_of(item)):
            return report
        error = call.excinfo.value if call.excinfo else None
        if report.skipped and not (hasattr(report, "wasxfail") and isinstance(error, AssertionError)):
            report.outcome = "failed"
            report.longrepr = f"A gate may not be skipped ({error}). Only -m or -k leaves one out."
            report.__dict__.pop("wasxfail", None)
        elif report.failed and (explanation := _explanation(error, suite)):
            report.longrepr = printable(explanation)
        if not suite.show_text:
            report.sections = []  # What the scorer printed may quote the data.
        if suite.options.base:
            suite.once("review", lambda: note_review(suite))
        entries, suite.entries = suite.entries, []
        if self._left_out:
            left_out = f"{count(self._left_out, 'gate')} left out by -m or -k."
            entries.append(Entry(Section.LEFT_OUT.value, "", "", [left_out]))
        _attach(report, suite.root, entries, with_text=suite.show_text)
        return report


_NOTHING = object()


def _attach(
    report: pytest.TestReport | pytest.CollectReport, root: Path, entries: list[Entry], *, with_text: bool
) -> None:
    carried = {
        "entries": list(map(list, entries)),
        "suite": [str(root), str(Cache.locate(root).root), with_text],
    }
    report.__dict__["rankgate"] = carried


def _is_placeholder(item: pytest.Item) -> bool:
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return any(value is _NOTHING for value in parameters.values())


def _explanation(error: BaseException | None, suite: Suite) -> str:
    """A finding or a RankgateError says all there is to say, so it is shown without a traceback."""
    if isinstance(error, RankgateError):
        return error.message(show_text=suite.show_text)
    if isinstance(error, AssertionError):
        message, found, rest = str(error).partition("\nassert ")
        if found and (".holds" in rest or "<rankgate fixture>" in rest):
            return message.replace("\n  ", "\n")
    return ""
