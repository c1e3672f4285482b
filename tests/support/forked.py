"""Runs `pytest` or `rankgate` in a process that is forked from one with the imports done.

The tests start those programs about a thousand times, and imports are most of a short run.
"""

import gc
import importlib
import itertools
import json
import os
import runpy
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

IMPORTED = (
    "bm25s",
    "httpx",
    "pytest",
    "pytest_benchmark.plugin",
    "rankgate.cli",
    "rankgate.commands.decide",
    "rankgate.commands.init",
    "rankgate.plugin.gates",
)


def run(command, cwd, env):
    """Its status, output and errors."""
    parent = next(_parents())
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("out", "err")]
        print(json.dumps([command, cwd, env, streams], default=str), file=parent.stdin, flush=True)
        return int(parent.stdout.readline()), *(path.read_text() for path in streams)


@cache
def _parents():
    """Two take turns. Each has its own hash seed, so that a result which depends on a set's order still shows."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return itertools.cycle(
        [subprocess.Popen([sys.executable, "-P", __file__], cwd="/", **pipes) for _ in range(2)]
    )


def _serve():
    for name in IMPORTED:
        importlib.import_module(name)
    gc.freeze()
    while line := sys.stdin.readline():
        if not (child := os.fork()):
            _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become(command, cwd, env, streams):
    for number, path in enumerate([os.devnull, *streams]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, sys.dont_write_bytecode = command, True
    runpy.run_path(command[0], run_name="__main__")
    sys.exit()


if __name__ == "__main__":
    _serve()
