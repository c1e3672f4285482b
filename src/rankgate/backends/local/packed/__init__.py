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
    **dict.fromkeys(("bert", "electra", "roberta", "xlm-roberta", "camembert"), Bert),
    "modernbert": ModernBert,
    **dict.fromkeys(("qwen3", "qwen2", "llama"), Decoder),
}


class Packed:
    def __init__(self, network: Any, pooling: Pooling, head: Head) -> None:
        self._body = _BODIES[network.config.model_type](network.base_model)
        self._pooling, self._head, self._device = pooling, head, network.device
        self._causal = isinstance(self._body, Decoder)
        # A causal model's batch is smaller than it counts, by the starts that its pairs share.
        self.budget = token_budget(network.device) * (3 if self._causal else 2) // 2

    @classmethod
    def of(cls, network: Any, pooling: Pooling, head: Head) -> Packed | None:
        """None unless this is an architecture that it knows, in transformers' own code."""
        config = network.config
        known = config.model_type in _BODIES and type(network).__module__.startswith("transformers.")
        # These depend on a passage's length, so a short trial would not show a difference.
        rope = str(getattr(config, "rope_parameters", ""))
        windowed = _BODIES.get(config.model_type) is Decoder and getattr(config, "sliding_window", None)
        unpooled = (
            _BODIES.get(config.model_type) is Bert and pooling == "mean"
        )  # Its last layer reads few tokens.
        if not known or unpooled or windowed or "dynamic" in rope or "longrope" in rope:
            return None
        return cls(network, pooling, head)

    @cached_property
    def streams(self) -> list[Any]:
        """Kept, because torch reuses a GPU's memory only within a stream."""
        return [torch.cuda.Stream(self._device) for _ in range(2)]  # type: ignore[no-untyped-call]

    @torch.inference_mode()
    def __call__(self, batch: Sequence[Encoded]) -> list[float]:
        row = PackedRow(batch, self._device, self._pooling, causal=self._causal)
        return relevance(self._head(self._body(row)))


def relevance(logits: torch.Tensor) -> list[float]:
    """Each row's one logit, or with two labels, that of the second over the first."""
    logits = logits.cpu().double().reshape(len(logits), -1)
    return (logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]).tolist()


def packed_classifier(network: Any) -> Packed | None:
    """The pass of a sequence classifier, through its own head."""
    kind = network.config.model_type
    if kind == "modernbert":
        return Packed.of(
            network, network.config.classifier_pooling, lambda x: network.classifier(network.head(x))
        )
    if kind == "bert":
        return Packed.of(network, "cls", lambda x: network.classifier(network.bert.pooler(x[:, None])))
    if _BODIES.get(kind) is Bert:
        return Packed.of(network, "cls", lambda x: network.classifier(x[:, None]))
    return None
