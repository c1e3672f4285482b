"""Choosing the reader for a dataset."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rankgate.datasets.beir import beir_files, read_beir
from rankgate.datasets.dataset import Dataset, DatasetSettings
from rankgate.datasets.documents import document_files
from rankgate.datasets.goldset import read_goldset
from rankgate.errors import RankgateError


def load_dataset(settings: DatasetSettings, root: Path) -> Dataset:
    path, corpus = _locate(settings, root)
    if corpus:
        dataset = read_goldset(path, corpus, settings.chunk_chars, settings.chunk_overlap)
    else:
        dataset = read_beir(path, settings.split)
    return replace(dataset, queries=dataset.queries[: settings.limit])


def dataset_files(settings: DatasetSettings, root: Path) -> list[Path]:
    """Every file that `load_dataset` would read, found without reading them."""
    path, corpus = _locate(settings, root)
    if corpus:
        return [path, *document_files(corpus)[0].values()]
    return list(beir_files(path, settings.split).values())


def _locate(settings: DatasetSettings, root: Path) -> tuple[Path, Path | None]:
    path = root / Path(settings.path).expanduser()
    if not path.exists():
        raise RankgateError("no such file or folder", "A dataset is a BEIR folder or a gold set.", path=path)
    if path.is_file() and not settings.corpus:
        remedy = "Name the folder of documents with --corpus, or `corpus:` in suite.yaml."
        raise RankgateError("a gold set needs a corpus", remedy, path=path)
    if path.is_dir() and settings.corpus:
        remedy = "Give the gold set file as the dataset, or leave the corpus out for a BEIR folder."
        raise RankgateError("a folder cannot be used with a separate corpus", remedy, path=path)
    return path, root / Path(settings.corpus).expanduser() if settings.corpus else None
