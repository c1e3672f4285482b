"""Our side of the process that runs the user's code. It starts on the first call, and again after a crash."""

from __future__ import annotations

import os
import pickle
import sys
import tempfile
import weakref
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import RLock
from typing import Any, ClassVar

from rankgate.errors import RankgateError
from rankgate.layout import Home
from rankgate.processes.child import Child
from rankgate.processes.user_code import worker_main
from rankgate.processes.user_code.frameworks import Role
from rankgate.processes.user_code.host import Answer, Loaded, UserCodeError
from rankgate.processes.user_code.modules import CodeReference
from rankgate.processes.user_code.watch import Notes

LOADING_TIMES = 6
"""Loading may take this many times as long as a call."""
_MOST_TIMEOUTS = 3
_SECONDS_TO_EXIT = 2
_RAISE_THE_TIMEOUT = "If it needs longer, raise `timeout` in its YAML file."


class EndedError(UserCodeError):
    """The worker died during a call."""


class UserCodeWorker:
    """Does what a `Host` does, through one in another process."""

    show_output = False
    checkouts: ClassVar[dict[Path, Path]] = {}
    """The checkouts of other commits, each with the working tree that it stands in for."""

    def __init__(self, reference: CodeReference, timeout: float) -> None:
        self._name = f"{reference.module}:{reference.attribute}"
        self._home = reference.home
        self._timeout = timeout
        self._load_arguments: tuple[Role, Mapping[str, Any]] = ("", {})
        self._children: list[Child] = []
        """The process, if one is running. It is in a list so that the finalizer sees it without holding `self`."""
        self._lock = RLock()
        self._timeouts = 0
        descriptor, log = tempfile.mkstemp(prefix="rankgate-")
        os.close(descriptor)
        self.notes = Notes(Path(log))
        weakref.finalize(self, _dismiss, self._children, self.notes.log, os.getpid())

    @classmethod
    def redirect_for(cls, home: Home) -> tuple[Path, Path] | None:
        """Return the working tree and the checkout, if the code is another commit's."""
        if not home.folders:
            return None
        suite = home.folders[0].resolve()
        for checkout, tree in cls.checkouts.items():
            if suite.is_relative_to(checkout.resolve()):
                return tree, checkout
        return None

    def load(self, role: Role, args: Mapping[str, Any]) -> Loaded:
        with self._lock:
            self._load_arguments = (role, args)
            try:
                loaded: Loaded = self._ask("load", self._load_arguments, LOADING_TIMES * self._timeout)
            except UserCodeError as error:
                cause = f"while it was loading, '{self._name}' {error.what}"
                raise RankgateError(cause, error.remedy, detail=error.detail) from None
            return loaded

    def call(self, *arguments: Any) -> Any:
        with self._lock:
            if not self._children:
                self.load(*self._load_arguments)
            # A call with no query, as for a corpus, is part of loading.
            seconds = self._timeout if arguments else LOADING_TIMES * self._timeout
            return self._ask("call", arguments, seconds)

    def loaded_modules(self) -> set[str]:
        with self._lock:
            if not self._children:
                return set()
            return set(self._ask("loaded_modules", (), self._timeout))

    def call_each(self, calls: Sequence[tuple[Any, ...]], concurrency: int | None) -> Generator[Answer]:
        """Yield each call's answer. The worker goes on while we read.

        If the worker is lost, the earliest call with no answer takes the blame.
        """
        with self._lock:
            if not self._children:
                self.load(*self._load_arguments)
            waiting = set(range(len(calls)))
            method = "call_each"
            try:
                while waiting:
                    position, value = self._ask(method, (calls, concurrency), self._timeout)
                    method = ""  # The question is asked once, and has an answer for each call.
                    waiting.remove(position)
                    yield position, value
            except UserCodeError as error:
                yield min(waiting), error
            finally:
                if waiting and self._children:  # Its further answers would be taken for the next question's.
                    self._children.pop().close()

    def _ask(self, method: str, arguments: tuple[Any, ...], seconds: float) -> Any:
        """Call a method of the worker's host. With no method, only wait for a further answer to the last call."""
        if self._timeouts >= _MOST_TIMEOUTS:
            cause = f"'{self._name}' was stopped after it timed out {_MOST_TIMEOUTS} times"
            raise RankgateError(cause, _RAISE_THE_TIMEOUT)
        question = pickle.dumps((method, arguments)) if method else b""
        if not self._children:
            redirect = self.redirect_for(self._home)
            self._children.append(self._start(in_checkout=redirect is not None))
            # A new worker first needs to know which code is its own.
            question = pickle.dumps((self._name, self._home, redirect)) + question

        child = self._children[0]
        try:
            with child.waiting(seconds, echo=UserCodeWorker.show_output):
                child.questions.write(question)
                child.questions.flush()
                value, error, edited = pickle.load(child.answers)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            if child.timed_out:
                self._timeouts += 1
                what = f"took longer than its limit of {seconds:g} s"
                raise UserCodeError(what, "", _RAISE_THE_TIMEOUT) from None
            remedy = "Look for a call to os._exit, a crash in compiled code, or a lack of memory."
            raise EndedError(f"lost its process, which {child.ending}", child.last_words(), remedy) from None
        finally:
            if child.has_ended:
                self._children.pop().close()
        for position, items in edited.items():
            arguments[position][:] = items
        if error:
            raise error
        return value

    def _start(self, *, in_checkout: bool) -> Child:
        command = [sys.executable, "-P", "-u", worker_main.__file__, *map(str, sys.path)]
        environment = os.environ | {worker_main.NOTES: str(self.notes.log)}
        folder = self._home.folders[0] if in_checkout else None
        return Child(command, env=environment, cwd=folder)


def _dismiss(children: list[Child], log: Path, owner: int) -> None:
    """Let the worker exit as any program does, closing its files and its pools."""
    if os.getpid() != owner:  # A fork, whose parent may still need the worker.
        return
    for child in children:
        with suppress(OSError):
            child.questions.write(pickle.dumps(None))
            child.questions.flush()
        child.close(_SECONDS_TO_EXIT)
    log.unlink(missing_ok=True)
