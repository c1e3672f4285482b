"""Where each pair lies in the row."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from rankgate.backends.local.tokens import Encoded, Tokens

Pooling: TypeAlias = Literal["cls", "mean", "lasttoken"]


class Spans:
    """Runs of tokens that lie end to end, one for each pair."""

    def __init__(self, lengths: Tokens, device: torch.device) -> None:
        self.lengths = lengths
        self.longest = int(lengths.max())
        self.edges = np.concatenate([[0], lengths.cumsum()])
        """Where each span starts, and then where the last ends. Lengths 3 and 2 have the edges 0, 3 and 5."""
        self._device = device

    def times(self, factor: int) -> Spans:
        """Return spans that are each `factor` times as long."""
        return Spans(self.lengths * factor, self._device)

    @cached_property
    def edges_on_device(self) -> torch.Tensor:
        return upload(self.edges.astype(np.int32), self._device)


class PackedRow:
    """A batch of pairs, laid end to end as one sequence of tokens.

    A causal model's tokens never see what follows them, so a prefix that a pair shares with the pair before
    it is in the row once. The pairs `a b c` and `a b d e` then make the row `a b c d e`, in which they have 3
    and 2 tokens of their `own`, and the `positions` are 0 1 2 2 3.
    """

    def __init__(
        self, batch: Sequence[Encoded], device: torch.device, pooling: Pooling, *, causal: bool
    ) -> None:
        self.device = device
        self.pooling = pooling

        pairs = [pair["input_ids"] for pair in batch]
        lengths = np.array([len(pair) for pair in pairs])
        prefix_lengths = np.zeros(len(pairs), np.int64)
        if causal and pooling == "lasttoken":
            for index in range(1, len(pairs)):
                prefix_lengths[index] = _shared_prefix_length(pairs[index - 1], pairs[index])
        shares_prefixes = prefix_lengths.any()

        self.own = Spans(lengths - prefix_lengths, device)
        """The tokens that each pair adds to the row."""
        self.whole = Spans(lengths, device) if shares_prefixes else self.own
        """All of each pair's tokens, as `with_prefixes` lays them out."""

        self.inputs: Encoded = {}
        """The row's `input_ids`, and its `token_type_ids` if the model has them."""
        for name in batch[0]:
            parts = [pair[name][skip:] for pair, skip in zip(batch, prefix_lengths, strict=True)]
            self.inputs[name] = np.concatenate(parts)

        # Where each pair would start in the row, if its prefix lay just before its own tokens.
        origins = self.own.edges[:-1] - prefix_lengths
        self.positions = np.arange(self.own.edges[-1]) - np.repeat(origins, self.own.lengths)
        """Each token's position within its pair."""

        self._whole_indices = None
        if shares_prefixes:
            self._whole_indices = upload(_indices_of_whole_pairs(self.own, prefix_lengths), device)

    def with_prefixes(self, per_token: torch.Tensor) -> torch.Tensor:
        """Return the keys or values with each shared prefix repeated for every pair that attends to it."""
        if self._whole_indices is None:
            return per_token
        return per_token[self._whole_indices]

    @cached_property
    def pooled_tokens(self) -> tuple[torch.Tensor | slice, Spans]:
        """The indices and spans of the tokens that the head reads. The last layer computes only those."""
        if self.pooling == "mean":
            return slice(None), self.own
        first_tokens = self.own.edges[:-1]
        last_tokens = self.own.edges[1:] - 1
        indices = first_tokens if self.pooling == "cls" else last_tokens
        return upload(indices, self.device), Spans(np.ones_like(indices), self.device)

    @cached_property
    def pair_of_token(self) -> torch.Tensor:
        """For each token, the index of its pair."""
        pair_indices = np.arange(len(self.own.lengths))
        return upload(np.repeat(pair_indices, self.own.lengths), self.device)

    def pool(self, hidden: torch.Tensor) -> torch.Tensor:
        """Return one hidden state for each pair, given those of the `pooled_tokens`."""
        if self.pooling != "mean":
            return hidden
        lengths = upload(self.own.lengths, self.device)
        means = torch.segment_reduce(hidden.float(), "mean", lengths=lengths, unsafe=True)
        return means.to(hidden.dtype)


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Return the array as a tensor on the device, without waiting for the work that the device has queued."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def _shared_prefix_length(previous: Tokens, pair: Tokens) -> int:
    """Return how many leading tokens the pair shares with the previous one."""
    # A pair keeps at least its last token, which is where its score is read.
    limit = min(len(previous), len(pair) - 1)
    differs = previous[:limit] != pair[:limit]
    # `argmax` finds the first True, which is the appended one if nothing differs.
    return int(np.append(differs, True).argmax())


def _indices_of_whole_pairs(own: Spans, prefix_lengths: Tokens) -> Tokens:
    """Return the index in the row of every token of every pair, those of shared prefixes included."""
    whole_pairs = []
    indices = np.arange(0)
    for prefix_length, start, end in zip(prefix_lengths, own.edges[:-1], own.edges[1:], strict=True):
        prefix = indices[:prefix_length]  # From the pair before.
        indices = np.concatenate([prefix, np.arange(start, end)])
        whole_pairs.append(indices)
    return np.concatenate(whole_pairs)
