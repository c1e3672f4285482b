"""The passages to search: a folder of documents, a table of chunks, or the user's function that yields them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from rankgate.data.corpus.documents import READABLE, chunk, document_files, passage_id, read_document
from rankgate.data.dataset import DatasetSettings
from rankgate.data.formats.rows import ID_COLUMNS, TEXT_COLUMNS, read_table
from rankgate.data.label_files.cells import holding
from rankgate.data.returned_passages import Passage, id_from_text, metadata_of, read_passage
from rankgate.errors import RankgateError
from rankgate.files import digest_texts
from rankgate.layout import Home
from rankgate.processes.user_code import UserCode, describe

_CODE = re.compile(r"(.+\.py|[\w.]+):[^\W\d][\w.]*")
_IDS = (*ID_COLUMNS, "chunk_id", "passage_id", "pid", "docno", "document_id", "corpus_id")


class Corpus(NamedTuple):
    passages: dict[str, str]
    metadata: dict[str, dict[str, Any]]
    sources: dict[str, str]
    """A hash of the passages from each file or function."""
    skipped: list[str]


def corpus_is_code(settings: DatasetSettings) -> bool:
    """Whether the corpus is the user's function, whose chunks can change with no known file changing."""
    return bool(settings.corpus and _CODE.fullmatch(settings.corpus))


def corpus_files(settings: DatasetSettings, root: Path) -> list[Path]:
    if corpus_is_code(settings):
        return list(_code(settings, root).sources.values())
    path = root / Path(settings.corpus or "").expanduser()
    return [path] if path.is_file() else list(document_files(path)[0].values())


def read_corpus(settings: DatasetSettings, root: Path) -> Corpus:
    path = root / Path(settings.corpus or "").expanduser()
    if corpus_is_code(settings):
        code = _code(settings, root)
        return _gather(_yielded(code, root), f"corpus {code.attribute}")
    if path.is_file() and (path.suffix.lower() == ".txt" or path.suffix.lower() not in READABLE):
        return read_chunks([path], f"corpus {path.name}")
    files, skipped = ({path.name: path}, []) if path.is_file() else document_files(path)
    corpus = Corpus({}, {}, {}, skipped)
    for name, file in files.items():
        pieces = chunk(name, read_document(file), settings.chunk_chars, settings.chunk_overlap)
        corpus.passages.update(pieces)
        corpus.metadata.update({passage: {"source": name} for passage in pieces})
        corpus.sources[name] = digest_texts(pieces.values())
        skipped += [] if pieces else [name]
    return corpus


def read_chunks(paths: Sequence[Path], name: str) -> Corpus:
    """Tables of passages, which are not cut."""

    def rows() -> Iterator[tuple[Passage, Path, int]]:
        for row in chain.from_iterable(read_table(path, (*_IDS, *TEXT_COLUMNS), "text") for path in paths):
            column = next((each for each in _IDS if each in row.fields), None)
            metadata = metadata_of(row.fields, TEXT_COLUMNS)
            metadata.pop(column or "", None)
            yield Passage(row.passage(), column and row.id(column), metadata), row.path, row.line

    corpus = _gather(rows(), name)
    if not any(corpus.passages.values()):
        raise RankgateError("every passage is empty", "Put the texts in the column `text`.", path=paths[0])
    return corpus


def _gather(found: Iterable[tuple[Passage, Path | None, int | None]], name: str) -> Corpus:
    """A passage with no id is numbered within its source, or else named by its text."""
    passages: dict[str, str] = {}
    metadata: dict[str, dict[str, Any]] = {}
    lines: dict[str, int | None] = {}
    numbers: Counter[str] = Counter()
    for passage, path, line in found:
        if passage.id is None and (source := passage.metadata.get("source")):
            numbers[source] += 1
            key = passage_id(source, numbers[source])
        else:
            key = passage.id or id_from_text(passage.text)
        if passage.id and key in passages:
            cause = f"the id is already used {f'on line {lines[key]}' if line else 'for another chunk'}"
            raise RankgateError(
                cause,
                "Give each its own id. A chunk's file goes in `source`.",
                path=path,
                line=line,
                detail=holding(key),
            )
        passages[key], lines[key] = passage.text, line
        if passage.metadata:
            metadata[key] = passage.metadata
    return Corpus(passages, metadata, {name: digest_texts(chain.from_iterable(passages.items()))}, [])


def _code(settings: DatasetSettings, root: Path) -> UserCode:
    return UserCode(settings.corpus or "", Home((root.resolve(),)))


def _yielded(code: UserCode, root: Path) -> Iterator[tuple[Passage, Path | None, None]]:
    function, remedy = code.load(), "It takes no arguments, and returns or yields the chunks."
    try:
        items = code.call(function) if callable(function) else function
        if isinstance(items, Mapping):
            items = [read_passage(item)._replace(id=str(name)) for name, item in items.items()]
        passages = [] if isinstance(items, str) else list(map(read_passage, items))
    except RankgateError as error:
        raise RankgateError(error.cause, error.remedy, path=code.file) from error
    except (Exception, SystemExit) as error:
        raise RankgateError(f"the corpus {code.attribute} failed", remedy, detail=describe(error)) from error
    if not passages:
        raise RankgateError(f"the corpus {code.attribute} gave no chunks", remedy, path=code.file)
    for passage in passages:
        # Ids and the keys of labels come from the source, and must be the same in every checkout.
        if (source := Path(passage.metadata.get("source", ""))).is_relative_to(root.resolve()):
            passage.metadata["source"] = source.relative_to(root.resolve()).as_posix()
        yield passage, code.file, None
