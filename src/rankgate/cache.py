"""The cache folder: things that can be worked out again, and are never committed."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rankgate.errors import RankgateError
from rankgate.files import digest, write_text

# Scores hold no text and may go into a CI cache. Raw responses may quote passages, so they are kept apart.
_SCHEMAS = {
    "scores": """
        CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT, hash TEXT);
        CREATE TABLE IF NOT EXISTS scorers (scorer TEXT PRIMARY KEY, name TEXT, settings TEXT, used REAL);
        CREATE TABLE IF NOT EXISTS unfinished (scorer TEXT, work TEXT, since REAL, PRIMARY KEY (scorer, work));
        CREATE TABLE IF NOT EXISTS reads (scorer TEXT, name TEXT, hash TEXT, PRIMARY KEY (scorer, name));
        CREATE TABLE IF NOT EXISTS scores (
            scorer TEXT, query TEXT, document TEXT, score REAL, probability REAL, extra TEXT, made INTEGER,
            PRIMARY KEY (scorer, query, document)
        ) WITHOUT ROWID;
    """,
    "embeddings": """
        CREATE TABLE IF NOT EXISTS embeddings (model TEXT, text TEXT, vector BLOB, PRIMARY KEY (model, text));
    """,
    "responses": """
        CREATE TABLE IF NOT EXISTS responses (
            scorer TEXT, call TEXT, reusable INTEGER, query TEXT, response TEXT,
            PRIMARY KEY (scorer, call, reusable)
        );
        CREATE INDEX IF NOT EXISTS by_query ON responses (scorer, query);
    """,
}
_FILES = {"scores": "v3.sqlite", "embeddings": "v2.sqlite", "responses": "v3.sqlite"}
# Smaller files are always read. So is one written just now, which could change within one clock tick.
_REMEMBER_FROM_BYTES = 1_000_000
_SETTLE_SECONDS = 2
_SESSION_SECONDS = 2 * 24 * 3600
_WRITABLE = "Set RANKGATE_CACHE to a writable folder with free space."
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:(\w{24})")


class Cache:
    def __init__(self, folder: Path) -> None:
        self.root = folder

    @classmethod
    def locate(cls, suite: Path | None) -> Cache:
        """Return the cache that RANKGATE_CACHE names, or else the suite's, or else the user's."""
        if chosen := os.environ.get("RANKGATE_CACHE"):
            return cls(Path(chosen).expanduser().resolve())
        if suite:
            return cls(suite / ".rankgate")
        from platformdirs import user_cache_path

        return cls(user_cache_path("rankgate"))

    def folder(self, name: str) -> Path:
        """Return a folder in the cache. It ignores itself in git, because it may hold passage text."""
        path = self.root / name
        with _explaining_failure(path):
            # A folder that the user chose may hold their own files, so only ours is ignored as a whole.
            if self.root.name == ".rankgate":
                _make_ignored_folder(self.root)
            _make_ignored_folder(path)
        return path

    def session(self, *what: str) -> Cache:
        """Return a cache for one run alone. Those of runs long over are removed."""
        folder = self.folder("sessions")
        for old in folder.glob("*/"):
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > _SESSION_SECONDS:
                    shutil.rmtree(old)
        return Cache(folder / digest(what))

    @contextmanager
    def lock(self, *what: str, wait: bool = True) -> Iterator[bool]:
        """Let one process at a time do a piece of work, so the others can reuse its result.

        Yields whether it holds the lock, which it always does if it waits.
        """
        path = self.folder("locks") / digest(what)
        lock = FileLock(path)
        with _explaining_failure(path.parent), suppress(Timeout):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    @contextmanager
    def database(self, name: str = "scores") -> Iterator[sqlite3.Connection]:
        path = self.folder(name) / _FILES[name]
        try:
            with closing(sqlite3.connect(path, timeout=120, check_same_thread=False)) as connection:
                # Switching to WAL does not wait for other connections, so they take turns.
                with self.lock("schema"):
                    _prepare_database(connection, name, path)
                yield connection
        except sqlite3.DatabaseError as error:
            damaged = not isinstance(error, sqlite3.OperationalError)
            remedy = "Delete that folder; its scores will be computed again." if damaged else _WRITABLE
            raise RankgateError(f"the cache cannot be used ({error})", remedy, path=path.parent) from None

    def file_hash(self, path: Path, *, portable: bool = False) -> str:
        """Return the hash of a file's bytes. Large files are read again only when the file system shows a write.

        A `portable` hash is the same in every checkout: whatever the line ends, and with or without Git LFS.
        """
        try:
            stat = path.stat()
            if stat.st_size < _REMEMBER_FROM_BYTES or time.time() - stat.st_ctime < _SETTLE_SECONDS:
                return _hash_bytes(path, portable)
            with path.open("rb") as file:
                portable = portable and _is_text(file.peek())
            return self._remembered_hash(path, stat, portable)
        except OSError as error:
            raise RankgateError(f"cannot be read ({error.strerror})", "Check the path.", path=path) from None

    def _remembered_hash(self, path: Path, stat: os.stat_result, portable: bool) -> str:
        key = f"{path.resolve()} {portable}"
        stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
        with self.database() as db, db:  # The second `db` commits.
            row = db.execute("SELECT hash FROM files WHERE path = ? AND stamp = ?", (key, stamp)).fetchone()
            if row is not None:
                return str(row[0])
            file_hash = _hash_bytes(path, portable)
            db.execute("REPLACE INTO files VALUES (?, ?, ?)", (key, stamp, file_hash))
            return file_hash


def _make_ignored_folder(path: Path) -> None:
    path.mkdir(parents=True, exist_ok=True)
    ignore = path / ".gitignore"
    if not ignore.exists() or not ignore.stat().st_size:
        write_text(ignore, "*\n")


def _prepare_database(connection: sqlite3.Connection, name: str, path: Path) -> None:
    script = f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; {_SCHEMAS[name]}"
    is_new = path.stat().st_size == 0
    if is_new:
        script = f"PRAGMA auto_vacuum=FULL; {script}"
        if name == "scores":  # No key of an earlier release can match again.
            path.with_name("v2.sqlite").unlink(missing_ok=True)
    connection.executescript(script)


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RankgateError(f"the cache cannot be written ({error.strerror})", _WRITABLE, path=path) from None
    except RankgateError as error:
        raise RankgateError(f"the cache {error.cause}", _WRITABLE, path=path) from None


def _is_text(start: bytes) -> bool:
    """Return whether a file is text, by the test with which git decides whether to change line ends."""
    return b"\0" not in start[:4096]


def _hash_bytes(path: Path, portable: bool) -> str:
    with path.open("rb") as file:
        if not (portable and _is_text(file.peek())):
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
        if pointer := _LFS_POINTER.match(file.peek()):
            return pointer[1].decode()
        hasher = hashlib.sha256()
        # A block ends at the end of a line, so that no CRLF is split between two.
        while block := file.read(1 << 20) + file.readline():
            hasher.update(block.replace(b"\r\n", b"\n"))
        return hasher.hexdigest()[:24]
