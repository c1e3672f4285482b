"""Which pairs go through the model together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

from rankgate.backends.local.tokens import Encoded
from rankgate.errors import RankgateError

T = TypeVar("T")


def token_budget(device: torch.device) -> int:
    """How many tokens a batch holds. On a CPU, small batches stay in its caches."""
    return 1024 if device.type == "cpu" else 32768


def by_length(
    forward: Callable[[Sequence[Encoded]], list[float]],
    pairs: Sequence[Encoded],
    device: torch.device,
    most: int | None,
) -> list[float]:
    """Scores from a padded pass, in input order. Pairs of similar length need little padding."""
    order = sorted(range(len(pairs)), key=lambda index: -len(pairs[index]["input_ids"]))
    every = batches([pairs[index] for index in order], token_budget(device), most)
    scores = dict(zip(order, (score for batch in every for score in halving(forward, batch)), strict=True))
    return [scores[index] for index in range(len(pairs))]


def batches(pairs: Iterable[Encoded], budget: int, most: int | None) -> Iterator[list[Encoded]]:
    """Filled by tokens, in order. `most` caps their number of pairs."""
    batch: list[Encoded] = []
    tokens = 0
    for pair in pairs:
        if batch and (tokens + len(pair["input_ids"]) > budget or len(batch) == most):
            yield batch
            batch, tokens = [], 0
        batch.append(pair)
        tokens += len(pair["input_ids"])
    yield batch


def halving(forward: Callable[[Sequence[T]], list[float]], batch: Sequence[T]) -> list[float]:
    """Out of memory, a batch is scored in halves."""
    try:
        return forward(batch)
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
    if len(batch) == 1:
        raise RankgateError("out of memory on a single pair", "Lower max_tokens, or use a larger device.")
    middle = len(batch) // 2
    return halving(forward, batch[:middle]) + halving(forward, batch[middle:])


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    # The CPU's allocator says so only in words. CUDA's "illegal memory access" is a fault, not a lack of room.
    return "memory" in str(error) and "illegal memory access" not in str(error)
