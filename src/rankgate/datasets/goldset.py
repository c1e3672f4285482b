"""Gold sets: queries labelled with strings that bear the answer, over a folder of documents."""

from __future__ import annotations

import unicodedata
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from rankgate.datasets.dataset import Dataset, Query
from rankgate.datasets.documents import chunk, document_files, read_document
from rankgate.datasets.labels import Labels
from rankgate.datasets.rows import Row, read_rows
from rankgate.errors import RankgateError
from rankgate.files import digest, digest_texts


def read_goldset(path: Path, corpus: Path, chunk_chars: int, chunk_overlap: int) -> Dataset:
    rows = dict(read_rows(path))
    files, skipped = document_files(corpus)
    passages: dict[str, str] = {}
    sources = {}
    for name, file in files.items():
        pieces = chunk(name, read_document(file), chunk_chars, chunk_overlap)
        passages |= pieces
        sources[name] = digest_texts(pieces.values())
        if not pieces:
            skipped.append(name)

    finder = _Finder(passages)
    queries, content = [], {}
    for name, row in rows.items():
        text, strings, match_all = row.query_text("query", "question"), _expected(row), _match_all(row)
        content[name] = (text, strings, match_all)
        if strings:
            evidence = [finder.holding(string) for string in strings]
            labels = Labels({doc: 1.0 for docs in evidence for doc in docs}, evidence, match_all)
            slices = [f"{key}={value}" for key, value in row.slices("dimensions").items()]
            unmatched = [string for string, docs in zip(strings, evidence, strict=True) if not docs]
            queries.append(Query(name, text, labels, slices, unmatched))
    if not any(query.labels.grades for query in queries):
        remedy = f"'expected' holds exact quotes. Check that they come from the documents in {corpus}."
        raise RankgateError("no expected string is found in any passage", remedy, path=path)
    return Dataset(
        queries, passages, sources | {path.name: digest(content)}, len(rows) - len(queries), skipped
    )


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


class _Finder:
    """Searches all passages at once. Folded text has no line breaks, so no match spans two."""

    def __init__(self, passages: dict[str, str]) -> None:
        folded = [fold(text) for text in passages.values()]
        self._ids = list(passages)
        self._text = "\n".join(folded)
        self._ends = list(accumulate(len(text) + 1 for text in folded))

    def holding(self, string: str) -> list[str]:
        needle, found, start = fold(string), [], 0
        while (position := self._text.find(needle, start)) >= 0:
            index = bisect_right(self._ends, position)
            found.append(self._ids[index])
            start = self._ends[index]
        return found


def _expected(row: Row) -> list[str]:
    value = row.get("expected")
    strings = [value] if isinstance(value, str) else value or []
    if not isinstance(strings, list) or not all(isinstance(each, str) and each.strip() for each in strings):
        raise row.error("'expected' must be a list of strings, none of them blank", 'Write ["a quote"].')
    return strings


def _match_all(row: Row) -> bool:
    match = str(row.fields.get("match") or "any").strip().lower()
    if match not in ("any", "all"):
        raise row.error(f"'match' is '{match}'", "Write 'any' or 'all'.")
    return match == "all"
