"""Public datasets by name. Each is fetched once, and kept in the cache as a BEIR folder."""

from __future__ import annotations

import json
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from rankgate.cache import Cache
from rankgate.data.formats.rows import read_table
from rankgate.data.returned_passages import id_from_text
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.progress import Progress
from rankgate.words import excerpt, slug, suggest

_NAME = re.compile(r"(beir|bright|codesearchnet|miracl)/[\w-]+(/[\w-]+)?|nevir")
_MIRACL_LANGUAGES = {
    "ar": "arabic",
    "bn": "none",
    "de": "german",
    "en": "english",
    "es": "spanish",
    "fa": "none",
    "fi": "finnish",
    "fr": "french",
    "hi": "hindi",
    "id": "indonesian",
    "ja": "japanese",
    "ko": "korean",
    "ru": "russian",
    "sw": "none",
    "te": "none",
    "th": "thai",
    "yo": "none",
    "zh": "chinese",
}
_CREDITS = {
    "beir": "BEIR (Thakur et al., 2021) and the authors of its collection",
    "bright": "BRIGHT (Su et al., 2024)",
    "codesearchnet": "CodeSearchNet (Husain et al., 2019)",
    "miracl": "MIRACL (Zhang et al., 2023)",
    "nevir": "NevIR (Weller et al., 2024)",
}
_CODE_LANGUAGES = ("go", "java", "javascript", "php", "python", "ruby")
_SPLITS = ("train", "dev", "valid", "test")
_NEVIR_SPLITS = ("train", "validation", "test")
_LARGE_DOWNLOAD = 100_000_000
_EXCLUDED = -100
"""The grade with which ir_datasets marks BRIGHT's excluded ids."""


class _Collection(NamedTuple):
    queries: dict[str, str]
    grades: dict[str, dict[str, int]]
    passages: Iterable[tuple[str, str, str]]
    """Id, title and text."""
    pooled: bool = False
    """Whether each query's candidates are just the passages judged for it."""


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def language(name: str) -> str:
    if name.startswith("miracl/"):
        return _MIRACL_LANGUAGES.get(name.split("/")[1], "none")
    return "english"


def credit(name: str) -> str | None:
    return _CREDITS[name.partition("/")[0]] if is_name(name) else None


def folder_of(name: str, split: str) -> Path:
    """Return the dataset's folder in the cache, and fetch it first if need be.

    `test` stands for the split that a dataset is usually measured on.
    """
    cache = Cache.locate(None)
    target = cache.folder("datasets") / slug(name if split == "test" else f"{name}+{split}")
    with cache.lock(str(target)):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch, _fetching(name):
                collection = _nevir(split) if name == "nevir" else _from_ir_datasets(name, split)
                draft = Path(scratch, "draft")
                _write(collection, draft, split)
                draft.rename(target)
    return target


def nevir_file(split: str = "test") -> Path:
    if split not in _NEVIR_SPLITS:
        raise RankgateError(f"nevir has no split '{split}'", suggest(split, _NEVIR_SPLITS))
    with _fetching("nevir"):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("orionweller/NevIR", f"{split}.jsonl", repo_type="dataset"))


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except RankgateError:
        raise
    except ModuleNotFoundError as error:
        cause = f"a dataset by name needs {error.name}, which is not installed"
        raise RankgateError(cause, 'Install pytest-rankgate with its "datasets" extra.') from None
    except Exception as error:
        cause = f"the dataset '{name}' could not be fetched ({excerpt(repr(error), 200)})"
        raise RankgateError(cause, "Check its name and your network, or give a folder.") from None


def _nevir(split: str) -> _Collection:
    """Return NevIR, in which each row has two queries and two passages: q1 is about doc1, and q2 about doc2."""
    queries = {}
    grades = {}
    texts: dict[str, str] = {}
    for row in read_table(nevir_file(split), ("q1",)):
        docs = {id_from_text(text): text for text in (row.text("doc1"), row.text("doc2"))}
        texts |= docs
        for column, relevant in zip(("q1", "q2"), docs, strict=False):
            text = row.query_text(column)
            name = f"{row.id()}-{column}"
            queries[name] = text
            grades[name] = {doc: int(doc == relevant) for doc in docs}
    passages = [(name, "", text) for name, text in texts.items()]
    return _Collection(queries, grades, passages, pooled=True)


def _ir_datasets_id(name: str, split: str) -> str:
    """Return the name in ir_datasets. Its registry is local, so a wrong name or split fails with no download."""
    from ir_datasets import registry

    family = name.partition("/")[0]
    if family == "codesearchnet":
        known = [f"{family}/{language}" for language in _CODE_LANGUAGES]
        base = family
    else:
        known = [dataset_id for dataset_id in registry if dataset_id.startswith(f"{family}/")]
        base = name
    if name not in known:
        raise RankgateError(f"there is no dataset '{name}'", suggest(name, known))

    splits: dict[str, str] = {}
    for dataset_id in list(registry):
        parent, _, last_part = dataset_id.rpartition("/")
        if parent == base and last_part in _SPLITS and registry[dataset_id].has_qrels():
            splits[last_part] = dataset_id
    if registry[base].has_qrels() and family != "codesearchnet":
        splits = {"test": base}
        if base.endswith(_SPLITS):  # The name itself ends in a split.
            splits[base.rpartition("/")[2]] = base
    elif family == "miracl" and "dev" in splits:
        splits["test"] = splits["dev"]
    if split not in splits:
        raise RankgateError(f"{name} has no labels in a split '{split}'", suggest(split, splits))
    return splits[split]


def _announce_large_download(name: str) -> None:
    from ir_datasets import util

    family, part, *_ = name.split("/")
    patterns = {"codesearchnet": "[a-z]+", "miracl": f"v1.0/{part}/corpus/.*", "bright": f"{part}/docs"}
    pattern = patterns.get(family, part)
    size = 0
    for key, download in util.DownloadConfig.contents()[family].items():
        if re.fullmatch(pattern, key):
            size += download.get("size_hint", 0)
    if size >= _LARGE_DOWNLOAD:
        Progress(sys.stderr).say(f"{name} is a download of {size / 1e9:.1f} GB, which is made once.")


def _from_ir_datasets(name: str, split: str) -> _Collection:
    import ir_datasets

    family, part, *_ = name.split("/")
    source = ir_datasets.load(_ir_datasets_id(name, split))
    _announce_large_download(name)
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    for qrel in source.qrels_iter():
        graded = grades[qrel.query_id]
        graded[qrel.doc_id] = max(qrel.relevance, graded.get(qrel.doc_id, _EXCLUDED))
    queries = {query.query_id: query.text for query in source.queries_iter() if query.query_id in grades}

    docs: Iterator[Any] = source.docs_iter()
    if family == "codesearchnet":
        code = {doc.doc_id: doc.code for doc in docs if doc.doc_id in queries and doc.language == part}
        queries = {url: queries[url] for url in code}
        functions = [(url, "", _without_docstring(text, queries[url])) for url, text in code.items()]
        return _Collection(queries, grades, functions)
    if family == "miracl":
        judged = set(chain.from_iterable(grades.values()))
        docs = (doc for doc in docs if doc.doc_id in judged)
    passages = ((doc.doc_id, getattr(doc, "title", ""), doc.text) for doc in docs)
    return _Collection(queries, grades, passages, pooled=family == "miracl")


def _without_docstring(code: str, docstring: str) -> str:
    """Return a function without its docstring. That is the query, and would give the answer away."""
    words = [re.escape(word) for word in docstring.split()]
    return re.sub(r"\s+".join(words), "", code, count=1)


def _write(collection: _Collection, folder: Path, split: str) -> None:
    """Write the collection as a BEIR folder."""
    (folder / "qrels").mkdir(parents=True)
    with (folder / "corpus.jsonl").open("w") as corpus:
        for name, title, text in collection.passages:
            corpus.write(json.dumps({"_id": name, "title": title, "text": text}) + "\n")
    with (
        (folder / "queries.jsonl").open("w") as queries,
        (folder / f"qrels/{split}.tsv").open("w", encoding="utf-8") as qrels,
    ):
        for name, text in collection.queries.items():
            graded = {doc: grade for doc, grade in collection.grades[name].items() if grade != _EXCLUDED}
            excluded = sorted(collection.grades[name].keys() - graded.keys())
            row = {"_id": name, "text": text, "excluded_ids": excluded}
            if collection.pooled:
                row["pool"] = sorted(graded, key=lambda doc: digest([name, doc]))
            print(json.dumps(row), file=queries)
            qrels.writelines(f"{name}\t{doc}\t{grade}\n" for doc, grade in graded.items())
