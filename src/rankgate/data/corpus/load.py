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
from rankgate.data.formats.rows import ID_COLUMNS, TEXT_COLUMNS, Row, read_table
from rankgate.data.label_files.cells import cell_detail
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
    """The files that gave no passage."""


def corpus_is_code(settings: DatasetSettings) -> bool:
    """Return whether the corpus is the user's function, whose chunks can change with no known file changing."""
    return bool(settings.corpus and _CODE.fullmatch(settings.corpus))


def corpus_files(settings: DatasetSettings, root: Path) -> list[Path]:
    """Return the files that the corpus is read from. Those of a function are its source files."""
    if corpus_is_code(settings):
        return list(_user_code(settings, root).sources.values())
    path = root / Path(settings.corpus or "").expanduser()
    if path.is_file():
        return [path]
    files, _ = document_files(path)
    return list(files.values())


def read_corpus(settings: DatasetSettings, root: Path) -> Corpus:
    path = root / Path(settings.corpus or "").expanduser()
    if corpus_is_code(settings):
        code = _user_code(settings, root)
        return _corpus_of(_code_passages(code, root), f"corpus {code.attribute}")
    if not path.is_file():
        files, skipped = document_files(path)
        return _read_documents(files, skipped, settings)
    suffix = path.suffix.lower()
    if suffix in READABLE and suffix != ".txt":
        return _read_documents({path.name: path}, [], settings)
    return read_chunks([path], f"corpus {path.name}")


def _read_documents(files: dict[str, Path], skipped: list[str], settings: DatasetSettings) -> Corpus:
    corpus = Corpus({}, {}, {}, skipped)
    for name, file in files.items():
        pieces = chunk(name, read_document(file), settings.chunk_chars, settings.chunk_overlap)
        corpus.passages.update(pieces)
        corpus.metadata.update({passage: {"source": name} for passage in pieces})
        corpus.sources[name] = digest_texts(pieces.values())
        if not pieces:
            corpus.skipped.append(name)
    return corpus


def read_chunks(paths: Sequence[Path], name: str) -> Corpus:
    """Return the corpus in these tables of passages, which are not cut."""
    corpus = _corpus_of(_table_passages(paths), name)
    if not any(corpus.passages.values()):
        raise RankgateError("every passage is empty", "Put the texts in the column `text`.", path=paths[0])
    return corpus


def _table_passages(paths: Sequence[Path]) -> Iterator[tuple[Passage, Path, int]]:
    for path in paths:
        for row in read_table(path, (*_IDS, *TEXT_COLUMNS), "text"):
            id_column = _id_column(row)
            metadata = metadata_of(row.fields, TEXT_COLUMNS)
            metadata.pop(id_column, None)
            text = row.passage()
            name = row.id(id_column) if id_column else None
            yield Passage(text, name, metadata), row.path, row.line


def _id_column(row: Row) -> str:
    """Return the column that holds the row's id, or "" if there is none."""
    for name in _IDS:
        if name in row.fields:
            return name
    return ""


def _corpus_of(located: Iterable[tuple[Passage, Path | None, int | None]], name: str) -> Corpus:
    """Return the corpus of these passages, each of which comes with its file and line.

    A passage with no id is numbered within its source, or else named by its text.
    """
    passages: dict[str, str] = {}
    metadata: dict[str, dict[str, Any]] = {}
    lines: dict[str, int | None] = {}
    numbered: Counter[str] = Counter()
    for passage, path, line in located:
        if passage.id is None and (source := passage.metadata.get("source")):
            numbered[source] += 1
            key = passage_id(source, numbered[source])
        else:
            key = passage.id or id_from_text(passage.text)
        if passage.id and key in passages:
            where = f"on line {lines[key]}" if line else "for another chunk"
            cause = f"the id is already used {where}"
            remedy = "Give each its own id. A chunk's file goes in `source`."
            raise RankgateError(cause, remedy, path=path, line=line, detail=cell_detail(key))
        passages[key] = passage.text
        lines[key] = line
        if passage.metadata:
            metadata[key] = passage.metadata
    sources = {name: digest_texts(chain.from_iterable(passages.items()))}
    return Corpus(passages, metadata, sources, [])


def _user_code(settings: DatasetSettings, root: Path) -> UserCode:
    return UserCode(settings.corpus or "", Home((root.resolve(),)))


def _code_passages(code: UserCode, root: Path) -> Iterator[tuple[Passage, Path | None, None]]:
    target = code.load()
    remedy = "It takes no arguments, and returns or yields the chunks."
    try:
        passages = _as_passages(code.call(target) if callable(target) else target)
    except RankgateError as error:
        raise RankgateError(error.cause, error.remedy, path=code.file) from error
    except (Exception, SystemExit) as error:
        raise RankgateError(f"the corpus {code.attribute} failed", remedy, detail=describe(error)) from error
    if not passages:
        raise RankgateError(f"the corpus {code.attribute} gave no chunks", remedy, path=code.file)

    root = root.resolve()
    for passage in passages:
        # Ids and the keys of labels come from the source, and must be the same in every checkout.
        source = Path(passage.metadata.get("source", ""))
        if source.is_relative_to(root):
            passage.metadata["source"] = source.relative_to(root).as_posix()
        yield passage, code.file, None


def _as_passages(chunks: Any) -> list[Passage]:
    """Return the passages in what the user's code gave: chunks by id, or any iterable of them but a string."""
    if isinstance(chunks, str):
        return []
    if isinstance(chunks, Mapping):
        chunks = [read_passage(item)._replace(id=str(name)) for name, item in chunks.items()]
    return [read_passage(item) for item in chunks]
