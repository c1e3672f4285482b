"""The order of work for many queries: what is tokenised and computed when, and on which threads."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from threading import Barrier

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from rankgate.backends.calls import Request, ScoreResult
from rankgate.backends.local.batching import batches, score_or_halve
from rankgate.backends.local.model import LocalModel, PairModel
from rankgate.backends.local.packed import Packed
from rankgate.backends.local.tokens import Encoded

# A window is a run of whole queries whose pairs are batched together. Results reach the cache after each
# window, so its size bounds what an interruption loses.
_WINDOW_PAIRS = {"cpu": 120, "cuda": 600}
_MOST_WORKERS = 8
"""More would mostly wait for Python's lock."""


def score_in_order(
    model: LocalModel, requests: Sequence[Request], batch_size: int | None
) -> Iterator[ScoreResult]:
    """Yield each request's scores as the model's library would give them, one query at a time."""
    for position, request in enumerate(requests):
        yield ScoreResult(position, model.stock(request, batch_size))


def score_together(
    model: LocalModel, requests: Sequence[Request], batch_size: int | None
) -> Iterator[ScoreResult]:
    """Yield each request's scores, from batches that are filled across queries.

    `batch_size` caps the number of pairs in a batch.
    """
    window_size = _WINDOW_PAIRS.get(model.device.type, 120)
    windows = _windows(requests, window_size)
    if isinstance(model, PairModel) and model.packed:
        scores = _packed_scores(model, model.packed, list(windows), batch_size)
    else:
        scores = _padded_scores(model, windows, batch_size)
    try:
        for position, request in enumerate(requests):
            request_scores = list(islice(scores, len(request.docs)))
            yield ScoreResult(position, request_scores)
    finally:
        scores.close()


def _padded_scores(
    model: LocalModel, windows: Iterable[Sequence[Request]], batch_size: int | None
) -> Generator[float, None, None]:
    """Yield every pair's score, in order, from the model's own padded pass."""
    for window in windows:
        # cuDNN's attention makes a plan for each new shape, and batches sorted by length have many.
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            scores = model.together(window, batch_size)
        yield from scores


def _packed_scores(
    model: PairModel, packed: Packed, windows: Sequence[Sequence[Request]], batch_size: int | None
) -> Generator[float, None, None]:
    """Yield every pair's score, in order, from the packed pass.

    While workers compute one window's batches, the next is tokenised and queued behind them.
    """
    encode = model.encoder()

    def tokenise(window: Sequence[Request]) -> list[list[Encoded]]:
        return list(batches(encode(window), packed.budget, batch_size))

    first_batches = tokenise(windows[0])
    expected_batches = len(first_batches) * len(windows)
    with _workers(model.device, expected_batches, packed) as pool:
        running = _submit(pool, packed, first_batches)
        for window in windows[1:]:
            queued = _submit(pool, packed, tokenise(window))
            for future in running:
                yield from future.result()
            running = queued
        for future in running:
            yield from future.result()


def _submit(
    pool: ThreadPoolExecutor, packed: Packed, window_batches: Sequence[Sequence[Encoded]]
) -> list[Future[list[float]]]:
    return [pool.submit(score_or_halve, packed, batch) for batch in window_batches]


@contextmanager
def _workers(device: torch.device, batch_count: int, packed: Packed) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool of threads that compute batches.

    On a CPU they divide torch's threads, so no core waits for another in the middle of a batch.
    On a GPU there are two, with a stream each: the device computes for one while the other reads its scores.
    """
    threads = torch.get_num_threads()
    count = 2 if device.type == "cuda" else _cpu_worker_count(threads, batch_count)
    pool = ThreadPoolExecutor(count)
    all_started = Barrier(count)

    def set_up_worker(number: int) -> None:
        all_started.wait()  # Holds this thread, so that each call gets a thread of its own.
        if device.type == "cuda":
            torch.cuda.set_stream(packed.streams[number])
        else:
            torch.get_num_threads()  # A thread's first call takes the default, which would undo the next line.
            torch.set_num_threads(threads // count)

    try:
        list(pool.map(set_up_worker, range(count)))
        torch.set_num_threads(threads)  # Each worker keeps its own number, but has also changed the default.
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _cpu_worker_count(threads: int, batch_count: int) -> int:
    """Return the largest useful number of workers among which the threads divide evenly."""
    # With few batches to a worker, most would be idle while the last one ends.
    count = min(_MOST_WORKERS, max(1, batch_count // 3))
    while threads % count != 0:
        count -= 1
    return count


def _windows(requests: Iterable[Request], size: int) -> Iterator[list[Request]]:
    """Yield the requests in order, in groups that each have at least `size` pairs, except for the last."""
    window: list[Request] = []
    pairs = 0
    for request in requests:
        window.append(request)
        pairs += len(request.docs)
        if pairs >= size:
            yield window
            window = []
            pairs = 0
    if window:
        yield window
