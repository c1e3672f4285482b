"""Running the user's code. By default that is in a worker process, so that nothing it does can end or hang a run."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

from rankgate.layout import Home
from rankgate.processes.user_code.frameworks import Role
from rankgate.processes.user_code.host import Answer, Host, Loaded, UserCodeError, describe
from rankgate.processes.user_code.modules import CodeReference
from rankgate.processes.user_code.worker import LOADING_TIMES, UserCodeWorker

__all__ = [
    "TIMEOUT",
    "UserCode",
    "UserCodeError",
    "current_mode",
    "describe",
    "running",
    "show_output",
    "stand_in",
]

TIMEOUT = 600.0
"""Seconds for one call."""

Mode: TypeAlias = Literal["worker", "in place", "own process"]
"""`own process` is in place too, in a process that is there for this code alone and may die of a timeout."""
_mode: ContextVar[Mode | None] = ContextVar("mode", default=None)


def current_mode() -> Mode:
    mode = _mode.get()
    if mode:
        return mode
    debugging = os.environ.get("RANKGATE_IN_PLACE", "").lower() not in ("", "0", "false")
    return "in place" if debugging else "worker"


@contextmanager
def running(mode: Mode) -> Iterator[None]:
    """Decide where code will run, for the scorers that are built inside this block."""
    token = _mode.set(mode)
    try:
        yield
    finally:
        _mode.reset(token)


def stand_in(checkout: Path, tree: Path) -> None:
    """From now on, code in this checkout of another commit imports from there what it would from the working tree."""
    UserCodeWorker.checkouts[checkout] = tree


def show_output(allowed: bool) -> None:
    """Set whether what workers print or log reaches standard error. It may quote the data, so it starts off."""
    UserCodeWorker.show_output = allowed


class UserCode(CodeReference):
    """`file.py:attr` or `package.module:attr`. What it returns arrives as plain data."""

    def __init__(
        self, reference: str, home: Home, timeout: float | None = None, mode: Mode | None = None
    ) -> None:
        super().__init__(reference, home)
        self._timeout = timeout or TIMEOUT
        self._mode = mode or current_mode()
        self.loaded = Loaded(callable=False)

    def load(self, role: Role = "", args: Mapping[str, Any] | None = None) -> Any:
        """Return a function to pass to `call`, or the attribute's value if it cannot be called.

        In a role, a class or a factory is built with `args`, and an object stands for the method that suits the
        role. Anything else gets `args` with each call.
        """
        with self._alarm(LOADING_TIMES * self._timeout):
            self.loaded = self._host.load(role, args or {})
        return self._host.call if self.loaded.callable else self.loaded.value

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the function, and raise UserCodeError if it fails. A list that it edits in place is edited here too."""
        with self._alarm(self._timeout):
            return function(*arguments)

    def call_each(
        self, calls: Sequence[tuple[Any, ...]], concurrency: int | None = None
    ) -> Generator[Answer]:
        """Call what was loaded with each of these arguments. The time limit is for each call."""
        with closing(self._host.call_each(calls, concurrency)) as answers:
            while True:
                with self._alarm(self._timeout):
                    answer = next(answers, None)
                if answer is None:
                    return
                yield answer

    def newly_opened(self) -> list[Path]:
        """Return the files and folders that it has read since this was last asked. Only a worker is watched."""
        return self._host.notes.newly_read() if isinstance(self._host, UserCodeWorker) else []

    def variables_read(self) -> set[str]:
        """Return the environment variables that it has asked for by name, up to the last call of `newly_opened`."""
        return self._host.notes.variables if isinstance(self._host, UserCodeWorker) else set()

    def imported_modules(self) -> set[str]:
        """Return the top-level modules that its import statements name, or that it has loaded, but for its own."""
        loaded = self._host.loaded_modules() if self.loaded.callable else set()
        own = {path.stem for path in self.sources.values()}
        return (self.named_modules | loaded) - own - sys.stdlib_module_names

    @cached_property
    def _host(self) -> Host | UserCodeWorker:
        reference = CodeReference(f"{self.module}:{self.attribute}", self.home)
        _ = reference.file  # Raises here if there is no such file.
        if self._mode == "worker" or UserCodeWorker.redirect_for(self.home):
            return UserCodeWorker(reference, self._timeout)
        return Host(reference)

    @contextmanager
    def _alarm(self, seconds: float) -> Iterator[None]:
        """Limit the block's time, if the code has a process of its own.

        With no handler the signal ends the process, even inside compiled code, and costs a timed call nothing.
        """
        if self._mode != "own process" or not hasattr(signal, "setitimer"):
            yield
            return
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
