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
_NO_EXTRA = "[[{}, {}, false], null, null]"


class Slots(NamedTuple):
    """Where a request's scores live: by pair, or by whole list for a listwise scorer."""

    request: Request
    """The request, with its passages cut."""
    query: str
    """The hash of the query or, by list, of the query and all its passages."""
    documents: list[str]
    """The hash of each passage or, by list, its position."""

    @classmethod
    def of(cls, request: Request, *, by_pair: bool, fields: bool = False) -> Slots:
        """Return a request's slots. With `fields`, a document with another id or other metadata is another one."""
        docs = request.docs
        if fields:
            docs = [fields_text(doc) + doc for doc in docs]
        if by_pair:
            return cls(request, digest_texts([request.query]), [digest_texts([doc]) for doc in docs])
        positions = [str(position) for position in range(len(docs))]
        return cls(request, digest_texts([request.query, *docs]), positions)


class _CachedScore(NamedTuple):
    score: float
    probability: float | None
    extra: str | None
    """As JSON: this pair's share of the usage, the signals and the model."""
    made: int


def is_by_list(db: sqlite3.Connection, key: str) -> bool:
    """Whether a scorer that claims to be pointwise has shown that a list's passages depend on each other."""
    return bool(db.execute("SELECT 1 FROM scores WHERE scorer = ? AND query = ''", (key,)).fetchone())


def keep_by_list(db: sqlite3.Connection, key: str) -> None:
    """Mark the scorer as cached by list. The mark is a score of no query, so that it goes when the scores do."""
    with db:
        db.execute("REPLACE INTO scores VALUES (?, '', '', 0, NULL, NULL, 0)", (key,))


class Scores:
    """The cached scores under one key, for the queries of these slots."""

    def __init__(self, db: sqlite3.Connection, key: str, scorer: LiveSystem, slots: Sequence[Slots]) -> None:
        self._db = db
        self._key = key
        self._scorer = scorer
        self.known: dict[str, dict[str, _CachedScore]] = {}
        """By a slot's query, and then by its document."""
        select = "SELECT document, score, probability, extra, made FROM scores WHERE scorer = ? AND query = ?"
        for query in {slot.query for slot in slots}:
            rows = db.execute(select, (key, query))
            self.known[query] = {row[0]: _CachedScore._make(row[1:]) for row in rows}
        self.reads: dict[str, str] = dict(db.execute("SELECT name, hash FROM reads WHERE scorer = ?", (key,)))
        """The files that the user's code read while it made these scores, each with its hash then."""

    def get(self, position: int, slots: Slots) -> ScoreResult | None:
        """Return a request's result, or None if any of its scores is missing."""
        known = self.known[slots.query]
        if not all(document in known for document in slots.documents):
            return None
        rows = [known[document] for document in slots.documents]
        probabilities = [row.probability for row in rows if row.probability is not None]
        result = ScoreResult(position, [row.score for row in rows], probabilities or None)
        if not any(row.extra for row in rows):
            return result
        extras = [json.loads(row.extra or _NO_EXTRA) for row in rows]
        shares = [usage_per_pair.Share(*share) for share, _, _ in extras]
        usage = usage_per_pair.join(shares, self._scorer, slots.request)
        _, signals, model = extras[-1]
        return result._replace(usage=usage, signals=signals, model=model)

    def ages(self, slots: Sequence[Slots]) -> list[float]:
        """Return the age in seconds of each of these scores that is cached."""
        now = time.time()
        ages = []
        for slot in slots:
            known = self.known[slot.query]
            ages += [now - known[document].made for document in slot.documents if document in known]
        return ages

    def put(self, slots: Slots, result: ScoreResult) -> None:
        extras: Sequence[str] = ()
        if result.usage or result.signals:
            shares = usage_per_pair.split(result.usage or {}, self._scorer, slots.request)
            extras = [json.dumps([share, result.signals, result.model]) for share in shares]
        now = int(time.time())
        columns = zip_longest(result.scores, result.probabilities or (), extras)
        rows = {doc: _CachedScore(*values, now) for doc, values in zip(slots.documents, columns, strict=True)}
        self.known[slots.query] |= rows
        with self._db:
            self._db.executemany(
                "REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(self._key, slots.query, document, *row) for document, row in rows.items()],
            )

    def note_reads(self, reads: Mapping[str, str]) -> None:
        """Save the files that are new among `reads`. A known file keeps its first hash."""
        new = {name: file_hash for name, file_hash in reads.items() if name not in self.reads}
        if not new:
            return
        self.reads |= new
        rows = [(self._key, name, file_hash) for name, file_hash in new.items()]
        with self._db:
            self._db.executemany("REPLACE INTO reads VALUES (?, ?, ?)", rows)

    def discard(self) -> None:
        self.known = {query: {} for query in self.known}
        self.reads = {}
        _delete(self._db, self._key, "scores", "reads")


class UnfinishedWork:
    """Left behind when a piece of work is killed or interrupted. Not when it fails: the cure may be a new model."""

    def __init__(self, db: sqlite3.Connection, key: str, work: str = "") -> None:
        self._db = db
        self._row = (key, work)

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
    """The log of a server's responses.

    Many threads write to it, each response as it arrives, so that a crash loses only the calls in flight.
    """

    def __init__(self, db: sqlite3.Connection, key: str, *, reuse: bool) -> None:
        self._db = db
        self._key = key
        self._reuse = reuse
        self._lock = Lock()

    def get(self, call: str) -> Response | None:
        if not self._reuse:
            return None
        select = "SELECT response FROM responses WHERE scorer = ? AND call = ? AND reusable"
        with self._lock:
            row = self._db.execute(select, (self._key, call)).fetchone()
        return Response(*json.loads(row[0])) if row else None

    def put(self, call: str, query: str, response: Response, *, readable: bool) -> None:
        row = (self._key, call, readable and self._reuse, digest_texts([query]), json.dumps(response))
        with self._lock, self._db:
            self._db.execute("REPLACE INTO responses VALUES (?, ?, ?, ?, ?)", row)

    def about(self, query: str) -> list[Response]:
        """Return every response on record for this query, oldest first."""
        select = "SELECT response FROM responses WHERE scorer = ? AND query = ? ORDER BY rowid"
        rows = self._db.execute(select, (self._key, digest_texts([query])))
        return [Response(*json.loads(response)) for (response,) in rows]

    def forget(self, queries: Iterable[str] | None = None) -> None:
        """Stop reusing these queries' responses, or all. They stay on record.

        Only a run that is resumed may use earlier responses in place of calls.
        """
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
    """Note that this key is in use, and remove the scores and responses that are least likely to be."""
    settings = settings_hash(scorer)
    now = time.time()
    with db:
        db.execute("REPLACE INTO scorers VALUES (?, ?, ?, ?)", (key, scorer.name, settings, now))
    for other_key, is_outdated in _other_keys_oldest_first(db, key, scorer, now):
        if is_outdated or _size(db) + _size(raw) > _MOST_BYTES:
            with cache.lock(other_key, wait=False) as idle:
                if idle:
                    _delete(raw, other_key, "responses")
                    _delete(db, other_key, "scores", "reads", "unfinished", "scorers")


def _other_keys_oldest_first(
    db: sqlite3.Connection, key: str, scorer: LiveSystem, now: float
) -> list[tuple[str, bool]]:
    """Return every other key in the cache, with whether it is outdated."""
    variants: Counter[str] = Counter()
    versions: Counter[tuple[str, str]] = Counter()
    newest_first = []
    for other_key, name, settings, used in db.execute("SELECT * FROM scorers ORDER BY used DESC").fetchall():
        variants[name] += 1
        versions[name, settings] += 1
        if other_key == key:
            continue
        too_many_variants = name == scorer.name and not scorer.remote and variants[name] > _VARIANTS
        too_many_versions = versions[name, settings] > _VERSIONS
        long_unused = now - used > _UNUSED_SECONDS
        newest_first.append((other_key, too_many_variants or too_many_versions or long_unused))
    return newest_first[::-1]


def _size(db: sqlite3.Connection) -> int:
    select = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    (size,) = db.execute(select).fetchone()
    return int(size)


def _delete(db: sqlite3.Connection, key: str, *tables: str) -> None:
    with db:
        for table in tables:
            db.execute(f"DELETE FROM {table} WHERE scorer = ?", (key,))
