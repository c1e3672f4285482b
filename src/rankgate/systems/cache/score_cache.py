"""One scorer's part of the cache: its scores, and the raw responses behind them."""

from __future__ import annotations

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from threading import Lock
from typing import NamedTuple

from rankgate.backends.calls import Request, Response, ScoreResult
from rankgate.cache import Cache
from rankgate.files import digest_texts
from rankgate.systems.cache import usage_per_pair
from rankgate.systems.cache.keys import fields_text, settings_hash
from rankgate.systems.live import LiveSystem

_RESUME_SECONDS = 3600
_VERSIONS = 3
"""How many versions of a scorer's code, weights and libraries are kept."""
_VARIANTS = 16
"""The same, counting other settings too, as a sweep makes them. Scores that were paid for are exempt."""
_UNUSED_SECONDS = 30 * 24 * 3600
_MOST_BYTES = 1_000_000_000


class Slots(NamedTuple):
    """Where a request's scores live: by pair, or by whole list for a listwise scorer."""

    request: Request
    """With its passages cut."""
    query: str
    documents: list[str]

    @classmethod
    def of(cls, request: Request, *, by_pair: bool, fields: bool = False) -> Slots:
        """With `fields`, a document with another id or other metadata is another document."""
        query, docs = request.query, [fields_text(doc) + doc if fields else doc for doc in request.docs]
        if by_pair:
            return cls(request, digest_texts([query]), [digest_texts([doc]) for doc in docs])
        return cls(request, digest_texts([query, *docs]), [str(position) for position in range(len(docs))])


class _CachedScore(NamedTuple):
    score: float
    probability: float | None
    extra: str | None
    made: int


def is_by_list(db: sqlite3.Connection, key: str) -> bool:
    """Whether a scorer that claims to be pointwise has shown that a list's passages depend on each other."""
    return bool(db.execute("SELECT 1 FROM scores WHERE scorer = ? AND query = ''", (key,)).fetchone())


def keep_by_list(db: sqlite3.Connection, key: str) -> None:
    """The mark is a score of no query, so that it goes when the scores do."""
    with db:
        db.execute("REPLACE INTO scores VALUES (?, '', '', 0, NULL, NULL, 0)", (key,))


class Scores:
    def __init__(self, db: sqlite3.Connection, key: str, scorer: LiveSystem, slots: Sequence[Slots]) -> None:
        self._db, self._key, self._scorer = db, key, scorer
        select = "SELECT document, score, probability, extra, made FROM scores WHERE scorer = ? AND query = ?"
        self.known = {
            query: {row[0]: _CachedScore._make(row[1:]) for row in db.execute(select, (key, query))}
            for query in {slot.query for slot in slots}
        }
        self.reads: dict[str, str] = dict(db.execute("SELECT name, hash FROM reads WHERE scorer = ?", (key,)))
        """The files that the user's code read while it made these scores, each with its hash then."""

    def get(self, position: int, slots: Slots) -> ScoreResult | None:
        known = self.known[slots.query]
        if not all(document in known for document in slots.documents):
            return None
        rows = [known[document] for document in slots.documents]
        probabilities = [row.probability for row in rows if row.probability is not None]
        result = ScoreResult(position, [row.score for row in rows], probabilities or None)
        if not any(row.extra for row in rows):
            return result
        extras = [json.loads(row.extra or "[[{}, {}, false], null, null]") for row in rows]
        usage = usage_per_pair.join(
            [usage_per_pair.Share(*extra[0]) for extra in extras], self._scorer, slots.request
        )
        return result._replace(usage=usage, signals=extras[-1][1], model=extras[-1][2])

    def ages(self, slots: Sequence[Slots]) -> list[float]:
        """In seconds, for each of these scores that is here."""
        now, rows = time.time(), (self.known[each.query].get(doc) for each in slots for doc in each.documents)
        return [now - row.made for row in rows if row]

    def put(self, slots: Slots, result: ScoreResult) -> None:
        extras: Sequence[str] = ()
        if result.usage or result.signals:
            split = usage_per_pair.split(result.usage or {}, self._scorer, slots.request)
            extras = [json.dumps([share, result.signals, result.model]) for share in split]
        now, columns = int(time.time()), zip_longest(result.scores, result.probabilities or (), extras)
        rows = {doc: _CachedScore(*values, now) for doc, values in zip(slots.documents, columns, strict=True)}
        self.known[slots.query] |= rows
        with self._db:
            self._db.executemany(
                "REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(self._key, slots.query, document, *row) for document, row in rows.items()],
            )

    def note_reads(self, reads: Mapping[str, str]) -> None:
        if new := {name: value for name, value in reads.items() if name not in self.reads}:
            self.reads |= new
            with self._db:
                rows = [(self._key, *each) for each in new.items()]
                self._db.executemany("REPLACE INTO reads VALUES (?, ?, ?)", rows)

    def discard(self) -> None:
        self.known, self.reads = {query: {} for query in self.known}, {}
        _delete(self._db, self._key, "scores", "reads")


class Mark:
    """Left behind when a piece of work is killed or interrupted. Not when it fails: the cure may be a new model."""

    def __init__(self, db: sqlite3.Connection, key: str, work: str = "") -> None:
        self._db, self._row = db, (key, work)

    @property
    def interrupted(self) -> bool:
        """Whether the work began within the hour and did not end."""
        query = "SELECT 1 FROM unfinished WHERE scorer = ? AND work = ? AND since > ?"
        return bool(self._db.execute(query, (*self._row, time.time() - _RESUME_SECONDS)).fetchone())

    @contextmanager
    def at_work(self) -> Iterator[None]:
        if not self.interrupted:
            with self._db:
                self._db.execute("REPLACE INTO unfinished VALUES (?, ?, ?)", (*self._row, time.time()))
        interrupted = False
        try:
            yield
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            if not interrupted:
                with self._db:
                    self._db.execute("DELETE FROM unfinished WHERE scorer = ? AND work = ?", self._row)


class Responses:
    """Written from many threads, each response as it arrives, so that a crash loses only calls in flight."""

    def __init__(self, db: sqlite3.Connection, key: str, *, reuse: bool) -> None:
        self._db, self._key, self._reuse, self._lock = db, key, reuse, Lock()

    def get(self, call: str) -> Response | None:
        select = "SELECT response FROM responses WHERE scorer = ? AND call = ? AND reusable"
        with self._lock:
            row = self._db.execute(select, (self._key, call)).fetchone() if self._reuse else None
        return Response(*json.loads(row[0])) if row else None

    def put(self, call: str, query: str, response: Response, *, readable: bool) -> None:
        row = (self._key, call, readable and self._reuse, digest_texts([query]), json.dumps(response))
        with self._lock, self._db:
            self._db.execute("REPLACE INTO responses VALUES (?, ?, ?, ?, ?)", row)

    def about(self, query: str) -> list[Response]:
        select = "SELECT response FROM responses WHERE scorer = ? AND query = ? ORDER BY rowid"
        return [
            Response(*json.loads(row[0]))
            for row in self._db.execute(select, (self._key, digest_texts([query])))
        ]

    def forget(self, queries: Iterable[str] | None = None) -> None:
        """Earlier responses stay on record, but only a run that is resumed may use them in place of a call."""
        update = "UPDATE OR REPLACE responses SET reusable = 0 WHERE scorer = ? AND reusable"
        with self._db:
            if queries is None:
                self._db.execute(update, (self._key,))
            else:
                rows = [(self._key, digest_texts([query])) for query in queries]
                self._db.executemany(f"{update} AND query = ?", rows)


def make_room(
    cache: Cache, db: sqlite3.Connection, raw: sqlite3.Connection, key: str, scorer: LiveSystem
) -> None:
    """Notes that this key is in use, and removes the scores and responses that are least likely to be."""
    with db:
        row = (key, scorer.name, settings_hash(scorer), time.time())
        db.execute("REPLACE INTO scorers VALUES (?, ?, ?, ?)", row)
    newer: Counter[tuple[str, ...]] = Counter()
    others = []
    for other, name, settings, used in db.execute("SELECT * FROM scorers ORDER BY used DESC").fetchall():
        newer.update([(name,), (name, settings)])
        crowded = name == scorer.name and not scorer.remote and newer[name,] > _VARIANTS
        if other != key:
            others.append(
                (other, crowded or newer[name, settings] > _VERSIONS or row[3] - used > _UNUSED_SECONDS)
            )
    for other, outdated in reversed(others):
        if outdated or _size(db) + _size(raw) > _MOST_BYTES:
            with cache.lock(other, wait=False) as idle:
                if idle:
                    _delete(raw, other, "responses")
                    _delete(db, other, "scores", "reads", "unfinished", "scorers")


def _size(db: sqlite3.Connection) -> int:
    return int(
        db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
    )


def _delete(db: sqlite3.Connection, key: str, *tables: str) -> None:
    with db:
        for table in tables:
            db.execute(f"DELETE FROM {table} WHERE scorer = ?", (key,))
