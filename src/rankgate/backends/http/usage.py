"""What a call used, under one set of names whichever server reports it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_IN_BODY = {
    "cost": ["usage.cost"],
    "input_tokens": ["usage.input_tokens", "usage.prompt_tokens", "usage.total_tokens", "total_tokens"],
    "output_tokens": ["usage.output_tokens", "usage.completion_tokens"],
    "search_units": ["usage.search_units", "meta.billed_units.search_units", "usage.rerank_units"],
    "server_seconds": ["e2e_latency"],
}
"""Where a reply may state each figure. The first that it has counts."""
_IN_HEADERS = {
    "x-compute-tokens": ("input_tokens", 1),
    "x-total-time": ("server_seconds", 0.001),
    "openai-processing-ms": ("server_seconds", 0.001),
    "x-envoy-upstream-service-time": ("server_seconds", 0.001),
}
"""The figure that each header states, and the factor that converts it to our unit."""


def reported_usage(reply: Any, headers: Mapping[str, str]) -> tuple[dict[str, float], str | None]:
    """Return the usage, and the version of the model that answered."""
    usage: dict[str, float] = {}
    for name, paths in _IN_BODY.items():
        for path in paths:
            with suppress(LookupError, TypeError, ValueError):
                usage.setdefault(name, _number_at(path, reply))
    for header, (name, factor) in _IN_HEADERS.items():
        with suppress(KeyError, ValueError):
            usage.setdefault(name, float(headers[header]) * factor)
    valid = {name: value for name, value in usage.items() if math.isfinite(value) and value >= 0}

    model = reply.get("model") if isinstance(reply, dict) else None
    if not isinstance(model, str):
        model = None
    return valid, model


def _number_at(path: str, reply: Any) -> float:
    value = reply
    for key in path.split("."):
        value = value[key]
    return float(value)


def estimated_usage(size: int, calls: int = 1) -> dict[str, float]:
    """Return the likely usage of `calls` calls that send `size` bytes in all.

    It is on the high side for English, which has about four bytes to a token.
    """
    return {
        "input_tokens": size / 3,
        "output_tokens": 16 * calls + size / 200,
        "search_units": calls,
        "seconds": 0,
    }
