"""First stages: what proposes the candidates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

from rankgate.cache import Cache
from rankgate.data.candidates import CandidateList, Candidates
from rankgate.data.dataset import Dataset
from rankgate.data.formats.trec import read_run, require_overlap
from rankgate.data.returned_passages import id_from_text, read_passage
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.layout import Home
from rankgate.processes.user_code import UserCode, describe
from rankgate.progress import Progress
from rankgate.systems.first_stages import bm25
from rankgate.systems.first_stages.dense import DEFAULT_EMBEDDER, Embedder, model_files
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.words import some

Found: TypeAlias = dict[str, list[str]]

_RETRIEVER = "It takes (query, k) or (query), and returns the corpus's passages or their ids, best first."
_FUSION = 60
"""The usual constant of reciprocal rank fusion."""


def stage_from(spec: str | None, dataset: Dataset, top_k: int | None = None) -> StageSettings:
    """A first stage as it is typed on the command line. Candidates that came ranked are kept as they are."""
    kind, _, model = (spec or ("given" if dataset.ranked else "bm25")).partition("=")
    if kind == "none":
        return StageSettings(kind="none")
    if kind == "given":
        return StageSettings(
            kind="given", top_k=top_k or max(1, *(len(query.pool or ()) for query in dataset.queries))
        )
    settings: dict[str, Any]
    if kind in ("dense", "hybrid"):
        settings = {"kind": kind, "model": model or DEFAULT_EMBEDDER}
    elif spec and Path(spec).is_file():
        settings = {"kind": "run", "path": [spec]}
    elif spec and spec != "bm25" and ":" not in spec:
        raise RankgateError(
            f"unknown first stage '{spec}'", "Give bm25, dense, hybrid, a run file or file.py:attr."
        )
    else:
        settings = {} if kind == "bm25" else {"kind": "python", "code": spec}
    return StageSettings(**settings, top_k=top_k or 30)


@dataclass(frozen=True)
class FirstStage:
    settings: StageSettings
    root: Path
    cache: Cache | None = None
    progress: Progress = field(default_factory=Progress)
    imported_modules: set[str] = field(default_factory=set)
    """Those of the user's retriever, once it has been asked."""

    @property
    def is_opaque(self) -> bool:
        """Whether it can change with no file that rankgate knows of changing."""
        return self.settings.kind == "python"

    @property
    def files(self) -> list[Path]:
        return [*self._runs, *self._weights]

    def description(self, language: str) -> dict[str, Any]:
        """What, besides the sources, decides the lists."""
        settings = self.settings.model_dump(
            exclude={"path", "import_path", "device", "timeout"}, exclude_none=True
        )
        return settings | ({"language": language} if self.settings.kind in ("bm25", "hybrid") else {})

    def sources(self) -> dict[str, str]:
        runs = {
            name: digest({query: ranking.ids for query, ranking in read_run(path).items()})
            for name, path in zip(self.settings.path, self._runs, strict=True)
        }
        weights = [self._cache.file_hash(path) for path in self._weights]
        return runs | ({str(self.settings.model): digest(weights)} if weights else {})

    def search(self, dataset: Dataset) -> Found:
        """More than `top_k` passages for each query, so that a list can be refilled from further down."""
        kind, depth = self.settings.kind, max(100, 2 * self.settings.top_k)
        if kind == "none":
            return {query.id: [] for query in dataset.queries}
        if kind in ("bm25", "dense", "hybrid"):
            lexical = [bm25.search(dataset, depth, self.cache)] if kind != "dense" else []
            embedder = Embedder(self.settings, self.root, self._cache, self.progress)
            found = lexical + ([embedder.search(dataset, depth)] if kind != "bm25" else [])
            return {query.id: _fuse([each[query.id] for each in found]) for query in dataset.queries}
        if kind == "given":
            if any(query.pool is None for query in dataset.queries):
                raise RankgateError(
                    "this dataset lists no candidates of its own", "Choose another first stage."
                )
            return {query.id: query.pool or [] for query in dataset.queries}
        runs = (
            [self._ask(dataset, depth)]
            if kind == "python"
            else [self._replay(p, dataset) for p in self._runs]
        )
        lists = {}
        for query in dataset.queries:
            in_turns = chain.from_iterable(zip_longest(*(run.get(query.id, []) for run in runs)))
            barred = {None, *query.excluded}
            lists[query.id] = [doc for doc in dict.fromkeys(in_turns) if doc not in barred][:depth]
        if unknown := {doc for docs in lists.values() for doc in docs if doc not in dataset.passages}:
            cause = f"{self.settings.code or some(self.settings.path)} names documents that the corpus lacks"
            remedy = (
                f"It has {some(sorted(unknown), 3)}; the corpus has ids like {some(dataset.passages, 3)}."
            )
            raise RankgateError(cause, remedy)
        return lists

    @property
    def _cache(self) -> Cache:
        return self.cache or Cache.locate(None)

    @property
    def _runs(self) -> list[Path]:
        return [self.root / Path(name).expanduser() for name in self.settings.path]

    @property
    def _weights(self) -> list[Path]:
        folder = Home((self.root,)).find(self.settings.model) if self.settings.model else None
        return model_files(folder) if folder else []

    def _replay(self, path: Path, dataset: Dataset) -> Found:
        run = read_run(path)
        require_overlap({query.id: query.labels for query in dataset.queries}, run, path)
        return {name: list(ranking.ids) for name, ranking in run.items()}

    def _ask(self, dataset: Dataset, depth: int) -> Found:
        """The user's `retrieve(query, k)`, or `retrieve(query)` if it keeps its own depth."""
        settings = self.settings
        code = UserCode(settings.code or "", Home((self.root,)).also(settings.import_path), settings.timeout)
        if not (retrieve := code.load("pipeline")):
            raise RankgateError(f"the retriever {settings.code} cannot be called", _RETRIEVER)
        takes_k, found = code.loaded.takes_two, {}
        by_text = cache(lambda: {text: doc for doc, text in reversed(dataset.passages.items())})

        def ask(query: str, k: int) -> list[str]:
            hits = code.call(retrieve, query, k) if takes_k else code.call(retrieve, query)
            if isinstance(hits, set | frozenset | Mapping | str):
                raise TypeError(f"a {type(hits).__name__} is not a ranking; return a list")
            return [_id(hit, dataset, by_text) for hit in hits]

        with self.progress.task(
            f"retrieving with {settings.code}", len(dataset.queries), "queries"
        ) as advance:
            for query in dataset.queries:
                try:
                    found[query.id] = ask(query.text, settings.top_k)
                    # A retriever may rank differently when asked for more, so the rest is a call of its own.
                    if takes_k and len(found[query.id]) >= settings.top_k:
                        found[query.id] += ask(query.text, depth)
                except (Exception, SystemExit) as error:
                    cause = f"the retriever {self.settings.code} failed on query '{query.id}'"
                    raise RankgateError(cause, _RETRIEVER, detail=describe(error)) from error
                advance(1)
        self.imported_modules.update(code.imported_modules())
        return found


def build_candidates(dataset: Dataset, stage: FirstStage) -> Candidates:
    found = stage.search(dataset)
    lists = (CandidateList.of(query, found[query.id], stage.settings.top_k) for query in dataset.queries)
    return Candidates.of(dataset, lists, dataset.sources | stage.sources())


def _id(hit: Any, dataset: Dataset, by_text: Callable[[], Mapping[str, str]]) -> str:
    """From an id, a dict or a document, alone or with its score. One with no id of the corpus goes by its text."""
    hit = hit[0] if isinstance(hit, tuple | list) else hit
    try:
        text, name, _ = read_passage(hit)
    except RankgateError:
        return str(hit["id"] if isinstance(hit, Mapping) else getattr(hit, "id", hit))
    if (known := name or text) in dataset.passages:
        return known
    return by_text().get(text) or name or (text if isinstance(hit, str) else id_from_text(text))


def _fuse(rankings: list[list[str]]) -> list[str]:
    """Reciprocal rank fusion. Ties keep the order of the first ranking."""
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for rank, doc in enumerate(ranking, 1):
            scores[doc] += 1 / (_FUSION + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)
