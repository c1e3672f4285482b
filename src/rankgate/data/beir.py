"""Folders of a corpus, queries and qrels: as BEIR, MTEB or MS MARCO lays them out."""

from __future__ import annotations

from collections.abc import Mapping
from glob import escape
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
    files = {}
    for part, patterns in _PARTS.items():
        name, places = part.format(split=split), patterns.format(split=escape(split)).split()
        fitting = (sorted(folder.glob(place + suffix)) for place in places for suffix in ("", ".gz"))
        if found := next(filter(None, fitting), None):
            files[name] = found
        elif part != "top_ranked":
            others = [path.name for path in sorted(folder.glob("qrels/*"))]
            remedy = (
                f"A BEIR folder holds corpus.jsonl, queries.jsonl and qrels/{split}.tsv, plain or gzipped.\n"
                "For a gold set, give its file as the dataset and its documents as the corpus."
            )
            if others and not any(other.startswith(split) for other in others):
                remedy = f"Its qrels are {some(others)}. Choose one with --split, or `split:` in suite.yaml."
            raise RankgateError(f"the folder has no {name}", remedy, path=folder)
    return files


def read_beir(folder: Path, split: str, grades: Mapping[str, float]) -> Dataset:
    files = beir_files(folder, split)
    corpus_files, query_files, qrels_files, *ranked_files = files.values()
    labels = read_qrels(qrels_files, grades)
    rows = {name: row for path in query_files for name, row in read_rows(path)}
    require_shared_ids("query", labels, rows, query_files[0])
    if absent := [name for name in labels if name not in rows]:
        cause = f"judged queries are missing from it: {some(absent)}"
        raise RankgateError(
            cause, f"Add them, or remove them from {qrels_files[0].name}.", path=query_files[0]
        )

    corpus = read_chunks(corpus_files, "corpus.jsonl")
    judged_docs = dict.fromkeys(doc for label in labels.values() for doc in label.grades)
    require_shared_ids("document", judged_docs, corpus.passages, corpus_files[0])
    pools = _top_ranked(ranked_files[0]) if ranked_files else {}
    if ranked_files and (absent := [name for name in labels if name not in pools]):
        cause = f"judged queries have no candidates in it: {some(absent)}"
        raise RankgateError(
            cause, "Add them, or remove top_ranked to search the corpus.", path=ranked_files[0][0]
        )

    drops_own = any(name in folder.resolve().name.lower() for name in _OWN_DOCUMENTS)
    slices = grouping({name: row.slices("metadata") for name, row in rows.items() if name in labels})
    queries = [
        Query(
            name,
            rows[name].query_text("text", "query"),
            labels[name],
            slices[name],
            unmatched=sorted(doc for doc in labels[name].relevant() if doc not in corpus.passages),
            pool=[doc for doc in pools.get(name) or rows[name].ids("pool") if doc in corpus.passages] or None,
            excluded=rows[name].ids("excluded_ids")
            + [name] * (drops_own and name not in labels[name].relevant()),
        )
        for name in slices
    ]
    labels_hash = digest({name: label.grades for name, label in labels.items()})
    sources = corpus.sources | {
        "queries.jsonl": digest({name: _content(row) for name, row in rows.items()}),
        f"qrels/{split}.tsv": labels_hash,
    }
    return Dataset(
        queries,
        corpus.passages,
        sources | ({"top_ranked": digest(pools)} if pools else {}),
        len(rows) - len(queries),
        labels_hash=labels_hash,
        metadata=corpus.metadata,
        notes=["each query's own document is no candidate for it, as in BEIR."] * drops_own,
    )


def _top_ranked(paths: list[Path]) -> dict[str, list[str]]:
    """Each query's candidates. Many of MTEB's lists have the positives first, so they are pools with no order."""
    rows = (row for path in paths for row in read_table(path, ("query_id",)))
    return {(name := row.id("query_id")): shuffled(name, set(row.ids("corpus_ids"))) for row in rows}


def _content(row: Row) -> object:
    text, limits = row.text("text", "query").strip(), [row.ids("pool"), row.ids("excluded_ids")]
    return [text, limits] if any(limits) else text
