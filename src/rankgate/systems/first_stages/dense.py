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
_DEFAULT_INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
# Models that were trained with prefixes, which their files do not mention.
_PREFIXES = {
    r"(^|/)(multilingual-)?e5-(small|base|large)(-v2)?$": ("query: ", "passage: "),
    r"(^|/)bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", None),
}
_TEXTS_AT_ONCE = 256
"""How many texts are embedded before they are saved to the cache."""
_SCORES_AT_ONCE = 20_000_000


class Embedder:
    def __init__(self, settings: StageSettings, root: Path, cache: Cache, progress: Progress) -> None:
        self._settings = settings
        self._cache = cache
        self._progress = progress
        self.name = settings.model or DEFAULT_EMBEDDER
        self._checkpoint = Checkpoint(self.name, settings.revision, Home((root,)))

    def search(self, dataset: Dataset, depth: int) -> dict[str, list[str]]:
        """Return the ids of each query's best passages."""
        passage_vectors = self.embed(list(dataset.passages.values()), "passages")
        query_vectors = self.embed([query.text for query in dataset.queries], "queries")
        selection = Selection(dataset, depth)
        queries_at_once = max(1, _SCORES_AT_ONCE // len(passage_vectors))
        found = {}
        for start in range(0, len(query_vectors), queries_at_once):
            end = start + queries_at_once
            scores = query_vectors[start:end] @ passage_vectors.T  # (queries, passages)
            for row, query in enumerate(dataset.queries[start:end]):
                found[query.id] = selection.best(query, scores[row])
        return found

    def embed(self, texts: Sequence[str], role: str) -> NDArray[np.float32]:
        """Return a row for each text, from the cache if it is there. `role` is "queries" or "passages"."""
        key = digest([self._key, role])
        hashes = [digest_texts([text]) for text in texts]
        text_of_hash = dict(zip(hashes, texts, strict=True))
        with self._cache.lock(key), self._cache.database("embeddings") as db:
            rows = db.execute("SELECT text, vector FROM embeddings WHERE model = ?", (key,))
            vectors = {text_hash: vector for text_hash, vector in rows if text_hash in text_of_hash}
            missing = [text_hash for text_hash in text_of_hash if text_hash not in vectors]
            # Texts of similar length need little padding.
            missing.sort(key=lambda text_hash: -len(text_of_hash[text_hash]))

            with self._progress.task(f"embedding with {self.name}", len(missing), role) as advance:
                for start in range(0, len(missing), _TEXTS_AT_ONCE):
                    block = missing[start : start + _TEXTS_AT_ONCE]
                    encoded = self._encode([text_of_hash[text_hash] for text_hash in block], role)
                    new_rows = []
                    for text_hash, vector in zip(block, encoded, strict=True):
                        vectors[text_hash] = vector.tobytes()
                        new_rows.append((key, text_hash, vectors[text_hash]))
                    with db:
                        db.executemany("REPLACE INTO embeddings VALUES (?, ?, ?)", new_rows)
                    advance(len(block))
        joined = b"".join(vectors[text_hash] for text_hash in hashes)
        return np.frombuffer(joined, np.float32).reshape(len(texts), -1)

    @cached_property
    def _folder(self) -> Path:
        return self._checkpoint.folder()

    @cached_property
    def _key(self) -> str:
        """A hash of all that decides a text's embedding, this file included."""
        with needs_local_extra():
            libraries = [version(name) for name in ("sentence-transformers", "transformers", "torch")]
        paths = [*self._checkpoint.files().values(), Path(__file__)]
        file_hashes = [self._cache.file_hash(path) for path in paths]
        settings = self._settings.model_dump(exclude={"kind", "top_k"})
        return digest([self.name, settings, file_hashes, libraries])

    @cached_property
    def _model(self) -> Any:
        with needs_local_extra():
            from sentence_transformers import SentenceTransformer
            from sentence_transformers.sentence_transformer.modules import Pooling

            from rankgate.backends.checkpoints.loading import DTYPES, choose_device, quiet, refusing_untrained

        settings = self._settings
        device = choose_device(settings.device)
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
        pooling = settings.pooling
        if not pooling and self._is_bare_qwen3:
            pooling = "lasttoken"
        if pooling:
            model[1] = Pooling(model[1].get_embedding_dimension(), pooling_mode=pooling)
        model.max_seq_length = settings.max_tokens or model.max_seq_length
        return model

    @cached_property
    def _is_bare_qwen3(self) -> bool:
        """Whether it is a Qwen3 with no modules of its own, which is taken for Qwen3-Embedding."""
        return self._checkpoint.is_qwen3() and not self._checkpoint.modules()

    def _encode(self, texts: list[str], role: str) -> NDArray[np.float32]:
        model = self._model
        prefix = self._query_prefix() if role == "queries" else self._passage_prefix()
        encode = model.encode_query if role == "queries" else model.encode_document
        vectors = encode(
            texts,
            prompt=prefix,
            batch_size=8 if model.device.type == "cpu" else 64,
            normalize_embeddings=model.similarity_fn_name != "dot",
            show_progress_bar=False,
        )
        return np.asarray(vectors, np.float32)

    def _query_prefix(self) -> str | None:
        settings = self._settings
        if settings.query_prefix is not None:
            return settings.query_prefix
        if settings.instruction or self._is_bare_qwen3:
            return f"Instruct: {settings.instruction or _DEFAULT_INSTRUCTION}\nQuery:"
        query_prefix, _ = self._unstated_prefixes()
        return query_prefix

    def _passage_prefix(self) -> str | None:
        if self._settings.passage_prefix is not None:
            return self._settings.passage_prefix
        _, passage_prefix = self._unstated_prefixes()
        return passage_prefix

    def _unstated_prefixes(self) -> tuple[str | None, str | None]:
        """Return the prefixes for a query and a passage that the model needs and its files do not mention."""
        if any(self._model.prompts.values()):  # The library applies those that the checkpoint states.
            return None, None
        for name_pattern, prefixes in _PREFIXES.items():
            if re.search(name_pattern, self.name):
                return prefixes
        return None, None


def model_files(folder: Path) -> list[Path]:
    """Return the files of an embedder's folder, and those of its modules, such as 1_Pooling."""
    paths = [*folder.glob("*.*"), *folder.glob("[0-9]_*/*")]
    return sorted(path for path in paths if path.is_file())
