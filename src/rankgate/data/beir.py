"""Folders of a corpus, queries and qrels: as BEIR, MTEB or MS MARCO lays them out."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from glob import escape
from itertools import chain
from pathlib import Path

from rankgate.data.corpus.load import read_chunks
from rankgate.data.dataset import Dataset, Query
from rankgate.data.formats.rows import Row, grouping, read_rows, read_table
from rankgate.data.formats.trec import read_qrels
from rankgate.data.label_files.pools import shuffled
from rankgate.data.labels import require_shared_ids
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.words import some

_PARTS = {
    "corpus.jsonl": "corpus.jsonl corpus/{split}[-.]*parquet corpus/corpus*.parquet corpus.parquet collection.tsv",
    "queries.jsonl": "queries.jsonl queries/{split}[-.]*parquet queries/queries*.parquet queries.parquet "
    "queries.{split}.tsv queries.tsv",
    "qrels/{split}.tsv": "qrels/{split}.tsv qrels/{split}.jsonl qrels/{split}[-.]*parquet data/{split}[-.]*parquet "
    "qrels.{split}.tsv",
    "top_ranked": "top_ranked/{split}[-.]*parquet top_ranked/{split}.jsonl top_ranked/top_ranked*.parquet",
}
"""Where each part may be, plain or gzipped. The first pattern that fits is read, and Parquet may be in shards."""
_OWN_DOCUMENTS = ("arguana", "quora")
"""Collections whose queries are documents of the corpus, under the same ids."""


def beir_files(folder: Path, split: str) -> dict[str, list[Path]]:
    """Return the files of the corpus, the queries, the qrels and, if there are any, the candidates, in that order."""
    files = {}
    for part, patterns in _PARTS.items():
        name = part.format(split=split)
        paths = _first_match(folder, patterns.format(split=escape(split)).split())
        if paths:
            files[name] = paths
        elif part != "top_ranked":
            raise RankgateError(f"the folder has no {name}", _missing_part_remedy(folder, split), path=folder)
    return files


def _first_match(folder: Path, patterns: list[str]) -> list[Path]:
    """Return the files of the first pattern that has any, plain or gzipped."""
    for pattern in patterns:
        for suffix in ("", ".gz"):
            paths = sorted(folder.glob(pattern + suffix))
            if paths:
                return paths
    return []


def _missing_part_remedy(folder: Path, split: str) -> str:
    qrels = [path.name for path in sorted(folder.glob("qrels/*"))]
    if qrels and not any(name.startswith(split) for name in qrels):
        return f"Its qrels are {some(qrels)}. Choose one with --split, or `split:` in suite.yaml."
    return (
        f"A BEIR folder holds corpus.jsonl, queries.jsonl and qrels/{split}.tsv, plain or gzipped.\n"
        "For a gold set, give its file as the dataset and its documents as the corpus."
    )


def read_beir(folder: Path, split: str, grades: Mapping[str, float]) -> Dataset:
    corpus_files, query_files, qrels_files, *optional = beir_files(folder, split).values()
    labels = read_qrels(qrels_files, grades)
    rows = _read_queries(query_files, labels, qrels_files[0])
    corpus = read_chunks(corpus_files, "corpus.jsonl")
    judged_docs = dict.fromkeys(chain.from_iterable(label.grades for label in labels.values()))
    require_shared_ids("document", judged_docs, corpus.passages, corpus_files[0])
    pools = _read_pools(optional[0], labels) if optional else {}

    queries_are_documents = any(name in folder.resolve().name.lower() for name in _OWN_DOCUMENTS)
    slices = grouping({name: row.slices("metadata") for name, row in rows.items() if name in labels})
    queries = []
    for name in slices:
        row = rows[name]
        text = row.query_text("text", "query")
        relevant = labels[name].relevant()
        unmatched = sorted(doc for doc in relevant if doc not in corpus.passages)
        listed = pools.get(name) or row.ids("pool")
        pool = [doc for doc in listed if doc in corpus.passages] or None
        excluded = row.ids("excluded_ids")
        if queries_are_documents and name not in relevant:
            excluded.append(name)
        queries.append(Query(name, text, labels[name], slices[name], unmatched, pool=pool, excluded=excluded))

    labels_hash = digest({name: label.grades for name, label in labels.items()})
    sources = corpus.sources | {
        "queries.jsonl": digest({name: _hashed_content(row) for name, row in rows.items()}),
        f"qrels/{split}.tsv": labels_hash,
    }
    if pools:
        sources["top_ranked"] = digest(pools)
    notes = ["each query's own document is no candidate for it, as in BEIR."] if queries_are_documents else []
    return Dataset(
        queries,
        corpus.passages,
        sources,
        unjudged=len(rows) - len(queries),
        labels_hash=labels_hash,
        metadata=corpus.metadata,
        notes=notes,
    )


def _read_queries(paths: list[Path], judged: Collection[str], qrels: Path) -> dict[str, Row]:
    """Return each query's row. Every judged query must have one."""
    rows: dict[str, Row] = {}
    for path in paths:
        rows.update(read_rows(path))
    require_shared_ids("query", judged, rows, paths[0])
    absent = [name for name in judged if name not in rows]
    if absent:
        cause = f"judged queries are missing from it: {some(absent)}"
        raise RankgateError(cause, f"Add them, or remove them from {qrels.name}.", path=paths[0])
    return rows


def _read_pools(paths: list[Path], judged: Collection[str]) -> dict[str, list[str]]:
    """Return each query's candidates. Every judged query must have some."""
    pools = {}
    for path in paths:
        for row in read_table(path, ("query_id",)):
            name = row.id("query_id")
            # Many of MTEB's lists have the positives first, so they are pools with no order.
            pools[name] = shuffled(name, set(row.ids("corpus_ids")))
    absent = [name for name in judged if name not in pools]
    if absent:
        cause = f"judged queries have no candidates in it: {some(absent)}"
        raise RankgateError(cause, "Add them, or remove top_ranked to search the corpus.", path=paths[0])
    return pools


def _hashed_content(row: Row) -> object:
    text = row.text("text", "query").strip()
    limits = [row.ids("pool"), row.ids("excluded_ids")]
    return [text, limits] if any(limits) else text
