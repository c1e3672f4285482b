"""Which files the user's code reads, as Python's audit hooks report them, and which environment variables."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from traceback import walk_stack
from typing import Any

# A note is one of these bytes, then a path or a variable's name, then a zero byte.
_READ = b"r"
_MADE = b"w"
_VARIABLE = b"e"
_STANDARD_LIBRARY = ("<", str(Path(os.__file__).parent))
_OUR_PACKAGE = str(Path(__file__).parents[2])


def start_watching(log: str) -> None:
    """Watch this worker, for good. Notes go to a file, so that the processes of a pool can add theirs."""
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    _watch_files(descriptor)
    _watch_variables(descriptor)


def _watch_files(descriptor: int) -> None:
    seen: set[bytes] = set()
    real_stat = os.stat

    def note(kind: bytes, name: Any) -> None:
        with suppress(TypeError, ValueError, OSError):
            path = os.fsencode(os.path.abspath(name))  # noqa: PTH100
            if path not in seen and b"site-packages" not in path and b"\0" not in path:
                seen.add(path)
                os.write(descriptor, kind + path + b"\0")

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            name, flags = arguments[0], arguments[2]
            if flags & (os.O_TRUNC | os.O_EXCL):
                note(_MADE, name)
            elif not flags & os.O_WRONLY:
                note(_READ, name)
        elif event == "sqlite3.connect":
            with suppress(TypeError):
                database = os.fsdecode(arguments[0])  # A path, or a URI like file:index.db?mode=ro.
                note(_READ, database.removeprefix("file:").partition("?")[0])
        elif event in ("os.listdir", "os.scandir"):
            # Imports list every folder that they search, and a new file there changes nothing.
            if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
                return
            with suppress(TypeError):
                folder = arguments[0] or "."
                if os.path.abspath(folder) not in sys.path:  # noqa: PTH100
                    note(_READ, folder)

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


def _watch_variables(descriptor: int) -> None:
    """`getenv`, `get` and `in` all come down to `environ[name]`, which has no audit event."""
    environ: Any = type(os.environ)
    real_get = environ.__getitem__
    real_iter = environ.__iter__
    noted: set[bytes] = set()
    listed: dict[int, object] = {}  # The names that `iterate` gave out, by identity.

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

    environ.__getitem__ = get
    environ.__iter__ = iterate


def _user_is_asking() -> bool:
    """Return whether the nearest caller outside the standard library is the user's code.

    Libraries look for many files, such as `src`, whose arrival would change no score.
    """
    for frame, _ in walk_stack(sys._getframe(2)):  # From the caller of the function that we replaced.
        file = frame.f_code.co_filename
        if "site-packages" in file or file.startswith(_OUR_PACKAGE):
            return False
        if not file.startswith(_STANDARD_LIBRARY):
            return True
    return False


class Notes:
    """Reads a worker's notes, in the parent."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self.variables: set[str] = set()
        self._bytes_read = 0
        self._seen: set[bytes] = set()

    def newly_read(self) -> list[Path]:
        """Return the files read since the last call, other than those that the code had made itself."""
        if self.log.stat().st_size == self._bytes_read:
            return []
        with self.log.open("rb") as file:
            file.seek(self._bytes_read)
            *notes, _unfinished = file.read().split(b"\0")
        paths = []
        for note in notes:
            self._bytes_read += len(note) + 1
            kind, name = note[:1], note[1:]
            if kind == _VARIABLE:
                self.variables.add(os.fsdecode(name))
                continue
            if kind == _READ and name not in self._seen:
                paths.append(Path(os.fsdecode(name)))
            self._seen.add(name)
        return paths
