"""Where a remote scorer's time and money go. Run only on request, because it waits and pays."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from rankgate.backends.calls import QueryFailedError, Request
from rankgate.backends.price import Meter, cost_of
from rankgate.errors import RankgateError
from rankgate.systems.judges.jev import ask_together
from rankgate.systems.remote import Remote
from rankgate.systems.specs import resolve

_WARM_CALLS = 5


def resolve_remote(spec: str) -> Remote:
    system = resolve(spec)
    if not isinstance(system, Remote):
        raise RankgateError(f"'{spec}' calls no server", "Time it with `pytest gates -m latency`.")
    return system


def timings(scorer: Remote, request: Request, idle: Sequence[float]) -> Iterator[dict[str, Any]]:
    """Yield the times of the first call, of warm calls, and of a call after each idle time."""
    yield {"call": "first", **_time_one_call(scorer, request)}
    warm = [_time_one_call(scorer, request) for _ in range(_WARM_CALLS)]
    yield {"call": "warm", **_medians(warm)}
    for seconds in idle:
        time.sleep(seconds)
        yield {"call": f"after {seconds:g} s idle", **_time_one_call(scorer, request)}


def _medians(calls: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the median of each figure, or None for one that any call lacks."""
    medians = {}
    for figure in calls[0]:
        values = [call[figure] for call in calls]
        medians[figure] = None if None in values else median(values)
    return medians


def shared_cost(
    scorer: Remote, requests: Sequence[Request], sizes: Sequence[int]
) -> Iterator[dict[str, Any]]:
    """Yield the cost of a query for each number of queries in one call.

    Jev bills the passages once a call, so queries that share them cost less each.
    """
    if sizes and scorer.settings.kind != "jev":
        raise RankgateError("only Jev can judge several queries in one call", "Leave --shared out.")
    for size in sizes:
        meter = Meter()
        queries = [request.query for request in requests[:size]]
        post = scorer.poster(queries[0], meter)
        try:
            ask_together(post, scorer.settings.model, queries, scorer.cut(requests[0].docs))
        except QueryFailedError as error:
            raise scorer.failure([(requests[0], error)]) from None
        cost = cost_of(meter.total, scorer.settings.price)
        tokens = meter.total.get("input_tokens")
        yield {
            "queries": len(queries),
            "tokens_per_query": tokens and tokens / len(queries),
            "cost_per_1000": cost and 1000 * cost / len(queries),
        }


def _time_one_call(scorer: Remote, request: Request) -> dict[str, Any]:
    moments: list[tuple[str, float]] = []
    scorer.client.trace = lambda event, _: moments.append((event, time.perf_counter()))
    started = time.perf_counter()
    (result,) = scorer.results([request])
    total = time.perf_counter() - started
    # The time spent connecting is the sum of each step's end minus its start.
    signed_times = []
    for event, moment in moments:
        step = event.split(".")[-2]
        if step in ("connect_tcp", "start_tls"):
            signed_times.append(-moment if event.endswith("started") else moment)
    connecting = sum(signed_times)
    server = (result.usage or {}).get("server_seconds")
    return {
        "total_ms": 1000 * total,
        "connecting_ms": 1000 * connecting,
        "server_ms": server and 1000 * server,
    }
