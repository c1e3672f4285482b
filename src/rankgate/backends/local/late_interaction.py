"""ColBERT and its kin, run by sentence-transformers: each query token meets its best match in the passage."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import sentence_transformers

from rankgate.backends.calls import Request
from rankgate.backends.checkpoints.loading import load_modules
from rankgate.backends.local.classifier import most_tokens
from rankgate.backends.local.model import LocalModel, token_cap
from rankgate.backends.local.settings import PairSettings
from rankgate.backends.local.tokens import well_formed


class LateInteraction(LocalModel):
    def __init__(self, folder: Path, settings: PairSettings) -> None:
        self.library = load_modules(sentence_transformers.MultiVectorEncoder, folder, settings)
        self.tokenizer = self.library.tokenizer
        self.device = self.library.device
        if settings.max_tokens:
            most = most_tokens(self.library[0].model)
            self.library[0].document_length = token_cap(settings.max_tokens, most, most)

    def stock(self, request: Request, batch_size: int | None) -> list[float]:
        return self.together([request], batch_size or 32)

    def together(self, requests: Sequence[Request], batch_size: int | None) -> list[float]:
        """Score the pairs of several queries. A passage that several of them have is embedded once."""
        default_size = 4 if self.device.type == "cpu" else 64
        options = {"batch_size": batch_size or default_size, "show_progress_bar": False}

        all_docs: list[str] = []
        for request in requests:
            all_docs += request.docs
        distinct_docs = list(dict.fromkeys(all_docs))
        doc_embeddings = self.library.encode_document([well_formed(doc) for doc in distinct_docs], **options)
        embedding_of_doc = dict(zip(distinct_docs, doc_embeddings, strict=True))
        queries = [well_formed(request.query) for request in requests]
        query_embeddings = self.library.encode_query(queries, **options)

        scores: list[float] = []
        for query_embedding, request in zip(query_embeddings, requests, strict=True):
            candidates = [embedding_of_doc[doc].float() for doc in request.docs]
            similarities = self.library.similarity([query_embedding.float()], candidates)  # (1, passages)
            scores += similarities[0].tolist()
        return scores
