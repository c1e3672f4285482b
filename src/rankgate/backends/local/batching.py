"""Which pairs go through the model together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

from rankgate.backends.local.tokens import Encoded
from rankgate.errors import RankgateError

T = TypeVar("T")


def token_budget(device: torch.device) -> int:
    """Return how many tokens a batch holds. On a CPU, small batches stay in its caches."""
    return 1024 if device.type == "cpu" else 32768


def score_by_length(
    forward: Callable[[Sequence[Encoded]], list[float]],
    pairs: Sequence[Encoded],
    device: torch.device,
    max_pairs: int | None,
) -> list[float]:
    """Return the pairs' scores in input order. They are batched by length, so that they need little padding."""
    longest_first = sorted(range(len(pairs)), key=lambda index: -len(pairs[index]["input_ids"]))
    sorted_pairs = [pairs[index] for index in longest_first]
    sorted_scores: list[float] = []
    for batch in batches(sorted_pairs, token_budget(device), max_pairs):
        sorted_scores += score_or_halve(forward, batch)
    score_of_index = dict(zip(longest_first, sorted_scores, strict=True))
    return [score_of_index[index] for index in range(len(pairs))]


def batches(pairs: Iterable[Encoded], budget: int, most: int | None) -> Iterator[list[Encoded]]:
    """Yield the pairs in order, in batches of up to `budget` tokens and up to `most` pairs.

    A pair that is longer than the budget is a batch of its own.
    """
    batch: list[Encoded] = []
    tokens = 0
    for pair in pairs:
        length = len(pair["input_ids"])
        is_full = tokens + length > budget or len(batch) == most
        if batch and is_full:
            yield batch
            batch = []
            tokens = 0
        batch.append(pair)
        tokens += length
    yield batch


def score_or_halve(forward: Callable[[Sequence[T]], list[float]], batch: Sequence[T]) -> list[float]:
    """Return the batch's scores. If memory runs out, score it in halves."""
    try:
        return forward(batch)
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
    if len(batch) == 1:
        raise RankgateError("out of memory on a single pair", "Lower max_tokens, or use a larger device.")
    middle = len(batch) // 2
    return score_or_halve(forward, batch[:middle]) + score_or_halve(forward, batch[middle:])


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    # The CPU's allocator says so only in words. CUDA's "illegal memory access" is a fault, not a lack of room.
    return "memory" in str(error) and "illegal memory access" not in str(error)
