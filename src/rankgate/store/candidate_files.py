"""Candidate lists frozen in fixtures/: ids are committed, and their texts are read from the dataset."""

from __future__ import annotations

import json
from collections.abc import Collection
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
    """The frozen lists while their sources are unchanged, and otherwise today's.

    Also returns the file's next text, which is empty if it is up to date.
    """
    dataset = with_unlabelled(dataset)
    files, description = stage.sources(), stage.description(dataset.language)
    documents = digest_texts(chain.from_iterable(dataset.passages.items()))
    chunks = settings.model_dump(include={"chunk_chars", "chunk_overlap"})
    seed = settings.seed if settings.sample else None
    today = _Header(first_stage=description, documents=documents, chunks=chunks, files=files, seed=seed)
    parts = _FORMAT.read_merged(path) if path.exists() else []
    header = parts[0][0] if parts else today
    rows = [row for _, part in parts for row in part]
    same_sources = header.sources == dataset.sources | files
    frozen = {row.query: row for row in rows}

    changes = differences(header.first_stage, description)
    changed = "first stage" if changes or (header.sources is None and header.files != files) else ""
    if not changed and not same_sources and (header.documents != documents or len(parts) > 1):
        changed, changes = "documents", differences(header.chunks or chunks, chunks)
    lists = {}
    for query in dataset.queries if not (changed or stage.is_opaque) else ():
        row = frozen.get(query.id)
        if not row or not all(doc in dataset.passages for doc in row.candidates):
            continue
        if same_sources or row.hash == _hash(query, row.candidates):
            spares = [doc for doc in row.spares if doc in dataset.passages]
            lists[query.id] = CandidateList(query, row.candidates, spares)
    if missing := [query for query in dataset.queries if query.id not in lists]:
        found = stage.search(dataset if stage.settings.kind == "run" else replace(dataset, queries=missing))
        lists |= {
            query.id: CandidateList.of(query, found[query.id], stage.settings.top_k) for query in missing
        }
    if any(name in frozen and frozen[name].candidates != each.ids for name, each in lists.items()):
        changed = changed or ("first stage" if stage.is_opaque else "")
    elif header.sources is not None:  # Version 1 cannot tell a change of labels from one of documents.
        changed = ""

    candidates = Candidates.of(dataset, lists.values(), dataset.sources | files)
    now = [
        _FrozenList(query=name, hash=_hash(each.query, each.ids), candidates=each.ids, spares=each.spares)
        for name, each in sorted(lists.items())
    ]
    text = "" if parts == [(today, now)] else _FORMAT.text(today, now)
    origin: dict[str, Any] = {
        "changed": changed,
        "changes": changes,
        "dropped": sorted(frozen.keys() - lists.keys()),
        "documents": documents,
        "first_stage": today.first_stage_hash,
    }
    unlabelled = candidates.unlabelled and replace(candidates.unlabelled, **origin)
    return replace(candidates, unlabelled=unlabelled, **origin), text


def first_version_sources(text: str, hashes: Collection[str]) -> dict[str, str]:
    """The dataset's hashes in a version 1 file, if it froze the lists that have these hashes."""
    try:
        header, *rows = map(json.loads, text.strip().split("\n"))
        return dict(header["sources"]) if {row["hash"] for row in rows} >= set(hashes) else {}
    except (ValueError, LookupError, TypeError):
        return {}


def _hash(query: Query, ids: list[str]) -> str:
    return digest([query.text, query.pool, query.excluded, ids])[:12]
