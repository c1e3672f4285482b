"""The order of work for many queries: what is tokenised and computed when, and on which threads."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from threading import Barrier

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from rankgate.backends.calls import Request, ScoreResult
from rankgate.backends.local.batching import batches, halving
from rankgate.backends.local.model import LocalModel, PairModel
from rankgate.backends.local.packed import Packed

# Results reach the cache after each window, so this bounds what an interruption loses.
_WINDOW_PAIRS = {"cpu": 120, "cuda": 600}
_MOST_WORKERS = 8
"""More would mostly wait for Python's lock."""


def score_in_order(
    model: LocalModel, requests: Sequence[Request], batch_size: int | None
) -> Iterator[ScoreResult]:
    for position, request in enumerate(requests):
        yield ScoreResult(position, model.stock(request, batch_size))


def score_together(
    model: LocalModel, requests: Sequence[Request], batch_size: int | None
) -> Iterator[ScoreResult]:
    """Batches are filled across queries. `batch_size` caps their number of pairs."""
    windows = _windows(requests, _WINDOW_PAIRS.get(model.device.type, 120))
    if isinstance(model, PairModel) and model.packed:
        scores = _overlapped(model, model.packed, list(windows), batch_size)
    else:
        scores = (score for window in windows for score in _padded(model, window, batch_size))
    try:
        for position, request in enumerate(requests):
            yield ScoreResult(position, list(islice(scores, len(request.docs))))
    finally:
        scores.close()


def _padded(model: LocalModel, window: Sequence[Request], batch_size: int | None) -> list[float]:
    # cuDNN's attention makes a plan for each new shape, and batches sorted by length have many.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        return model.together(window, batch_size)


def _overlapped(
    model: PairModel, packed: Packed, windows: Sequence[Sequence[Request]], most: int | None
) -> Generator[float, None, None]:
    """While workers compute one window's batches, the next is tokenised and queued behind them."""
    encode = model.encoder()
    every = (list(batches(encode(window), packed.budget, most)) for window in windows)
    first = next(every)
    with _workers(model.device, len(first) * len(windows), packed) as pool:
        queued = (
            [pool.submit(halving, packed, batch) for batch in window] for window in chain([first], every)
        )
        none: list[Future[list[float]]] = []
        for futures, _next in pairwise(chain(queued, [none])):
            for future in futures:
                yield from future.result()


@contextmanager
def _workers(device: torch.device, jobs: int, packed: Packed) -> Iterator[ThreadPoolExecutor]:
    """On a CPU they divide torch's threads, so no core waits for another in the middle of a batch.

    On a GPU there are two, with a stream each: the device computes for one while the other reads its scores.
    """
    threads = torch.get_num_threads()
    # With few batches to a worker, most would be idle while the last one ends.
    most = min(_MOST_WORKERS, max(1, jobs // 3))
    count = 2 if device.type == "cuda" else max(n for n in range(1, most + 1) if threads % n == 0)
    pool, all_started = ThreadPoolExecutor(count), Barrier(count)

    def start(number: int) -> None:
        all_started.wait()
        if device.type == "cuda":
            torch.cuda.set_stream(packed.streams[number])
        else:
            torch.get_num_threads()  # A thread's first call takes the default, which would undo the next line.
            torch.set_num_threads(threads // count)

    try:
        list(pool.map(start, range(count)))
        torch.set_num_threads(threads)  # Each worker keeps its own number, but has also changed the default.
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _windows(requests: Iterable[Request], size: int) -> Iterator[list[Request]]:
    window: list[Request] = []
    pairs = 0
    for request in requests:
        window.append(request)
        if (pairs := pairs + len(request.docs)) >= size:
            yield window
            window, pairs = [], 0
    if window:
        yield window
