"""The fast path: pairs laid end to end in one row, so that no work is spent on padding.

It computes with the loaded model's own weights. All but the call in `attention` is the same on every device.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch

from rankgate.backends.local.batching import token_budget
from rankgate.backends.local.packed.bert import Bert
from rankgate.backends.local.packed.decoder import Decoder
from rankgate.backends.local.packed.modernbert import ModernBert
from rankgate.backends.local.packed.row import PackedRow, Pooling
from rankgate.backends.local.tokens import Encoded

Head = Callable[[torch.Tensor], torch.Tensor]
"""From each pair's pooled hidden state to its logits."""

_BODIES: dict[str, type[Bert | ModernBert | Decoder]] = {
    "bert": Bert,
    "electra": Bert,
    "roberta": Bert,
    "xlm-roberta": Bert,
    "camembert": Bert,
    "modernbert": ModernBert,
    "qwen3": Decoder,
    "qwen2": Decoder,
    "llama": Decoder,
}
"""What computes the layers below the head, by the `model_type` of a model's config."""


class Packed:
    """A model's forward pass without padding: call it with a batch of pairs to get their scores."""

    def __init__(self, network: Any, pooling: Pooling, head: Head) -> None:
        body_class = _BODIES[network.config.model_type]
        self._body = body_class(network.base_model)
        self._pooling = pooling
        self._head = head
        self._device = network.device
        self._causal = isinstance(self._body, Decoder)
        self.budget = token_budget(network.device)
        """How many tokens a batch may hold."""
        if self._causal:
            # A causal model's batch is smaller than it counts, by the prefixes that its pairs share.
            self.budget = self.budget * 3 // 2

    @classmethod
    def of(cls, network: Any, pooling: Pooling, head: Head) -> Packed | None:
        """Return the network's packed pass, or None unless it is a known architecture in transformers' own code."""
        config = network.config
        body_class = _BODIES.get(config.model_type)
        if body_class is None or not type(network).__module__.startswith("transformers."):
            return None
        if body_class is Bert and pooling == "mean":
            # Its last layer computes only a few tokens, and a mean needs them all.
            return None
        # The next two depend on a passage's length, so a short trial would not show a difference.
        if body_class is Decoder and getattr(config, "sliding_window", None):
            return None
        rope = str(getattr(config, "rope_parameters", ""))
        if "dynamic" in rope or "longrope" in rope:
            return None
        return cls(network, pooling, head)

    @cached_property
    def streams(self) -> list[Any]:
        """A CUDA stream for each worker. They are kept, because torch reuses a GPU's memory only within a stream."""
        return [torch.cuda.Stream(self._device) for _ in range(2)]  # type: ignore[no-untyped-call]

    @torch.inference_mode()
    def __call__(self, batch: Sequence[Encoded]) -> list[float]:
        row = PackedRow(batch, self._device, self._pooling, causal=self._causal)
        pooled = self._body(row)  # (pairs, width)
        return relevance(self._head(pooled))


def relevance(logits: torch.Tensor) -> list[float]:
    """Return each pair's score: its one logit, or with two labels, the second logit minus the first."""
    logits = logits.cpu().double().reshape(len(logits), -1)  # (pairs, labels)
    if logits.shape[1] == 1:
        return logits[:, 0].tolist()
    return (logits[:, 1] - logits[:, 0]).tolist()


def packed_classifier(network: Any) -> Packed | None:
    """Return the packed pass of a sequence classifier, through its own head, if it has one."""
    model_type = network.config.model_type
    if model_type == "modernbert":
        pooling = network.config.classifier_pooling
        return Packed.of(network, pooling, lambda pooled: network.classifier(network.head(pooled)))
    # These heads pick a sequence's first token themselves, so they are given (pairs, 1, width).
    if model_type == "bert":
        return Packed.of(
            network, "cls", lambda pooled: network.classifier(network.bert.pooler(pooled[:, None]))
        )
    if _BODIES.get(model_type) is Bert:
        return Packed.of(network, "cls", lambda pooled: network.classifier(pooled[:, None]))
    return None
