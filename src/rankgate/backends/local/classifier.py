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

_AUTO_CLASS = transformers.AutoModelForSequenceClassification


class Classifier(PaddedModel):
    stock_batch_size = 32

    def __init__(self, folder: Path, settings: PairSettings) -> None:
        self.network, self.tokenizer, _ = load_pretrained(_AUTO_CLASS, folder, settings)
        self.device = self.network.device
        self._read_limits(settings)
        widen_head(self.network, self.network.config.num_labels)

    def _read_limits(self, settings: PairSettings) -> None:
        require_one_score(settings.model, self.network.config.num_labels)
        self.tolerance = NOISE[settings.precision]
        self.padding_side = self.tokenizer.padding_side
        most = most_tokens(self.network)
        self.max_tokens = token_cap(settings.max_tokens, self.tokenizer.model_max_length, most)

    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        queries = [well_formed(query)] * len(docs)
        passages = [well_formed(doc) for doc in docs]
        columns = self.tokenizer(
            queries, passages, truncation=True, max_length=self.max_tokens, return_attention_mask=False
        )
        # The tokenizer gives a list for each input, such as `input_ids`, with an item for each pair.
        pairs = []
        for row in zip(*columns.values(), strict=True):
            pair = {name: np.array(ids, np.int64) for name, ids in zip(columns, row, strict=True)}
            pairs.append(pair)
        return pairs

    @torch.inference_mode()
    def forward(self, batch: Sequence[Encoded]) -> list[float]:
        return relevance(self.network(**self.pad(batch)).logits)

    def build_packed(self) -> Packed | None:
        return packed_classifier(self.network)


class ExportedClassifier(Classifier):
    """A classifier in ONNX Runtime or OpenVINO. With a model file at hand, it needs no other weights."""

    packed = None

    def __init__(self, folder: Path, settings: PairSettings, runtime: Runtime) -> None:
        # On the "meta" device the network has its shape and no weights, which is enough to read its limits.
        with loading(settings.model), torch.device("meta"):
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self.network = _AUTO_CLASS.from_config(config)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.device = torch.device("cpu")
        self._runtime = runtime
        self._read_limits(settings)

        def load_network() -> Any:
            network, _, _ = load_pretrained(_AUTO_CLASS, folder, runtime.for_export)
            return network

        runtime.start(load_network, self.tokenizer, "logits")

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
    """Return how many tokens the network can read, or a million if it states no limit."""
    embeddings = getattr(network.base_model, "embeddings", None)
    position_embeddings = getattr(embeddings, "position_embeddings", None)
    padding_index = getattr(position_embeddings, "padding_idx", None)
    positions = getattr(network.config.get_text_config(), "max_position_embeddings", -1)
    if positions <= 0:
        return 1_000_000
    if padding_index is not None:
        # RoBERTa's family counts positions from after the padding index.
        positions -= padding_index + 1
    return int(positions)
