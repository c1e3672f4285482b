"""A child process that answers on a pipe, cannot hang its parent, and leaves nothing running behind it."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import IO, Any

_LOOK_EVERY_SECONDS = 0.2


class Child:
    """The parent's side. What the child prints goes to a file with no name, and from there only by `echo`."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            process_group=0,
            **options,
        )
        assert self._process.stdin
        assert self._process.stdout
        self.questions = self._process.stdin
        self.answers = self._process.stdout
        self.timed_out = False
        self._deadline = math.inf
        self._echo = False
        self._log_position = 0
        self._log_lock = Lock()
        self._killed = Event()
        Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def waiting(self, seconds: float = math.inf, *, echo: bool = False) -> Iterator[None]:
        """Wrap one question and its answer. If the child ends or runs out of time, `answers` ends."""
        self._deadline = time.monotonic() + seconds
        self._echo = echo
        try:
            yield
        except (EOFError, BrokenPipeError):
            self.end(patience=1)
            raise
        except BaseException:  # After Ctrl-C, say, the pipe is out of step.
            self.end()
            raise
        finally:
            self._pass_on_output()
            self._deadline = math.inf
            self._echo = False

    def end(self, patience: float = 0) -> None:
        """Kill the child, unless it ends by itself in this many seconds, and all that it has started."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        if not self._killed.is_set():
            self._killed.set()
            if hasattr(os, "killpg"):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        self._process.wait()

    def close(self, patience: float = 0) -> None:
        self.end(patience)
        for file in (self.questions, self.answers, self._log):
            with suppress(OSError):
                file.close()

    @property
    def has_ended(self) -> bool:
        return self._killed.is_set()

    @property
    def ending(self) -> str:
        """How the child ended, to go after its name."""
        status = self._process.wait()
        if status >= 0:
            return f"ended with status {status}"
        try:
            return f"was killed by {signal.Signals(-status).name}"
        except ValueError:
            return "was killed by a signal"

    def last_words(self) -> str:
        """Return the last lines that the child printed."""
        with self._log_lock:
            size = self._log.seek(0, os.SEEK_END)
            self._log.seek(max(0, size - 2000))
            lines = self._log.read().decode(errors="replace").splitlines()
            return "\n".join(lines[-3:])

    def _pass_on_output(self) -> None:
        """Write what the child has printed since last time to standard error, or skip it if `echo` is off."""
        with self._log_lock:
            if self._log.closed:
                return
            size = os.fstat(self._log.fileno()).st_size
            if size <= self._log_position:
                return
            if self._echo:
                self._log.seek(self._log_position)
                sys.stderr.write(self._log.read(size - self._log_position).decode(errors="replace"))
                sys.stderr.flush()
            self._log_position = size

    def _watch(self) -> None:
        while not self._killed.wait(_LOOK_EVERY_SECONDS):
            self.timed_out = time.monotonic() > self._deadline
            if self.timed_out or self._process.poll() is not None:
                self.end()
            elif self._echo:
                with suppress(OSError, ValueError):
                    self._pass_on_output()


def take_over_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """In the child, return its questions and answers, moved to where nothing it prints or reads disturbs them."""
    questions = os.dup(0)
    answers = os.dup(1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)

    def disconnect_fork() -> None:
        os.dup2(nowhere, questions, inheritable=False)
        os.dup2(nowhere, answers, inheritable=False)

    if hasattr(os, "fork"):
        os.register_at_fork(after_in_child=disconnect_fork)
        Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    return os.fdopen(questions, "rb"), os.fdopen(answers, "wb")


def end_group() -> None:
    """End this child and all that it has started, when its parent is no longer there to."""
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    end_group()
