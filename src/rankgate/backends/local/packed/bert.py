"""BERT, ELECTRA and RoBERTa's family over a packed row."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from rankgate.backends.local.packed.attention import attend
from rankgate.backends.local.packed.linear import Linear
from rankgate.backends.local.packed.row import PackedRow, Spans, upload
from rankgate.backends.local.tokens import Tokens


class Bert:
    def __init__(self, model: Any) -> None:
        self._model = model
        *early_layers, last_layer = model.encoder.layer
        self._early_layers = [
            (_Attention(layer), _AfterAttention(layer, model.config)) for layer in early_layers
        ]
        self._last_attention = last_layer.attention.self
        self._after_last_attention = _AfterAttention(last_layer, model.config)

    def __call__(self, row: PackedRow) -> torch.Tensor:
        """Return each pair's pooled hidden state: (pairs, width)."""
        x = self._embed(row)  # (tokens, width)
        for attention, after_attention in self._early_layers:
            x = after_attention(x, attention(x, row))

        # The last layer computes only the tokens that the head reads.
        pooled, pooled_spans = row.pooled_tokens
        attended = _attend_from_few(self._last_attention, x[pooled], pooled_spans, x, row.own)
        x = self._after_last_attention(x[pooled], attended)
        return row.pool(x)

    def _embed(self, row: PackedRow) -> torch.Tensor:
        embeddings = self._model.embeddings
        padding_id = embeddings.position_embeddings.padding_idx
        positions = row.positions if padding_id is None else _roberta_positions(row, padding_id)
        default_types = np.zeros_like(row.inputs["input_ids"])
        arrays = {"token_type_ids": default_types, **row.inputs, "position_ids": positions}

        batch_of_one = {name: upload(array, row.device)[None] for name, array in arrays.items()}
        x: torch.Tensor = embeddings(**batch_of_one)[0]
        # ELECTRA's embeddings may be narrower than its layers.
        project = getattr(self._model, "embeddings_project", None)
        if project:
            x = project(x)
        return x


def _roberta_positions(row: PackedRow, padding_id: int) -> Tokens:
    """Return each token's position as RoBERTa's family counts it.

    It counts from after the padding index, and skips a padding token typed in the text.
    """
    is_counted = row.inputs["input_ids"] != padding_id
    running_count = np.concatenate([[0], np.cumsum(is_counted)])
    count_before_pair = running_count[row.own.edges[:-1]]
    count_in_pair = running_count[1:] - np.repeat(count_before_pair, row.own.lengths)
    positions: Tokens = count_in_pair * is_counted + padding_id
    return positions


class _Attention:
    def __init__(self, layer: Any) -> None:
        attention = layer.attention.self
        self._qkv = Linear(attention.query, attention.key, attention.value, prepack=True)
        self._heads = attention.num_attention_heads

    def __call__(self, x: torch.Tensor, row: PackedRow) -> torch.Tensor:
        qkv = self._qkv(x).view(len(x), 3, self._heads, -1)
        query, key, value = qkv.unbind(1)  # Each is (tokens, heads, head width).
        return attend(query, key, value, row.own, row.own)


def _attend_from_few(
    attention: Any, few: torch.Tensor, few_spans: Spans, x: torch.Tensor, spans: Spans
) -> torch.Tensor:
    """Return the attention of a `few` tokens to all of `x`, with no key or value computed for any token.

    The key's weights are applied to each head's query instead, and the value's to what each head gathers.
    In the shapes, n is the few tokens, h the heads, d a head's width, and w the model's width.
    """
    heads = attention.num_attention_heads
    width = x.shape[1]
    key_weights = attention.key.weight.view(heads, -1, width)  # (h, d, w)
    value_weights = attention.value.weight.view(heads, -1, width)  # (h, d, w)

    query = attention.query(few).view(len(few), heads, -1)  # (n, h, d)
    # `attend` divides by the root of the whole width, where a head's own is meant.
    query = query * heads**0.5
    query = torch.einsum("nhd,hdw->nhw", query, key_weights)

    # Each head's query is passed as a token with one head, for which `x` is both the keys and the values.
    query = query.reshape(-1, 1, width)  # (n x h, 1, w)
    gathered = attend(query, x[:, None], x[:, None], few_spans.times(heads), spans)
    gathered = gathered.reshape(-1, heads, width)  # (n, h, w)

    attended = torch.einsum("nhw,hdw->nhd", gathered, value_weights)
    return torch.add(attended.flatten(1), attention.value.bias)


class _AfterAttention:
    """The rest of a layer: attention's output projection, and then the feed-forward network."""

    def __init__(self, layer: Any, config: Any) -> None:
        self._attention_output = Linear(layer.attention.output.dense, prepack=True)
        self._attention_norm = layer.attention.output.LayerNorm
        self._up = Linear(layer.intermediate.dense, prepack=True)
        self._activation = None if config.hidden_act == "gelu" else layer.intermediate.intermediate_act_fn
        """None for GELU, which `Linear` can compute together with the product."""
        self._down = Linear(layer.output.dense, prepack=True)
        self._output_norm = layer.output.LayerNorm

    def __call__(self, x: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
        x = self._attention_output.added_to(x, attended)
        x = self._attention_norm(x)
        inner = self._activation(self._up(x)) if self._activation else self._up.then_gelu(x)
        return torch.as_tensor(self._output_norm(self._down.added_to(x, inner)))
