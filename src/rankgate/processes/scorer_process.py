"""Our side of the pipe to a scorer's process."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankgate.backends.calls import Request, fields_of
from rankgate.errors import RankgateError
from rankgate.processes import scorer_main
from rankgate.processes.child import Child


@dataclass(frozen=True)
class ProcessLocation:
    """Where a scorer's process runs."""

    folder: Path
    python: str = sys.executable
    redirect: tuple[Path, Path] | None = None
    """A working tree, and the checkout that stands in for it."""
    label: str = ""


class ScorerProcess:
    def __init__(self, name: str, child: Child) -> None:
        self.name = name
        self._child = child

    def ask(self, method: str, **arguments: Any) -> Any:
        """Call a method of the server in the scorer's process, and return its result."""
        child = self._child
        try:
            with child.waiting():
                child.questions.write(json.dumps([method, arguments], default=str).encode() + b"\n")
                child.questions.flush()
                line = child.answers.readline()
                if not line.endswith(b"\n"):
                    raise EOFError
        except (EOFError, BrokenPipeError):
            if child.ending.endswith("SIGALRM"):
                cause = f"{self.name} took longer than its time limit"
                raise RankgateError(cause, "If it needs longer, raise `timeout` in its YAML file.") from None
            raise RankgateError(
                f"the process of {self.name} {child.ending}",
                "It needs pytest-rankgate and the scorer's libraries, and enough memory.",
                detail=child.last_words(),
            ) from None
        reply = json.loads(line)
        if "error" in reply:
            cause, remedy, detail = reply["error"]
            raise RankgateError(f"{self.name}: {cause}", remedy, detail=detail)
        return reply["value"]


@contextmanager
def start(
    scorer: Mapping[str, Any], requests: Sequence[Request], place: ProcessLocation
) -> Iterator[ScorerProcess]:
    """Start a process for the scorer with this description, and end it afterwards."""
    command = [place.python, "-P", scorer_main.__file__]
    if place.redirect:
        command += map(str, place.redirect)
    environment = _environment()
    try:
        child = Child(command, cwd=place.folder, env=environment)
    except OSError as error:
        cause = f"cannot be run ({error.strerror})"
        raise RankgateError(cause, "Check the path.", path=place.python) from None
    with closing(child):
        process = ScorerProcess(f"{scorer['name']}{place.label}", child)
        newer_methods = process.ask("open", **scorer, requests=requests) or ()
        if "describe" in newer_methods:
            fields = []
            for request in requests:
                fields.append([fields_of(doc) for doc in request.docs])
            process.ask("describe", fields=fields)
        yield process


def _environment() -> dict[str, str]:
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    # Relative entries would mean something else in the process's own folder.
    paths = [str(Path(entry).resolve()) for entry in entries if entry]
    # Idle threads that spin would take cores from the scorer whose turn it is, and make a busy machine far noisier.
    return {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "PYTHONPATH": os.pathsep.join(paths)}
