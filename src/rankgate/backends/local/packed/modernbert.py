"""ModernBERT, and so Ettin, over a packed row."""

from __future__ import annotations

from typing import Any

import torch

from rankgate.backends.local.packed.attention import SlidingWindowAttention, attend, rotate
from rankgate.backends.local.packed.linear import Linear
from rankgate.backends.local.packed.row import PackedRow, upload


class _Linears:
    """The four linear layers of one of the model's layers."""

    def __init__(self, layer: Any) -> None:
        self.qkv = Linear(layer.attn.Wqkv, prepack=True)
        self.attention_output = Linear(layer.attn.Wo, prepack=True)
        self.up = Linear(layer.mlp.Wi, prepack=True)
        self.down = Linear(layer.mlp.Wo, prepack=True)


class ModernBert:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._linears = [_Linears(layer) for layer in model.layers]

    def __call__(self, row: PackedRow) -> torch.Tensor:
        """Return each pair's pooled hidden state: (pairs, width)."""
        model = self._model
        config = model.config
        x = model.embeddings(input_ids=upload(row.inputs["input_ids"], row.device))  # (tokens, width)
        rotations = self._rotations(x, row)

        # Where every pair fits in the window, sliding attention is the same as full attention.
        sliding_attention = None
        if row.own.longest > config.sliding_window + 1:
            sliding_attention = SlidingWindowAttention(row.pair_of_token, config.sliding_window, x.dtype)

        for layer, layer_type, linears in zip(model.layers, config.layer_types, self._linears, strict=True):
            qkv = linears.qkv(layer.attn_norm(x)).view(len(x), 3, config.num_attention_heads, -1)
            query, key, value = qkv.unbind(1)  # Each is (tokens, heads, head width).
            cos, sin = rotations[layer_type]
            query = rotate(query, cos, sin)
            key = rotate(key, cos, sin)
            if sliding_attention and layer_type == "sliding_attention":
                attended = sliding_attention(query, key, value)
            else:
                attended = attend(query, key, value, row.own, row.own)

            if layer is model.layers[-1]:
                # From here on, only the tokens that the head reads are computed.
                pooled, _ = row.pooled_tokens
                x = x[pooled]
                attended = attended[pooled]
            x = linears.attention_output.added_to(x, attended)

            inner, gate = linears.up(layer.mlp_norm(x)).chunk(2, -1)
            x = linears.down.added_to(x, layer.mlp.act(inner).mul_(gate))
        return row.pool(model.final_norm(x))

    def _rotations(self, x: torch.Tensor, row: PackedRow) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
        """Return the rotary `cos` and `sin` for each type of layer. Each is (tokens, 1, head width)."""
        positions = upload(row.positions, row.device)[None]
        rotations = {}
        for layer_type in set(self._model.config.layer_types):
            cos, sin = self._model.rotary_emb(x, positions, layer_type)
            rotations[layer_type] = (cos[0, :, None], sin[0, :, None])
        return rotations
