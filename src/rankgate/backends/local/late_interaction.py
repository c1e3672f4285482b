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
        self.tokenizer, self.device = self.library.tokenizer, self.library.device
        if settings.max_tokens:
            most = most_tokens(self.library[0].model)
            self.library[0].document_length = token_cap(settings.max_tokens, most, most)

    def stock(self, request: Request, batch_size: int | None) -> list[float]:
        return self.together([request], batch_size or 32)

    def together(self, requests: Sequence[Request], batch_size: int | None) -> list[float]:
        """A passage that several of the queries have is embedded once."""
        options = {
            "batch_size": batch_size or (4 if self.device.type == "cpu" else 64),
            "show_progress_bar": False,
        }
        texts = list(dict.fromkeys(doc for request in requests for doc in request.docs))
        passages = dict(
            zip(texts, self.library.encode_document(list(map(well_formed, texts)), **options), strict=True)
        )
        queries = self.library.encode_query([well_formed(request.query) for request in requests], **options)
        scores: list[float] = []
        for query, request in zip(queries, requests, strict=True):
            docs = [passages[doc].float() for doc in request.docs]
            scores += self.library.similarity([query.float()], docs)[0].tolist()
        return scores
