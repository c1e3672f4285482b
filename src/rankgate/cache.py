"""The cache folder: things that can be worked out again, and are never committed."""

from __future__ import annotations

import hashlib
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from rankgate.errors import RankgateError
from rankgate.files import digest

# Scores hold no text and may go into a CI cache. Raw responses may quote passages, so they are kept apart.
_SCHEMAS = {
    "scores": """
        CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT, hash TEXT);
        CREATE TABLE IF NOT EXISTS unfinished (scorer TEXT PRIMARY KEY, since REAL);
        CREATE TABLE IF NOT EXISTS scores (
            scorer TEXT, query TEXT, document TEXT, score REAL, probability REAL, extra TEXT,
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
# Smaller files are always read. So is one written just now, which could change within one clock tick.
_REMEMBER_FROM_BYTES = 1_000_000
_SETTLE_SECONDS = 2
_SESSION_SECONDS = 2 * 24 * 3600


class Cache:
    def __init__(self, folder: Path) -> None:
        self.root = folder

    @classmethod
    def locate(cls, suite: Path | None) -> Cache:
        if chosen := os.environ.get("RANKGATE_CACHE"):
            return cls(Path(chosen).expanduser().resolve())
        if suite:
            return cls(suite / ".rankgate")
        from platformdirs import user_cache_path

        return cls(user_cache_path("rankgate"))

    def folder(self, name: str) -> Path:
        """A folder in the cache. It ignores itself in git, because it may hold passage text."""
        path = self.root / name
        try:
            if not (path / ".gitignore").exists():
                path.mkdir(parents=True, exist_ok=True)
                (path / ".gitignore").write_text("*\n")
        except OSError as error:
            cause = f"the cache cannot be created ({error.strerror})"
            raise RankgateError(cause, "Set RANKGATE_CACHE to a writable folder.", path=path) from None
        return path

    def session(self, *what: str) -> Cache:
        """A cache for one run alone. Those of runs long over are removed."""
        folder = self.folder("sessions")
        for old in folder.glob("*/"):
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > _SESSION_SECONDS:
                    shutil.rmtree(old)
        return Cache(folder / digest(what))

    def lock(self, *what: str) -> FileLock:
        """Lets one process at a time do a piece of work, so the others can reuse its result."""
        return FileLock(self.folder("locks") / digest(what))

    @contextmanager
    def database(self, name: str = "scores") -> Iterator[sqlite3.Connection]:
        path = self.folder(name) / "v2.sqlite"
        try:
            with closing(sqlite3.connect(path, timeout=120, check_same_thread=False)) as connection:
                # Switching to WAL does not wait for other connections, so they take turns.
                with self.lock("schema"):
                    connection.executescript(
                        "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;" + _SCHEMAS[name]
                    )
                yield connection
        except sqlite3.DatabaseError as error:
            remedy = "Delete that folder; its scores will be computed again."
            raise RankgateError(f"the cache cannot be used ({error})", remedy, path=path.parent) from None

    def file_hash(self, path: Path) -> str:
        """The hash of a file's bytes. Large files are read again only when the file system shows a write."""
        try:
            stat = path.stat()
            if stat.st_size < _REMEMBER_FROM_BYTES or time.time() - stat.st_ctime < _SETTLE_SECONDS:
                return _hash_bytes(path)
            known = (
                str(path.resolve()),
                f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}",
            )
            with self.database() as db, db:
                row = db.execute("SELECT hash FROM files WHERE path = ? AND stamp = ?", known).fetchone()
                if row is None:
                    row = (_hash_bytes(path),)
                    db.execute("REPLACE INTO files VALUES (?, ?, ?)", (*known, *row))
            return str(row[0])
        except OSError as error:
            raise RankgateError(f"cannot be read ({error.strerror})", "Check the path.", path=path) from None


def _hash_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
