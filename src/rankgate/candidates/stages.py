"""First stages: what proposes the candidates."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PositiveInt, model_validator

from rankgate.candidates import bm25
from rankgate.config import OneOrMore, Settings
from rankgate.datasets.dataset import Dataset
from rankgate.datasets.trec import read_run, require_overlap
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.words import some


class StageSettings(Settings):
    kind: Literal["bm25", "run"] = "bm25"
    top_k: PositiveInt = 30
    path: OneOrMore[str] = []

    @model_validator(mode="after")
    def _run_has_a_path(self) -> Self:
        if (self.kind == "run") != bool(self.path):
            raise ValueError("'kind: run' and 'path' go together")
        return self


@dataclass(frozen=True)
class FirstStage:
    settings: StageSettings
    language: str
    root: Path

    @property
    def files(self) -> list[Path]:
        return [self.root / Path(name).expanduser() for name in self.settings.path]

    @property
    def description(self) -> dict[str, Any]:
        """What, besides the sources, decides the lists."""
        language = {"language": self.language} if self.settings.kind == "bm25" else {}
        return {"kind": self.settings.kind, "top_k": self.settings.top_k, **language}

    def sources(self) -> dict[str, str]:
        return {
            name: digest({query: ranking.ids for query, ranking in read_run(path).items()})
            for name, path in zip(self.settings.path, self.files, strict=True)
        }

    def search(self, dataset: Dataset) -> dict[str, list[str]]:
        """More than `top_k` passages for each query, so that a list can be refilled from further down."""
        depth = max(100, 2 * self.settings.top_k)
        if self.settings.kind == "bm25":
            return bm25.search(dataset, self.language, depth)
        runs = [self._replay(path, dataset, depth) for path in self.files]
        found = {}
        for query in dataset.queries:
            in_turns = chain.from_iterable(zip_longest(*(run.get(query.id, []) for run in runs)))
            found[query.id] = [doc for doc in dict.fromkeys(in_turns) if doc is not None]
        return found

    def _replay(self, path: Path, dataset: Dataset, depth: int) -> dict[str, list[str]]:
        run = read_run(path)
        require_overlap({query.id: query.labels for query in dataset.queries}, run, path)
        lists = {query.id: list(run[query.id].ids[:depth]) for query in dataset.queries if query.id in run}
        if unknown := {doc for docs in lists.values() for doc in docs if doc not in dataset.passages}:
            cause = f"it names documents that the corpus lacks: {some(sorted(unknown))}"
            raise RankgateError(cause, "Use the corpus that the run was made from.", path=path)
        return lists
