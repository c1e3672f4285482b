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
        self.lengths, self.longest, self._device = lengths, int(lengths.max()), device
        self.edges = np.concatenate([[0], lengths.cumsum()])

    def times(self, factor: int) -> Spans:
        return Spans(self.lengths * factor, self._device)

    @cached_property
    def edges_on_device(self) -> torch.Tensor:
        return upload(self.edges.astype(np.int32), self._device)


class PackedRow:
    """A causal model's tokens never see what follows them, so a start that pairs share is in the row once."""

    def __init__(
        self, batch: Sequence[Encoded], device: torch.device, pooling: Pooling, *, causal: bool
    ) -> None:
        self.device, self.pooling = device, pooling
        pairs = [pair["input_ids"] for pair in batch]
        lengths, shared = np.array(list(map(len, pairs))), np.zeros(len(pairs), np.int64)
        if causal and pooling == "lasttoken":
            shared[1:] = list(map(_shared_start, pairs, pairs[1:]))
        self.own = Spans(lengths - shared, device)
        """The tokens that each pair adds to the row."""
        self.whole = Spans(lengths, device) if shared.any() else self.own
        """All of each pair's tokens, as `keys` lays them out."""
        self.columns = {
            name: np.concatenate([pair[name][skip:] for pair, skip in zip(batch, shared, strict=True)])
            for name in batch[0]
        }
        self.positions = np.arange(self.own.edges[-1]) - np.repeat(
            self.own.edges[:-1] - shared, self.own.lengths
        )
        self._places = None
        if shared.any():
            places = [np.arange(0)]
            for skip, start, end in zip(shared, self.own.edges, self.own.edges[1:], strict=False):
                places.append(np.concatenate([places[-1][:skip], np.arange(start, end)]))
            self._places = upload(np.concatenate(places), device)

    def keys(self, values: torch.Tensor) -> torch.Tensor:
        """With each shared start repeated for every pair that attends to it."""
        return values if self._places is None else values[self._places]

    @cached_property
    def read(self) -> tuple[torch.Tensor | slice, Spans]:
        """The tokens whose last hidden state the head reads. The last layer computes only those."""
        if self.pooling == "mean":
            return slice(None), self.own
        places = self.own.edges[:-1] if self.pooling == "cls" else self.own.edges[1:] - 1
        return upload(places, self.device), Spans(np.ones_like(places), self.device)

    @cached_property
    def owners(self) -> torch.Tensor:
        """Each token's pair."""
        return upload(np.repeat(np.arange(len(self.own.lengths)), self.own.lengths), self.device)

    def pool(self, hidden: torch.Tensor) -> torch.Tensor:
        """One hidden state for each pair, from those that are `read`."""
        if self.pooling != "mean":
            return hidden
        lengths = upload(self.own.lengths, self.device)
        return torch.segment_reduce(hidden.float(), "mean", lengths=lengths, unsafe=True).to(hidden.dtype)


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Without waiting for the work that the device has queued."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def _shared_start(previous: Tokens, pair: Tokens) -> int:
    """A pair keeps at least its last token, which is where its score is read."""
    most = min(len(previous), len(pair) - 1)
    return int(np.append(previous[:most] != pair[:most], True).argmax())
