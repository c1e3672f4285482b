"""ModernBERT, and so Ettin, over a packed row."""

from __future__ import annotations

from typing import Any

import torch

from rankgate.backends.local.packed.attention import Nearby, attend, rotate
from rankgate.backends.local.packed.linear import Linear
from rankgate.backends.local.packed.row import PackedRow, upload


class ModernBert:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._products = [
            [
                Linear(each, prepack=True)
                for each in (layer.attn.Wqkv, layer.attn.Wo, layer.mlp.Wi, layer.mlp.Wo)
            ]
            for layer in model.layers
        ]

    def __call__(self, row: PackedRow) -> torch.Tensor:
        model, config = self._model, self._model.config
        x = model.embeddings(input_ids=upload(row.columns["input_ids"], row.device))
        positions = upload(row.positions, row.device)[None]
        angles = {
            kind: [each[0, :, None] for each in model.rotary_emb(x, positions, kind)]
            for kind in set(config.layer_types)
        }
        reach = config.sliding_window
        nearby = Nearby(row.owners, reach, x.dtype) if row.own.longest > reach + 1 else None
        for layer, kind, (project, mix, up, down) in zip(
            model.layers, config.layer_types, self._products, strict=True
        ):
            query, key, value = (
                project(layer.attn_norm(x)).view(len(x), 3, config.num_attention_heads, -1).unbind(1)
            )
            query, key = rotate(query, *angles[kind]), rotate(key, *angles[kind])
            if nearby and kind == "sliding_attention":
                attended = nearby(query, key, value)
            else:
                attended = attend(query, key, value, row.own, row.own)
            if layer is model.layers[-1]:
                x, attended = x[row.read[0]], attended[row.read[0]]
            x = mix.added_to(x, attended)
            inner, gate = up(layer.mlp_norm(x)).chunk(2, -1)
            x = down.added_to(x, layer.mlp.act(inner).mul_(gate))
        return row.pool(model.final_norm(x))
