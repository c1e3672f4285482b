"""A sequence classifier's logit for a pair."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from rankgate.backends.calls import Request
from rankgate.backends.checkpoints.loading import load_pretrained, loading, widen_head
from rankgate.backends.local.model import PaddedModel, token_cap
from rankgate.backends.local.packed import Packed, packed_classifier, relevance
from rankgate.backends.local.runtime import Runtime
from rankgate.backends.local.settings import NOISE, PairSettings
from rankgate.backends.local.tokens import Encoded, well_formed
from rankgate.errors import RankgateError

_AUTO = transformers.AutoModelForSequenceClassification


class Classifier(PaddedModel):
    stock_batch_size = 32

    def __init__(self, folder: Path, settings: PairSettings) -> None:
        self.network, self.tokenizer, _ = load_pretrained(_AUTO, folder, settings)
        self.device = self.network.device
        self._read_limits(settings)
        widen_head(self.network, self.network.config.num_labels)

    def _read_limits(self, settings: PairSettings) -> None:
        require_one_score(settings.model, self.network.config.num_labels)
        self.tolerance, self.padding_side = NOISE[settings.precision], self.tokenizer.padding_side
        most = most_tokens(self.network)
        self.max_tokens = token_cap(settings.max_tokens, self.tokenizer.model_max_length, most)

    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        queries, passages = [well_formed(query)] * len(docs), [well_formed(doc) for doc in docs]
        columns = self.tokenizer(
            queries, passages, truncation=True, max_length=self.max_tokens, return_attention_mask=False
        )
        rows = zip(*columns.values(), strict=True)
        return [
            {name: np.array(ids, np.int64) for name, ids in zip(columns, row, strict=True)} for row in rows
        ]

    @torch.inference_mode()
    def forward(self, batch: Sequence[Encoded]) -> list[float]:
        return relevance(self.network(**self.pad(batch)).logits)

    def build_packed(self) -> Packed | None:
        return packed_classifier(self.network)


class ExportedClassifier(Classifier):
    """The same in ONNX Runtime or OpenVINO. With a model file at hand, it needs no other weights."""

    packed = None

    def __init__(self, folder: Path, settings: PairSettings, runtime: Runtime) -> None:
        with loading(settings.model), torch.device("meta"):
            self.network = _AUTO.from_config(
                transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            )
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.device, self._runtime = torch.device("cpu"), runtime
        self._read_limits(settings)
        runtime.start(lambda: load_pretrained(_AUTO, folder, runtime.for_export)[0], self.tokenizer, "logits")

    def forward(self, batch: Sequence[Encoded]) -> list[float]:
        return relevance(self._runtime(self.pad(batch)))

    def stock(self, request: Request, batch_size: int | None) -> list[float]:
        return super().stock(request, batch_size or self._runtime.most_pairs)

    def together(self, requests: Sequence[Request], batch_size: int | None) -> list[float]:
        return super().together(requests, self._runtime.most_pairs or batch_size)


def require_one_score(model: str, labels: int) -> None:
    if labels > 2:
        cause = f"'{model}' has {labels} labels, so it gives no single relevance score"
        raise RankgateError(cause, "Use a reranker, or pick the label in a Python scorer.")


def most_tokens(network: Any) -> int:
    """RoBERTa's family counts positions from after the padding index."""
    positions = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(positions, "padding_idx", None)
    most = getattr(network.config.get_text_config(), "max_position_embeddings", -1)
    return int(most - (0 if padding is None else padding + 1)) if most > 0 else 1_000_000
