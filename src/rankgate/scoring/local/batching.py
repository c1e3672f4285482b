"""Which pairs go through the model together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import torch

from rankgate.errors import RankgateError
from rankgate.scoring.local.model import Encoded, PairModel
from rankgate.scoring.scorer import Request, Result

# Results reach the cache after each window, so this bounds what an interruption loses.
_WINDOW_PAIRS = 240
_BATCH_TOKENS = {"cpu": 2048, "other": 32768}


def score_in_order(model: PairModel, requests: Sequence[Request], batch_size: int | None) -> Iterator[Result]:
    """As an application calls the library: one query at a time, in padded batches of a fixed size."""
    size = batch_size or model.stock_batch_size
    for position, request in enumerate(requests):
        pairs = model.encode(request.query, request.docs)
        batches = (pairs[start : start + size] for start in range(0, len(pairs), size))
        yield Result(position, [score for batch in batches for score in _halving(model.forward, batch)])


def score_together(model: PairModel, requests: Sequence[Request], batch_size: int | None) -> Iterator[Result]:
    """Pairs of similar length from several queries share a batch, so little of it is padding."""
    budget = _BATCH_TOKENS.get(model.network.device.type, _BATCH_TOKENS["other"])
    for window in _windows(requests):
        pairs = [pair for i in window for pair in model.encode(requests[i].query, requests[i].docs)]
        order = sorted(range(len(pairs)), key=lambda i: -len(pairs[i]["input_ids"]))
        scores: dict[int, float] = {}
        while order:
            size = batch_size or max(1, budget // len(pairs[order[0]]["input_ids"]))
            batch, order = order[:size], order[size:]
            scores.update(zip(batch, _halving(model.forward, [pairs[i] for i in batch]), strict=True))
        in_order = (scores[i] for i in range(len(pairs)))
        for position in window:
            yield Result(position, [next(in_order) for _ in requests[position].docs])


def _windows(requests: Sequence[Request]) -> Iterator[range]:
    start = pairs = 0
    for end, request in enumerate(requests, 1):
        pairs += len(request.docs)
        if pairs >= _WINDOW_PAIRS or end == len(requests):
            yield range(start, end)
            start, pairs = end, 0


def _halving(forward: Callable[[Sequence[Encoded]], list[float]], batch: Sequence[Encoded]) -> list[float]:
    """Out of memory, a batch is scored in halves."""
    try:
        return forward(batch)
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "memory" not in str(error):
            raise
    if len(batch) == 1:
        raise RankgateError("out of memory on a single pair", "Lower max_tokens, or use a larger device.")
    middle = len(batch) // 2
    return _halving(forward, batch[:middle]) + _halving(forward, batch[middle:])
