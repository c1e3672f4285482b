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
class Place:
    """Where a scorer's process runs."""

    folder: Path
    python: str = sys.executable
    redirect: tuple[Path, Path] | None = None
    """A working tree, and the checkout that stands in for it."""
    label: str = ""


class ScorerProcess:
    def __init__(self, name: str, child: Child) -> None:
        self.name, self._child = name, child

    def ask(self, method: str, **arguments: Any) -> Any:
        child = self._child
        try:
            with child.waiting():
                child.questions.write(json.dumps([method, arguments], default=str).encode() + b"\n")
                child.questions.flush()
                if not (line := child.answers.readline()).endswith(b"\n"):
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
def start(scorer: Mapping[str, Any], requests: Sequence[Request], place: Place) -> Iterator[ScorerProcess]:
    """A process for the scorer with this description."""
    command = [place.python, "-P", scorer_main.__file__, *map(str, place.redirect or ())]
    # Relative entries would mean something else in the process's own folder.
    paths = [
        str(Path(entry).resolve()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
    ]
    # Idle threads that spin would take cores from the scorer whose turn it is, and make a busy machine far noisier.
    environment = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    try:
        child = Child(command, cwd=place.folder, env=environment)
    except OSError as error:
        raise RankgateError(
            f"cannot be run ({error.strerror})", "Check the path.", path=place.python
        ) from None
    with closing(child):
        worker = ScorerProcess(f"{scorer['name']}{place.label}", child)
        if "describe" in (worker.ask("open", **scorer, requests=requests) or ()):
            worker.ask("describe", fields=[list(map(fields_of, each.docs)) for each in requests])
        yield worker
