"""The pytest entry point. Every pytest run loads it, so outside a suite it only adds its flags."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rankgate.plugin.gates import Gates

WORKER_DIED = pytest.StashKey[bool]()
"""Set when an xdist worker is lost, and with it whatever its gates had not yet reported."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rankgate", "reranker gates")
    group.addoption("--rankgate-update", action="store_true", help="record baselines for the gates that run")
    group.addoption(
        "--rankgate-reason",
        default="",
        metavar="TEXT",
        help="why an update may lower a baseline; stored with it",
    )
    group.addoption(
        "--rankgate-record", action="store_true", help="run recorded scorers live, and store their scores"
    )

    group.addoption(
        "--rankgate-base", metavar="REF", help="a commit whose baselines, results and speed hold too"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("rankgate_reason") and not config.getoption("rankgate_update"):
        raise pytest.UsageError("--rankgate-reason explains an update: add --rankgate-update")
    if config.getoption("rankgate_base") == "":
        raise pytest.UsageError("--rankgate-base is empty, so nothing would be compared: give a commit")
    config.pluginmanager.register(_Listener(config))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    if module_path.parent.name != "gates" or not module_path.with_name("suite.yaml").is_file():
        return None
    return _gates(parent.config).module(module_path, parent)


def _gates(config: pytest.Config) -> Gates:
    from rankgate.plugin.gates import Gates

    gates = config.pluginmanager.get_plugin("rankgate-gates")
    if gates is None:
        config.pluginmanager.register(gates := Gates(config), "rankgate-gates")
    return gates


class _Listener:
    """Results ride on test reports, because under xdist the process that prints collects nothing."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self._config.stash[WORKER_DIED] = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if hasattr(report, "rankgate") and not hasattr(self._config, "workerinput"):
            from rankgate.plugin.closing import Closing

            Closing.of(self._config).add(report)
