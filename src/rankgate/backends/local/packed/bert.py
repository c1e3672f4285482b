"""BERT, ELECTRA and RoBERTa's family over a packed row."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from rankgate.backends.local.packed.attention import attend
from rankgate.backends.local.packed.linear import Linear
from rankgate.backends.local.packed.row import PackedRow, Spans, upload


class Bert:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._early = [(_Attention(each), _Rest(each, model.config)) for each in model.encoder.layer[:-1]]
        self._last = model.encoder.layer[-1].attention.self
        self._last_rest = _Rest(model.encoder.layer[-1], model.config)

    def __call__(self, row: PackedRow) -> torch.Tensor:
        ids, positions = row.columns["input_ids"], row.positions
        if (padding := self._model.embeddings.position_embeddings.padding_idx) is not None:
            # RoBERTa's family counts from after the padding index, and skips a padding token typed in the text.
            counts = np.concatenate([[0], np.cumsum(ids != padding)])
            positions = (counts[1:] - np.repeat(counts[row.own.edges[:-1]], row.own.lengths)) * (
                ids != padding
            )
            positions += padding
        inputs = {"token_type_ids": np.zeros_like(ids), **row.columns, "position_ids": positions}
        x = self._model.embeddings(**{name: upload(each, row.device)[None] for name, each in inputs.items()})[
            0
        ]
        if project := getattr(self._model, "embeddings_project", None):
            x = project(x)
        for attention, rest in self._early:
            x = rest(x, attention(x, row))
        read, asking = row.read
        return row.pool(self._last_rest(x[read], _attend_from_few(self._last, x[read], asking, x, row.own)))


class _Attention:
    def __init__(self, layer: Any) -> None:
        own = layer.attention.self
        self._project, self._heads = (
            Linear(own.query, own.key, own.value, prepack=True),
            own.num_attention_heads,
        )

    def __call__(self, x: torch.Tensor, row: PackedRow) -> torch.Tensor:
        query, key, value = self._project(x).view(len(x), 3, self._heads, -1).unbind(1)
        return attend(query, key, value, row.own, row.own)


def _attend_from_few(
    own: Any, few: torch.Tensor, asking: Spans, x: torch.Tensor, seen: Spans
) -> torch.Tensor:
    """The same attention, with no key or value computed for any token.

    The key's weights are applied to each head's query instead, and the value's to what each head gathers.
    """
    heads, width = own.num_attention_heads, x.shape[1]
    to_key, to_value = (each.weight.view(heads, -1, width) for each in (own.key, own.value))
    # `attend` divides by the root of the whole width, where a head's own is meant.
    query = torch.einsum("nhd,hdw->nhw", own.query(few).view(len(few), heads, -1) * heads**0.5, to_key)
    gathered = attend(query.reshape(-1, 1, width), x[:, None], x[:, None], asking.times(heads), seen)
    attended = torch.einsum("nhw,hdw->nhd", gathered.reshape(-1, heads, width), to_value)
    return torch.add(attended.flatten(1), own.value.bias)


class _Rest:
    """What a layer does after attention."""

    def __init__(self, layer: Any, config: Any) -> None:
        self._mix, self._up, self._down = (
            Linear(each.dense, prepack=True)
            for each in (layer.attention.output, layer.intermediate, layer.output)
        )
        self._activation = None if config.hidden_act == "gelu" else layer.intermediate.intermediate_act_fn
        self._norms = layer.attention.output.LayerNorm, layer.output.LayerNorm

    def __call__(self, x: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
        x = self._norms[0](self._mix.added_to(x, attended))
        inner = self._activation(self._up(x)) if self._activation else self._up.then_gelu(x)
        return torch.as_tensor(self._norms[1](self._down.added_to(x, inner)))
