"""Which files the user's code reads, as Python's audit hooks report them, and which environment variables."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from traceback import walk_stack
from typing import Any

_READ, _MADE, _VARIABLE = b"r", b"w", b"e"
_STANDARD, _OURS = ("<", str(Path(os.__file__).parent)), str(Path(__file__).parents[2])


def start_watching(log: str) -> None:
    """In a worker, and for good. Notes go to a file, so that the processes of a pool can add theirs."""
    descriptor, seen, real_stat = os.open(log, os.O_WRONLY | os.O_APPEND), set(), os.stat

    def note(kind: bytes, name: Any) -> None:
        with suppress(TypeError, ValueError, OSError):
            path = os.fsencode(os.path.abspath(name))  # noqa: PTH100
            if path not in seen and b"site-packages" not in path and b"\0" not in path:
                seen.add(path)
                os.write(descriptor, kind + path + b"\0")

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & (os.O_TRUNC | os.O_EXCL):
                note(_MADE, arguments[0])
            elif not arguments[2] & os.O_WRONLY:
                note(_READ, arguments[0])
        elif event == "sqlite3.connect":
            with suppress(TypeError):
                note(_READ, os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0])
        elif event in ("os.listdir", "os.scandir"):
            # Imports list every folder that they search, and a new file there changes nothing.
            importing = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
            with suppress(TypeError):
                if not importing and os.path.abspath(arguments[0] or ".") not in sys.path:  # noqa: PTH100
                    note(_READ, arguments[0] or ".")

    def stat(path: Any, **options: Any) -> os.stat_result:
        """Asking whether a file exists has no audit event, and one that appears later is a change."""
        try:
            return real_stat(path, **options)
        except FileNotFoundError:
            if _user_is_asking():
                note(_READ, path)
            raise

    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if real_stat in functions:
            functions.add(stat)
    os.stat = stat
    sys.addaudithook(hook)
    _watch_variables(descriptor)


def _watch_variables(descriptor: int) -> None:
    """`getenv`, `get` and `in` all come down to `environ[name]`, which has no audit event."""
    environ: Any = type(os.environ)
    real_get, real_iter = environ.__getitem__, environ.__iter__
    noted: set[bytes] = set()
    listed: dict[int, object] = {}

    def iterate(self: Any) -> Iterator[Any]:
        """A copy of the whole environment asks for every name, of which some differ in each run."""
        listed.clear()
        for name in real_iter(self):
            listed[id(name)] = name
            yield name

    def get(self: Any, name: Any) -> Any:
        is_by_name = isinstance(name, str | bytes) and listed.pop(id(name), None) is None
        if is_by_name and os.fsencode(name) not in noted and _user_is_asking():
            noted.add(os.fsencode(name))
            os.write(descriptor, _VARIABLE + os.fsencode(name) + b"\0")
        return real_get(self, name)

    environ.__getitem__, environ.__iter__ = get, iterate


def _user_is_asking() -> bool:
    """Libraries look for many files, such as `src`, whose arrival would change no score."""
    for frame, _ in walk_stack(sys._getframe(2)):
        if "site-packages" in (file := frame.f_code.co_filename) or file.startswith(_OURS):
            return False
        if not file.startswith(_STANDARD):
            return True
    return False


class Notes:
    """The parent's side."""

    def __init__(self, log: Path) -> None:
        self.log, self._done = log, 0
        self._seen: set[bytes] = set()
        self.variables: set[str] = set()

    def newly_read(self) -> list[Path]:
        """Leaves out a file that the code had made itself."""
        if self.log.stat().st_size == self._done:
            return []
        with self.log.open("rb") as file:
            file.seek(self._done)
            notes = file.read().split(b"\0")[:-1]
        paths = []
        for note in notes:
            self._done += len(note) + 1
            if note[:1] == _VARIABLE:
                self.variables.add(os.fsdecode(note[1:]))
                continue
            if note[:1] == _READ and note[1:] not in self._seen:
                paths.append(Path(os.fsdecode(note[1:])))
            self._seen.add(note[1:])
        return paths
