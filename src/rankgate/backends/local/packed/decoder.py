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
        x = self._model.embed_tokens(upload(row.columns["input_ids"], row.device))
        cos, sin = (
            each[0, :, None] for each in self._model.rotary_emb(x, upload(row.positions, row.device)[None])
        )
        for layer in self._layers:
            x = layer(x, row, cos, sin)
        return row.pool(_normalise(x, self._model.norm))


class _Layer:
    def __init__(self, layer: Any, *, last: bool) -> None:
        self._layer, self._last, own, mlp = layer, last, layer.self_attn, layer.mlp
        self._query, self._key, self._value, self._mix = map(
            Linear, (own.q_proj, own.k_proj, own.v_proj, own.o_proj)
        )
        self._gate, self._up, self._down = map(Linear, (mlp.gate_proj, mlp.up_proj, mlp.down_proj))

    def __call__(self, x: torch.Tensor, row: PackedRow, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        layer, own, asking = self._layer, self._layer.self_attn, row.own
        hidden, heads = _normalise(x, layer.input_layernorm), (-1, own.head_dim)
        key = rotate(
            _normalise(self._key(hidden).view(len(x), *heads), getattr(own, "k_norm", None)), cos, sin
        )
        value = self._value(hidden).view(len(x), *heads)
        if self._last:
            read, asking = row.read
            x, hidden, cos, sin = x[read], hidden[read], cos[read], sin[read]
        query = rotate(
            _normalise(self._query(hidden).view(len(x), *heads), getattr(own, "q_norm", None)), cos, sin
        )
        x = self._mix.added_to(
            x, attend(query, row.keys(key), row.keys(value), asking, row.whole, causal=True)
        )
        hidden = _normalise(x, layer.post_attention_layernorm)
        return self._down.added_to(x, layer.mlp.act_fn(self._gate(hidden)).mul_(self._up(hidden)))


def _normalise(x: torch.Tensor, norm: Any) -> torch.Tensor:
    return x if norm is None else rms_norm(x, x.shape[-1:], norm.weight, norm.variance_epsilon)
