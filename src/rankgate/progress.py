"""Progress of long work: a bar on a terminal, and a line now and then in a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO

from rankgate.words import printable

_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Writes to `stream`, or nowhere when there is none."""

    def __init__(self, stream: IO[str] | None = None) -> None:
        self._stream = stream
        self._said: set[str] = set()

    def say(self, text: str) -> None:
        """Print something, once."""
        if self._stream and text and text not in self._said:
            self._said.add(text)
            print(printable(text), file=self._stream, flush=True)

    @contextmanager
    def task(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with each amount of work done."""
        if self._stream and self._stream.isatty():
            with self._bar(title, total) as advance:
                yield advance
        else:
            yield self._log_lines(title, total, unit)

    @contextmanager
    def _bar(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(file=self._stream),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            speed_estimate_period=600,
        ) as bar:
            task = bar.add_task(printable(title), total=total)
            yield lambda amount: bar.advance(task, amount)

    def _log_lines(self, title: str, total: int, unit: str) -> Callable[[int], None]:
        started = last_printed = time.monotonic()
        done = 0

        def advance(amount: int) -> None:
            nonlocal done, last_printed
            done += amount
            now = time.monotonic()
            if now - last_printed >= _SECONDS_BETWEEN_LINES and 0 < done < total:
                left = timedelta(seconds=round((now - started) * (total - done) / done))
                self.say(f"{title}: {done:,} of {total:,} {unit}, {left} left")
                last_printed = now

        return advance
