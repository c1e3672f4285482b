"""First stages: what proposes the candidates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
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
"""The ids of each query's passages, best first, by the query's id."""

_RETRIEVER_REMEDY = (
    "It takes (query, k) or (query), and returns the corpus's passages or their ids, best first."
)
_FUSION_CONSTANT = 60
"""The usual constant of reciprocal rank fusion."""


def parse_stage_spec(spec: str | None, dataset: Dataset, top_k: int | None = None) -> StageSettings:
    """Return the settings of a first stage as it is typed on the command line, such as `dense=MODEL`.

    With no `spec` it is BM25, but candidates that came ranked are kept as they are.
    """
    default = "given" if dataset.ranked else "bm25"
    kind, _, model = (spec or default).partition("=")
    if kind == "none":
        return StageSettings(kind="none")
    if kind == "given":
        pool_sizes = [len(query.pool or ()) for query in dataset.queries]
        return StageSettings(kind="given", top_k=top_k or max(1, *pool_sizes))
    settings: dict[str, Any]
    if kind in ("dense", "hybrid"):
        settings = {"kind": kind, "model": model or DEFAULT_EMBEDDER}
    elif spec and Path(spec).is_file():
        settings = {"kind": "run", "path": [spec]}
    elif spec and spec != "bm25" and ":" not in spec:
        raise RankgateError(
            f"unknown first stage '{spec}'", "Give bm25, dense, hybrid, a run file or file.py:attr."
        )
    elif kind == "bm25":
        settings = {}
    else:
        settings = {"kind": "python", "code": spec}
    return StageSettings(**settings, top_k=top_k or 30)


@dataclass(frozen=True)
class FirstStage:
    settings: StageSettings
    root: Path
    cache: Cache | None = None
    progress: Progress = field(default_factory=Progress)
    imported_modules: set[str] = field(default_factory=set)
    """The modules that the user's retriever imported, once it has been called."""

    @property
    def is_opaque(self) -> bool:
        """Whether it can change with no file that rankgate knows of changing."""
        return self.settings.kind == "python"

    @property
    def files(self) -> list[Path]:
        return [*self._run_files, *self._model_files]

    def description(self, language: str) -> dict[str, Any]:
        """Return the settings that, besides the sources, decide the lists."""
        description = self.settings.model_dump(
            exclude={"path", "import_path", "device", "timeout"}, exclude_none=True
        )
        if self.settings.kind in ("bm25", "hybrid"):
            description["language"] = language
        return description

    def sources(self) -> dict[str, str]:
        """Return a hash of each run's rankings, and of a local embedder's files, by name."""
        sources = {}
        for name, path in zip(self.settings.path, self._run_files, strict=True):
            sources[name] = digest({query: ranking.ids for query, ranking in read_run(path).items()})
        file_hashes = [self._cache.file_hash(path) for path in self._model_files]
        if file_hashes:
            sources[str(self.settings.model)] = digest(file_hashes)
        return sources

    def search(self, dataset: Dataset) -> Found:
        """Return more than `top_k` passages for each query, so that a list can be refilled from further down."""
        kind = self.settings.kind
        depth = max(100, 2 * self.settings.top_k)
        if kind == "none":
            return {query.id: [] for query in dataset.queries}
        if kind in ("bm25", "dense", "hybrid"):
            return self._search_corpus(dataset, depth)
        if kind == "given":
            return _given_pools(dataset)

        if kind == "python":
            runs = [self._call_retriever(dataset, depth)]
        else:
            runs = [_read_rankings(path, dataset) for path in self._run_files]
        found = {}
        for query in dataset.queries:
            rankings = [run.get(query.id, []) for run in runs]
            excluded = set(query.excluded)
            allowed = [doc for doc in _interleave(rankings) if doc not in excluded]
            found[query.id] = allowed[:depth]
        self._require_in_corpus(found, dataset)
        return found

    @property
    def _cache(self) -> Cache:
        return self.cache or Cache.locate(None)

    @property
    def _run_files(self) -> list[Path]:
        return [self.root / Path(name).expanduser() for name in self.settings.path]

    @property
    def _model_files(self) -> list[Path]:
        """The embedder's files, if it is a local folder."""
        if not self.settings.model:
            return []
        folder = Home((self.root,)).find(self.settings.model)
        return model_files(folder) if folder else []

    def _search_corpus(self, dataset: Dataset, depth: int) -> Found:
        """Search with BM25, the embedder or both."""
        runs = []
        if self.settings.kind in ("bm25", "hybrid"):
            runs.append(bm25.search(dataset, depth, self.cache))
        if self.settings.kind in ("dense", "hybrid"):
            embedder = Embedder(self.settings, self.root, self._cache, self.progress)
            runs.append(embedder.search(dataset, depth))
        found = {}
        for query in dataset.queries:
            found[query.id] = _fuse([run[query.id] for run in runs])
        return found

    def _require_in_corpus(self, found: Found, dataset: Dataset) -> None:
        unknown: set[str] = set()
        for docs in found.values():
            unknown.update(doc for doc in docs if doc not in dataset.passages)
        if unknown:
            cause = f"{self.settings.code or some(self.settings.path)} names documents that the corpus lacks"
            remedy = (
                f"It has {some(sorted(unknown), 3)}; the corpus has ids like {some(dataset.passages, 3)}."
            )
            raise RankgateError(cause, remedy)

    def _call_retriever(self, dataset: Dataset, depth: int) -> Found:
        """Call the user's `retrieve(query, k)`, or `retrieve(query)` if it keeps its own depth."""
        settings = self.settings
        home = Home((self.root,)).also(settings.import_path)
        code = UserCode(settings.code or "", home, settings.timeout)
        retrieve = code.load("pipeline")
        if not retrieve:
            raise RankgateError(f"the retriever {settings.code} cannot be called", _RETRIEVER_REMEDY)
        takes_k = code.loaded.takes_two

        @cache
        def ids_by_text() -> dict[str, str]:
            # Reversed, so that of several passages with one text, the first is found.
            return {text: doc for doc, text in reversed(dataset.passages.items())}

        def retrieve_ids(query: str, k: int) -> list[str]:
            hits = code.call(retrieve, query, k) if takes_k else code.call(retrieve, query)
            if isinstance(hits, set | frozenset | Mapping | str):
                raise TypeError(f"a {type(hits).__name__} is not a ranking; return a list")
            return [_id_of_hit(hit, dataset, ids_by_text) for hit in hits]

        found = {}
        title = f"retrieving with {settings.code}"
        with self.progress.task(title, len(dataset.queries), "queries") as advance:
            for query in dataset.queries:
                try:
                    ids = retrieve_ids(query.text, settings.top_k)
                    # A retriever may rank differently when asked for more, so the rest is a call of its own.
                    if takes_k and len(ids) >= settings.top_k:
                        ids += retrieve_ids(query.text, depth)
                except (Exception, SystemExit) as error:
                    cause = f"the retriever {settings.code} failed on query '{query.id}'"
                    raise RankgateError(cause, _RETRIEVER_REMEDY, detail=describe(error)) from error
                found[query.id] = ids
                advance(1)
        self.imported_modules.update(code.imported_modules())
        return found


def build_candidates(dataset: Dataset, stage: FirstStage) -> Candidates:
    found = stage.search(dataset)
    lists = (CandidateList.of(query, found[query.id], stage.settings.top_k) for query in dataset.queries)
    return Candidates.of(dataset, lists, dataset.sources | stage.sources())


def _given_pools(dataset: Dataset) -> Found:
    if any(query.pool is None for query in dataset.queries):
        raise RankgateError("this dataset lists no candidates of its own", "Choose another first stage.")
    return {query.id: query.pool or [] for query in dataset.queries}


def _read_rankings(path: Path, dataset: Dataset) -> Found:
    run = read_run(path)
    require_overlap({query.id: query.labels for query in dataset.queries}, run, path)
    return {query_id: list(ranking.ids) for query_id, ranking in run.items()}


def _id_of_hit(hit: Any, dataset: Dataset, ids_by_text: Callable[[], Mapping[str, str]]) -> str:
    """Return the id of what a retriever found: an id, a text, a dict or a document, alone or with its score."""
    if isinstance(hit, tuple | list):
        hit = hit[0]
    try:
        text, stated_id, _ = read_passage(hit)
    except RankgateError:
        # It has no text, so it is an id or holds one.
        if isinstance(hit, Mapping):
            return str(hit["id"])
        return str(getattr(hit, "id", hit))

    claimed_id = stated_id or text  # A bare string is read as a text, but may be an id.
    if claimed_id in dataset.passages:
        return claimed_id
    matching_id = ids_by_text().get(text)
    if matching_id:
        return matching_id
    if stated_id:
        return stated_id
    return text if isinstance(hit, str) else id_from_text(text)


def _interleave(rankings: Sequence[list[str]]) -> list[str]:
    """Return every ranking's first passage, then every ranking's second, and so on, with no passage twice."""
    docs: list[str] = []
    for same_rank in zip_longest(*rankings):
        for doc in same_rank:
            if doc is not None:
                docs.append(doc)
    return list(dict.fromkeys(docs))


def _fuse(rankings: list[list[str]]) -> list[str]:
    """Return one ranking, by reciprocal rank fusion. Ties keep the order of the first ranking."""
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for rank, doc in enumerate(ranking, 1):
            scores[doc] += 1 / (_FUSION_CONSTANT + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)
