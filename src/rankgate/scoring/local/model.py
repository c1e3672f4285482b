"""A model that turns (query, passage) pairs into logits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

from rankgate.errors import RankgateError

Encoded: TypeAlias = dict[str, list[int]]
"""One pair's tokens: `input_ids`, and whatever else the tokenizer gives."""


class PairModel(ABC):
    network: Any
    stock_batch_size: int

    @abstractmethod
    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]: ...

    @abstractmethod
    def forward(self, batch: Sequence[Encoded]) -> list[float]:
        """The library's own padded forward pass."""


def well_formed(text: str) -> str:
    """JSON can hold half of a surrogate pair, which tokenizers reject."""
    return text.encode("utf-8", "replace").decode()


def token_cap(wanted: int | None, default: int, most: int) -> int:
    if wanted and wanted > most:
        raise RankgateError(f"max_tokens is {wanted}, but the model reads at most {most}", "Lower it.")
    return wanted or min(default, most)
