"""Choosing the reader for a dataset."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

from rankgate.data import public_datasets
from rankgate.data.beir import beir_files, read_beir
from rankgate.data.corpus.load import corpus_files, read_corpus
from rankgate.data.dataset import Dataset, DatasetSettings, Query
from rankgate.data.formats.trec import read_run
from rankgate.data.judgments import judgments_file, with_judgments
from rankgate.data.label_files.pools import read_pools
from rankgate.data.label_files.queries import LabelFile
from rankgate.data.label_files.reader import read_labelled
from rankgate.data.labels import require_shared_ids
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.words import queries


class Claim(NamedTuple):
    """A query's claim to a place in a sample. Among equals, the seed decides."""

    seniority: int = 0
    pinned: bool = False
    """A pinned query is kept even where the sample is full."""


Claims: TypeAlias = Callable[[Query], Claim]


def load_dataset(
    settings: DatasetSettings, root: Path, *, needs_corpus: bool = True, claims: Claims = lambda _: Claim()
) -> Dataset:
    """Return the dataset. Without `needs_corpus`, a file of labels may come with no passages, as for a pipeline."""
    path = _locate(settings, root)
    if path.is_dir():
        dataset = read_beir(path, settings.split, settings.grades)
    else:
        dataset = _read_label_file(path, settings, root, needs_corpus=needs_corpus)
    if not dataset.queries and not dataset.unlabelled:
        raise RankgateError("it holds no query", "Put one on each line.", path=path)
    if settings.only_queries_of:
        dataset = _only_queries_of(dataset, root / Path(settings.only_queries_of).expanduser())
    dataset = replace(
        dataset,
        queries=_sampled(dataset.queries, settings, claims),
        unlabelled=_sampled(dataset.unlabelled, settings, claims),
        language=language_of(settings),
    )
    # After the sample is drawn, so that labelling it does not draw another.
    judgments = judgments_file(settings, root)
    if judgments != path:
        dataset = with_judgments(dataset, judgments)
    return dataset


def _read_label_file(path: Path, settings: DatasetSettings, root: Path, *, needs_corpus: bool) -> Dataset:
    file = LabelFile(path, settings)
    if file.passages:
        return read_pools(file)
    if settings.corpus:
        return read_labelled(file, read_corpus(settings, root))
    if not needs_corpus:
        return read_labelled(file, None)
    remedy = (
        "Name its documents with --corpus, or `corpus:` in suite.yaml; or list each query's `candidates`.\n"
        f"If it holds them, map their column with --column candidates=NAME. It {file.note({})}"
    )
    raise RankgateError("a file of queries or labels needs a corpus", remedy, path=path)


def language_of(settings: DatasetSettings) -> str:
    if settings.language:
        return settings.language.lower()
    if public_datasets.is_name(settings.path):
        return public_datasets.language(settings.path)
    return "english"


def dataset_files(settings: DatasetSettings, root: Path) -> list[Path]:
    """Return every file that `load_dataset` would read, without reading them. Of a function, its source files."""
    path = _locate(settings, root)
    if path.is_dir():
        files = list(chain.from_iterable(beir_files(path, settings.split).values()))
    elif settings.corpus:
        files = [path, *corpus_files(settings, root)]
    else:
        files = [path]
    if settings.only_queries_of:
        files.append(root / Path(settings.only_queries_of).expanduser())
    judgments = judgments_file(settings, root)
    if judgments.exists():
        files.append(judgments)
    return files


def _sampled(all_queries: list[Query], settings: DatasetSettings, claims: Claims) -> list[Query]:
    """Return the queries that `limit` and `sample` keep."""
    limited = all_queries[: settings.limit]
    if not settings.sample:
        return limited

    def place(query: Query) -> tuple[int, bool, str]:
        claim = claims(query)
        return -claim.seniority, claim.pinned, digest([settings.seed, query.id])

    in_order = sorted(limited, key=place)
    pinned = [query for query in in_order[settings.sample :] if claims(query).pinned]
    return in_order[: settings.sample] + pinned


def _only_queries_of(dataset: Dataset, path: Path) -> Dataset:
    """Return the dataset without the queries that this run file lacks."""
    run = read_run(path)
    ids = [query.id for query in dataset.queries + dataset.unlabelled]
    require_shared_ids("query", ids, run, path)
    left_out = sum(name not in run for name in ids)
    note = f"left out {queries(left_out)} that {path.name} lacks."
    return replace(
        dataset,
        queries=[query for query in dataset.queries if query.id in run],
        unlabelled=[query for query in dataset.unlabelled if query.id in run],
        notes=[*dataset.notes, note],
    )


def _locate(settings: DatasetSettings, root: Path) -> Path:
    path = root / Path(settings.path).expanduser()
    if not path.exists() and public_datasets.is_name(settings.path):
        path = public_datasets.folder_of(settings.path, settings.split)
    if not path.exists():
        remedy = "A dataset is a BEIR folder, a file of labels, or a name like beir/scifact."
        raise RankgateError("no such file or folder", remedy, path=path)
    if path.is_dir() and settings.corpus:
        remedy = "Give the file of labels as the dataset, or leave the corpus out for a BEIR folder."
        raise RankgateError("a folder cannot be used with a separate corpus", remedy, path=path)
    return path
