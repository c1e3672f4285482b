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
    """The first call, warm calls, and a call after each idle time."""
    yield {"call": "first", **_timed(scorer, request)}
    warm = [_timed(scorer, request) for _ in range(_WARM_CALLS)]
    known = [key for key in warm[0] if all(each[key] is not None for each in warm)]
    yield {
        "call": "warm",
        **dict.fromkeys(warm[0]),
        **{key: median(each[key] for each in warm) for key in known},
    }
    for seconds in idle:
        time.sleep(seconds)
        yield {"call": f"after {seconds:g} s idle", **_timed(scorer, request)}


def shared_cost(
    scorer: Remote, requests: Sequence[Request], sizes: Sequence[int]
) -> Iterator[dict[str, Any]]:
    """Jev bills the passages once a call, so queries that share them cost less each."""
    if sizes and scorer.settings.kind != "jev":
        raise RankgateError("only Jev can judge several queries in one call", "Leave --shared out.")
    for size in sizes:
        meter, queries = Meter(), [request.query for request in requests[:size]]
        try:
            ask_together(
                scorer.poster(queries[0], meter), scorer.settings.model, queries, scorer.cut(requests[0].docs)
            )
        except QueryFailedError as error:
            raise scorer.failure([(requests[0], error)]) from None
        cost, tokens = cost_of(meter.total, scorer.settings.price), meter.total.get("input_tokens")
        yield {
            "queries": len(queries),
            "tokens_per_query": tokens and tokens / len(queries),
            "cost_per_1000": cost and 1000 * cost / len(queries),
        }


def _timed(scorer: Remote, request: Request) -> dict[str, Any]:
    moments: list[tuple[str, float]] = []
    scorer.client.trace = lambda event, _: moments.append((event, time.perf_counter()))
    started = time.perf_counter()
    (result,) = scorer.results([request])
    total = time.perf_counter() - started
    steps = [(event, at) for event, at in moments if event.split(".")[-2] in ("connect_tcp", "start_tls")]
    connecting = sum(-at if event.endswith("started") else at for event, at in steps)
    server = (result.usage or {}).get("server_seconds")
    return {
        "total_ms": 1000 * total,
        "connecting_ms": 1000 * connecting,
        "server_ms": server and 1000 * server,
    }
