"""A model that turns (query, passage) pairs into scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch

from rankgate.backends.calls import Request
from rankgate.backends.local.batching import score_by_length, score_or_halve
from rankgate.backends.local.tokens import Encode, Encoded, Splicer
from rankgate.errors import RankgateError

if TYPE_CHECKING:
    from rankgate.backends.local.packed import Packed

Forward: TypeAlias = Callable[[Sequence[Encoded]], list[float]]

# The request on which a faster path is checked against the library's own. The last passage is longer than
# ModernBERT's window of local attention.
TRIAL = Request(
    "Which river is longest?", ["The Nile is long.", "", "The Nile flows north through the desert. " * 12]
)


class LocalModel(ABC):
    tokenizer: Any
    device: torch.device
    packed: Packed | None = None

    @abstractmethod
    def stock(self, request: Request, batch_size: int | None) -> list[float]:
        """Score one query as an application calls the makers' library: in padded batches of a fixed size."""

    @abstractmethod
    def together(self, requests: Sequence[Request], batch_size: int | None) -> list[float]:
        """Score the pairs of several queries with the same forward pass, batched as suits it best."""


class PairModel(LocalModel):
    """A model that reads a pair as one sequence of tokens, and so may have a packed pass."""

    tolerance: float
    """How far the packed pass may be from the stock one."""
    max_tokens: int

    @abstractmethod
    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]: ...

    def build_packed(self) -> Packed | None:
        """Return a pass without padding, or None if there is none for this architecture."""
        return None

    @cached_property
    def packed(self) -> Packed | None:  # type: ignore[override]
        """The packed pass, if it gives the stock pass's scores with the libraries and the device here."""
        # It leans on details of transformers and torch. Should they change, the stock pass still works.
        with suppress(Exception):
            if self.device.type in ("cpu", "cuda"):
                packed = self.build_packed()
                if packed and self._agrees_with_stock(packed):
                    return packed
        return None

    def _agrees_with_stock(self, packed: Packed) -> bool:
        packed_scores = packed(self.encode(TRIAL.query, TRIAL.docs))
        stock_scores = self.stock(TRIAL, None)
        both = zip(packed_scores, stock_scores, strict=True)
        return all(abs(fast - stock) <= self.tolerance for fast, stock in both)

    def encoder(self) -> Encode:
        """Return what tokenises one run's pairs: each text once, if that gives the tokens that `encode` gives."""
        if self._can_splice:
            return Splicer(self.tokenizer, self.max_tokens, self.encode)
        return self._encode_requests

    def _encode_requests(self, requests: Sequence[Request]) -> list[Encoded]:
        pairs = []
        for request in requests:
            pairs += self.encode(request.query, request.docs)
        return pairs

    @cached_property
    def _can_splice(self) -> bool:
        """Whether a `Splicer` gives the same tokens as `encode`, for awkward passages too."""
        with_outer_space = " Nile\n"
        too_long = "The Nile. " * (min(self.max_tokens, 8192) // 2)
        trial = TRIAL._replace(docs=[*TRIAL.docs, with_outer_space, too_long])
        with suppress(Exception):
            splicer = Splicer(self.tokenizer, self.max_tokens, self.encode)
            spliced = splicer([trial])
            expected = self.encode(trial.query, trial.docs)
            return all(_same_tokens(ours, theirs) for ours, theirs in zip(spliced, expected, strict=True))
        return False


class PaddedModel(PairModel):
    """A model whose tokens rankgate pads and hands to the network itself."""

    stock_batch_size: int
    padding_side = "right"

    @abstractmethod
    def forward(self, batch: Sequence[Encoded]) -> list[float]:
        """Return the batch's scores, from the library's own padded forward pass."""

    def stock(self, request: Request, batch_size: int | None) -> list[float]:
        pairs = self.encode(request.query, request.docs)
        size = batch_size or self.stock_batch_size
        scores = []
        for start in range(0, len(pairs), size):
            scores += score_or_halve(self.forward, pairs[start : start + size])
        return scores

    def together(self, requests: Sequence[Request], batch_size: int | None) -> list[float]:
        encode = self.encoder()
        return score_by_length(self.forward, encode(requests), self.device, batch_size)

    def pad(self, batch: Sequence[Encoded]) -> dict[str, torch.Tensor]:
        """Return the network's inputs, on its device. Each is (pairs, tokens of the longest pair)."""
        lengths = np.array([len(pair["input_ids"]) for pair in batch])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        if self.padding_side == "left":
            is_token = is_token[:, ::-1]
        inputs = {"attention_mask": is_token.astype(np.int64)}
        for name in batch[0]:
            filler = self.tokenizer.pad_token_id if name == "input_ids" else 0
            padded = np.full(is_token.shape, filler or 0, np.int64)  # A tokenizer may have no padding token.
            padded[is_token] = np.concatenate([pair[name] for pair in batch])
            inputs[name] = padded
        return {name: torch.from_numpy(values).to(self.device) for name, values in inputs.items()}


def _same_tokens(one: Encoded, other: Encoded) -> bool:
    if one.keys() != other.keys():
        return False
    return all(np.array_equal(one[name], other[name]) for name in one)


def token_cap(wanted: int | None, default: int, most: int) -> int:
    """Return the `max_tokens` to use: the `wanted` one, or else the `default`. The model reads at `most` so many."""
    if wanted and wanted > most:
        raise RankgateError(f"max_tokens is {wanted}, but the model reads at most {most}", "Lower it.")
    return wanted or min(default, most)


def no_room(used: int, room: int) -> RankgateError:
    """Return the error for a query that leaves no tokens for the passage."""
    cause = f"the prompt and the query fill all of max_tokens ({used} tokens, room for {room})"
    return RankgateError(cause, "No passage would be read. Raise max_tokens, or shorten the query.")
