"""Dense retrieval with any Hugging Face embedder. Each text is embedded once, and kept in the cache."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankgate.backends.checkpoints.checkpoint import Checkpoint, needs_local_extra
from rankgate.cache import Cache
from rankgate.data.dataset import Dataset
from rankgate.errors import RankgateError
from rankgate.files import digest, digest_texts
from rankgate.layout import Home
from rankgate.progress import Progress
from rankgate.systems.first_stages.selection import Selection
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.words import excerpt

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_WEB_SEARCH = "Given a web search query, retrieve relevant passages that answer the query"
# Models that were trained with prefixes, which their files do not mention.
_PREFIXES = {
    r"(^|/)(multilingual-)?e5-(small|base|large)(-v2)?$": ("query: ", "passage: "),
    r"(^|/)bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", None),
}
_BLOCK = 256
_SCORES_AT_ONCE = 20_000_000


class Embedder:
    def __init__(self, settings: StageSettings, root: Path, cache: Cache, progress: Progress) -> None:
        self._settings, self._cache, self._progress = settings, cache, progress
        self.name = settings.model or DEFAULT_EMBEDDER
        self._checkpoint = Checkpoint(self.name, settings.revision, Home((root,)))

    def search(self, dataset: Dataset, depth: int) -> dict[str, list[str]]:
        passages = self.embed(list(dataset.passages.values()), "passages")
        queries = self.embed([query.text for query in dataset.queries], "queries")
        selection, step = Selection(dataset, depth), max(1, _SCORES_AT_ONCE // len(passages))
        found: dict[str, list[str]] = {}
        for start in range(0, len(queries), step):
            scores = queries[start : start + step] @ passages.T
            found |= {
                query.id: selection.best(query, row)
                for query, row in zip(dataset.queries[start:], scores, strict=False)
            }
        return found

    def embed(self, texts: Sequence[str], role: str) -> NDArray[np.float32]:
        key, hashes = digest([self._key, role]), [digest_texts([text]) for text in texts]
        with self._cache.lock(key), self._cache.database("embeddings") as db:
            wanted = set(hashes)
            rows = db.execute("SELECT text, vector FROM embeddings WHERE model = ?", (key,))
            known = {name: vector for name, vector in rows if name in wanted}
            missing = {name: text for name, text in zip(hashes, texts, strict=True) if name not in known}
            names = sorted(missing, key=lambda name: -len(missing[name]))
            with self._progress.task(f"embedding with {self.name}", len(names), role) as advance:
                for block in (names[start : start + _BLOCK] for start in range(0, len(names), _BLOCK)):
                    vectors = self._encode([missing[name] for name in block], role)
                    known |= (
                        new := {name: vector.tobytes() for name, vector in zip(block, vectors, strict=True)}
                    )
                    with db:
                        db.executemany(
                            "REPLACE INTO embeddings VALUES (?, ?, ?)", [(key, *row) for row in new.items()]
                        )
                    advance(len(block))
        return np.frombuffer(b"".join(known[name] for name in hashes), np.float32).reshape(len(texts), -1)

    @cached_property
    def _folder(self) -> Path:
        return self._checkpoint.folder()

    @cached_property
    def _key(self) -> str:
        with needs_local_extra():
            libraries = [version(name) for name in ("sentence-transformers", "transformers", "torch")]
        files = [self._cache.file_hash(path) for path in [*self._checkpoint.files().values(), Path(__file__)]]
        return digest([self.name, self._settings.model_dump(exclude={"kind", "top_k"}), files, libraries])

    @cached_property
    def _model(self) -> Any:
        with needs_local_extra():
            from sentence_transformers import SentenceTransformer
            from sentence_transformers.sentence_transformer.modules import Pooling

            from rankgate.backends.checkpoints.loading import DTYPES, choose_device, quiet, refusing_untrained

        settings, device = self._settings, choose_device(self._settings.device)
        with quiet(), refusing_untrained(self.name):
            try:
                model = SentenceTransformer(
                    str(self._folder), device=device, model_kwargs={"dtype": DTYPES["fp32"]}
                )
            except Exception as error:
                cause = f"the embedder '{self.name}' could not be loaded ({excerpt(str(error), 200)})"
                raise RankgateError(cause, "Check its files, or wrap it as a Python retriever.") from error
        if not self._checkpoint.modules():  # A chat template would be wrapped around each text.
            model[0].modality_config.pop("message", None)
        if pooling := settings.pooling or ("lasttoken" if self._is_bare_qwen3 else None):
            model[1] = Pooling(model[1].get_embedding_dimension(), pooling_mode=pooling)
        model.max_seq_length = settings.max_tokens or model.max_seq_length
        return model

    @cached_property
    def _is_bare_qwen3(self) -> bool:
        """With no modules of its own, it is taken for Qwen3-Embedding."""
        return self._checkpoint.is_qwen3() and not self._checkpoint.modules()

    def _encode(self, texts: list[str], role: str) -> NDArray[np.float32]:
        model, settings = self._model, self._settings
        query, passage = next(
            (pair for name, pair in _PREFIXES.items() if re.search(name, self.name)), (None, None)
        )
        if any(model.prompts.values()):  # The library applies those that the checkpoint states.
            query = passage = None
        if settings.instruction or self._is_bare_qwen3:
            query = f"Instruct: {settings.instruction or _WEB_SEARCH}\nQuery:"
        own, usual = (
            (settings.query_prefix, query) if role == "queries" else (settings.passage_prefix, passage)
        )
        encode = model.encode_query if role == "queries" else model.encode_document
        vectors = encode(
            texts,
            prompt=usual if own is None else own,
            batch_size=8 if model.device.type == "cpu" else 64,
            normalize_embeddings=model.similarity_fn_name != "dot",
            show_progress_bar=False,
        )
        return np.asarray(vectors, np.float32)


def model_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in ("*.*", "[0-9]_*/*") for path in folder.glob(pattern) if path.is_file())
