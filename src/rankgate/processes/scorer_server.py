"""The scorer's side of the pipe: one JSON message in, one out.

Two commits may run different releases of rankgate, so messages may gain fields but never change.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rankgate.backends.calls import Doc, Request, dropped_to_none
from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.layout import Home
from rankgate.processes.child import end_group, take_over_pipes
from rankgate.processes.scorer_main import LEAK
from rankgate.processes.user_code import running
from rankgate.progress import Progress
from rankgate.systems.runner import Runner
from rankgate.systems.specs import build
from rankgate.words import some


class _Server:
    """Each public method is a message that the other side may send."""

    def __init__(self, leaks: Callable[[], list[str]]) -> None:
        self._leaks = leaks

    def open(
        self, name: str, settings: dict[str, Any], home: list[str], requests: list[list[Any]]
    ) -> list[str]:
        """Build the scorer. Return the messages that this server knows and the first release did not."""
        with running("own process"):
            scorer = build(name, settings, Home(tuple(map(Path, home)))).live
        assert scorer
        self._scorer = scorer
        self._requests = [Request(*request) for request in requests]
        return ["describe"]

    def describe(self, fields: list[list[list[Any]]]) -> None:
        """Give each request's documents their ids and metadata."""
        described = []
        for request, row in zip(self._requests, fields, strict=True):
            docs = [Doc.of(doc, *doc_fields) for doc, doc_fields in zip(request.docs, row, strict=True)]
            described.append(request._replace(docs=docs))
        self._requests = described

    def load(self) -> dict[str, Any]:
        started = time.perf_counter()
        self._scorer = self._scorer.as_shipped()
        self._scorer.load()
        return {"seconds": time.perf_counter() - started, "code_path": self._scorer.code_path}

    def time(self, position: int) -> dict[str, Any]:
        request = self._requests[position : position + 1]
        _synchronise()
        started = time.perf_counter()
        (result,) = self._scorer.results(request)
        _synchronise()
        return {"seconds": time.perf_counter() - started, **result.as_message()}

    def score(self, cache: str) -> list[Any]:
        # Where the key may be incomplete, the cache could answer for this commit with another one's scores.
        dependencies = self._scorer.dependencies()
        cached = self._scorer.is_told_apart_by_its_key(dependencies)
        results = Runner(self._scorer, Cache(Path(cache)), Progress(), cached=cached).score(self._requests)
        # Neither exists in the first release, which expects bare lists.
        if not self._scorer.takes_candidates or self._scorer.settings.min_score is not None:
            return [result.as_message() for result in results]
        return [dropped_to_none(result.scores) for result in results]

    def inspect(self) -> dict[str, Any]:
        """Return the peak memory and the device. Called after scoring, when lazy imports have happened too."""
        if leaks := self._leaks():
            cause = f"the base commit's scorer loaded code from the working tree: {some(leaks)}"
            raise RankgateError(cause, LEAK)
        cuda = _cuda()
        host_bytes = _peak_bytes()
        device_bytes = cuda.max_memory_allocated() if cuda else 0
        return {
            "peak_memory_mb": (host_bytes + device_bytes) / 1e6 if host_bytes else host_bytes,
            "device": cuda.get_device_name() if cuda else None,
        }


def serve(leaks: Callable[[], list[str]]) -> None:
    questions, answers = take_over_pipes()
    server = _Server(leaks)
    server_pid = os.getpid()
    for line in questions:
        method, arguments = json.loads(line)
        try:
            reply = {"value": getattr(server, method)(**arguments)}
        except RankgateError as error:
            where = f"{error.path}: " if error.path else ""
            reply = {"error": [where + error.cause, error.remedy, error.detail]}
        if os.getpid() != server_pid:  # A fork that returned instead of exiting.
            os._exit(0)
        answers.write(json.dumps(reply, default=str).encode() + b"\n")
        answers.flush()
    end_group()


def _cuda() -> Any:
    """Return `torch.cuda` if the scorer has used it, or else None."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _synchronise() -> None:
    """Wait for the GPU, which works on after a call returns."""
    cuda = _cuda()
    torch = sys.modules.get("torch")
    if cuda:
        cuda.synchronize()
    elif torch and torch.backends.mps.is_available():
        torch.mps.synchronize()


def _peak_bytes() -> int | None:
    if sys.platform == "linux":  # There, getrusage would include the process that started this one.
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(found[1]) * 1024 if found else None
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None
