"""pytest on a suite's gates, run in this process. Quicker than a process of its own, for tests of many steps."""

import io
import os
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from project import REPOSITORY, Outcome

WITH_BASELINES = "not latency and not invariants"
_PLUGINS = [
    "--disable-plugin-autoload",
    *("-p", "rankgate.plugin"),
    *("-p", "no:cacheprovider"),
    *("-p", "no:faulthandler"),
    *("-p", "no:unraisableexception"),  # It collects all garbage, five times over.
]


def run_gates(root, *arguments, update=False, reason="", base=None, only=WITH_BASELINES):
    """A suite that has no gate files gets those that `rankgate init` would copy."""
    if not any(root.glob("gates/test_*.py")):
        for path in REPOSITORY.glob("gates/test_*.py"):
            shutil.copy(path, root / "gates")
    flags = [*_PLUGINS, "--noconftest", "--assert=plain", "--rootdir=.", "-m", only]
    flags += ["--verbose", "--no-header", "-o", "verbosity_test_cases=0"]
    if only != WITH_BASELINES:
        flags += ["-p", "pytest_benchmark.plugin"]
    if update or reason:
        flags += ["--rankgate-update", "--rankgate-reason", reason]
    if base:
        flags += ["--rankgate-base", base]

    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["COLUMNS"] = "80"
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with (
        chdir(root),
        redirect_stdout(output),
        redirect_stderr(output),
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(sys, "dont_write_bytecode", True),
    ):
        status = pytest.main(["gates", *flags, *arguments])
    return Outcome(int(status), output.buffer.getvalue().decode(), "")
