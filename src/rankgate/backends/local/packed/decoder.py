"""Qwen3, Qwen2 and Llama over a packed row."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.functional import rms_norm

from rankgate.backends.local.packed.attention import attend, rotate
from rankgate.backends.local.packed.linear import Linear
from rankgate.backends.local.packed.row import PackedRow, upload


class Decoder:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._layers = [_Layer(layer, last=layer is model.layers[-1]) for layer in model.layers]

    def __call__(self, row: PackedRow) -> torch.Tensor:
        """Return each pair's pooled hidden state: (pairs, width)."""
        x = self._model.embed_tokens(upload(row.inputs["input_ids"], row.device))  # (tokens, width)
        positions = upload(row.positions, row.device)[None]
        cos, sin = self._model.rotary_emb(x, positions)
        cos, sin = cos[0, :, None], sin[0, :, None]  # Each is (tokens, 1, head width).
        for layer in self._layers:
            x = layer(x, row, cos, sin)
        return row.pool(_normalise(x, self._model.norm))


class _Layer:
    def __init__(self, layer: Any, *, last: bool) -> None:
        self._layer = layer
        self._is_last = last
        self._query = Linear(layer.self_attn.q_proj)
        self._key = Linear(layer.self_attn.k_proj)
        self._value = Linear(layer.self_attn.v_proj)
        self._attention_output = Linear(layer.self_attn.o_proj)
        self._gate = Linear(layer.mlp.gate_proj)
        self._up = Linear(layer.mlp.up_proj)
        self._down = Linear(layer.mlp.down_proj)

    def __call__(self, x: torch.Tensor, row: PackedRow, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        x = self._add_attention(x, row, cos, sin)
        return self._add_feed_forward(x)

    def _add_attention(
        self, x: torch.Tensor, row: PackedRow, cos: torch.Tensor, sin: torch.Tensor
    ) -> torch.Tensor:
        attention = self._layer.self_attn
        hidden = _normalise(x, self._layer.input_layernorm)

        # Keys, values and queries are (tokens, heads, head width). Only Qwen3 has `k_norm` and `q_norm`.
        key = self._key(hidden).view(len(x), -1, attention.head_dim)
        key = _normalise(key, getattr(attention, "k_norm", None))
        key = rotate(key, cos, sin)
        value = self._value(hidden).view(len(x), -1, attention.head_dim)

        query_spans = row.own
        if self._is_last:
            # From here on, only the tokens that the head reads are computed.
            pooled, query_spans = row.pooled_tokens
            x = x[pooled]
            hidden = hidden[pooled]
            cos, sin = cos[pooled], sin[pooled]
        query = self._query(hidden).view(len(x), -1, attention.head_dim)
        query = _normalise(query, getattr(attention, "q_norm", None))
        query = rotate(query, cos, sin)

        attended = attend(
            query, row.with_prefixes(key), row.with_prefixes(value), query_spans, row.whole, causal=True
        )
        return self._attention_output.added_to(x, attended)

    def _add_feed_forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = _normalise(x, self._layer.post_attention_layernorm)
        inner = self._layer.mlp.act_fn(self._gate(hidden))
        inner.mul_(self._up(hidden))
        return self._down.added_to(x, inner)


def _normalise(x: torch.Tensor, norm: Any) -> torch.Tensor:
    if norm is None:
        return x
    return rms_norm(x, x.shape[-1:], norm.weight, norm.variance_epsilon)
