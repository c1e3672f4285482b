"""Candidate lists frozen in fixtures/: ids are committed, and their texts are read from the dataset."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from rankgate.data.candidates import CandidateList, Candidates, with_unlabelled
from rankgate.data.dataset import Dataset, DatasetSettings, Query
from rankgate.files import digest, digest_texts
from rankgate.stored import Format, Record
from rankgate.systems.first_stages.stage import FirstStage
from rankgate.words import differences


class _Header(Record):
    first_stage: dict[str, Any]
    documents: str = ""
    """A hash of every passage."""
    chunks: dict[str, int] | None = None
    """How they were cut, to say so if that is what changed."""
    files: dict[str, str] = {}
    """Hashes of the first stage's own runs or weights."""
    seed: int | None = None
    """That of the dataset's sample, if it has one."""
    sources: dict[str, str] | None = None
    """Version 1 had these in place of `documents` and `files`, the labels among them."""

    @property
    def hashes_labels_too(self) -> bool:
        return self.sources is not None

    @property
    def first_stage_hash(self) -> str:
        """A run file is what the user's retriever returned, and so no setting."""
        weights = {} if self.first_stage.get("kind") == "run" else self.files
        return digest([self.first_stage, self.chunks, weights])[:12]


class Frozen(NamedTuple):
    """What other files need to know of a file of frozen lists."""

    first_stage: str
    documents: str
    seed: int | None
    queries: set[str]


class _FrozenList(Record):
    query: str
    hash: str
    """Covers the query, the passages that it may have, and the ids in this row."""
    candidates: list[str]
    spares: list[str] = []


_FORMAT = Format("rankgate candidates", _Header, _FrozenList, spaced=True)


def describe_frozen(path: Path, text: str) -> Frozen:
    parts = _FORMAT.read_merged(path, text)
    header = parts[0][0]
    queries = {row.query for _, rows in parts for row in rows}
    return Frozen(header.first_stage_hash, header.documents, header.seed, queries)


def thaw(
    path: Path, dataset: Dataset, stage: FirstStage, settings: DatasetSettings
) -> tuple[Candidates, str]:
    """Return the frozen lists while their sources are unchanged, and otherwise today's.

    Also return the file's next text, which is empty if it is up to date.
    """
    dataset = with_unlabelled(dataset)
    today = _Header(
        files=stage.sources(),
        first_stage=stage.description(dataset.language),
        documents=digest_texts(chain.from_iterable(dataset.passages.items())),
        chunks=settings.model_dump(include={"chunk_chars", "chunk_overlap"}),
        seed=settings.seed if settings.sample else None,
    )
    sources = dataset.sources | today.files
    parts = _FORMAT.read_merged(path) if path.exists() else []
    header = parts[0][0] if parts else today
    frozen = {row.query: row for _, rows in parts for row in rows}

    same_files = header.sources == sources
    changed, changes = _what_changed(header, today, same_files=same_files, is_merged=len(parts) > 1)
    lists = {} if changed or stage.is_opaque else _reusable(frozen, dataset, same_files=same_files)
    lists |= _search(stage, dataset, [query for query in dataset.queries if query.id not in lists])

    any_list_differs = any(
        name in frozen and frozen[name].candidates != new.ids for name, new in lists.items()
    )
    if any_list_differs and not changed and stage.is_opaque:
        changed = "first stage"
    if not any_list_differs and header.hashes_labels_too:  # It cannot tell their change from the documents'.
        changed = ""

    rows = [
        _FrozenList(
            query=name, hash=_hash(listed.query, listed.ids), candidates=listed.ids, spares=listed.spares
        )
        for name, listed in sorted(lists.items())
    ]
    text = "" if parts == [(today, rows)] else _FORMAT.text(today, rows)
    origin: dict[str, Any] = {
        "changed": changed,
        "changes": changes,
        "dropped": sorted(frozen.keys() - lists.keys()),
        "documents": today.documents,
        "first_stage": today.first_stage_hash,
    }
    candidates = Candidates.of(dataset, lists.values(), sources)
    unlabelled = candidates.unlabelled and replace(candidates.unlabelled, **origin)
    return replace(candidates, unlabelled=unlabelled, **origin), text


def _what_changed(
    then: _Header, today: _Header, *, same_files: bool, is_merged: bool
) -> tuple[str, list[str]]:
    """Return `first stage`, `documents` or nothing, and the settings that differ."""
    changes = differences(then.first_stage, today.first_stage)
    if changes or (not then.hashes_labels_too and then.files != today.files):
        return "first stage", changes
    # After a merge, nobody knows which side's documents a list was made from.
    if not same_files and (then.documents != today.documents or is_merged):
        chunks = today.chunks or {}
        return "documents", differences(then.chunks or chunks, chunks)
    return "", []


def _reusable(
    frozen: dict[str, _FrozenList], dataset: Dataset, *, same_files: bool
) -> dict[str, CandidateList]:
    """Return the frozen lists whose queries are unchanged, and whose passages are all still there."""
    lists = {}
    for query in dataset.queries:
        row = frozen.get(query.id)
        if not row or not all(doc in dataset.passages for doc in row.candidates):
            continue
        if same_files or row.hash == _hash(query, row.candidates):
            spares = [doc for doc in row.spares if doc in dataset.passages]
            lists[query.id] = CandidateList(query, row.candidates, spares)
    return lists


def _search(stage: FirstStage, dataset: Dataset, queries: list[Query]) -> dict[str, CandidateList]:
    if not queries:
        return {}
    # A run is checked against the whole dataset, since it may well lack these few queries.
    found = stage.search(dataset if stage.settings.kind == "run" else replace(dataset, queries=queries))
    return {query.id: CandidateList.of(query, found[query.id], stage.settings.top_k) for query in queries}


def _hash(query: Query, ids: list[str]) -> str:
    return digest([query.text, query.pool, query.excluded, ids])[:12]
