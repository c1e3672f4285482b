"""A call's usage, split among its pairs so that any list of cached pairs costs what serving it would.

Tokens and time grow with the text. A charge for each call does not: ten passages cost what thirty do.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rankgate.backends.calls import Request
from rankgate.systems.live import LiveSystem

_FLAT = {"search_units", "calls"}
_DOCUMENTS_A_UNIT = 100
"""A search unit, as the services that bill by it define it."""


class Share(NamedTuple):
    own: dict[str, float]
    """This pair's part of what grows with the text."""
    flat: dict[str, float]
    """What was charged for each call, or for each search unit."""
    by_unit: bool


def split(usage: Mapping[str, float], scorer: LiveSystem, request: Request) -> list[Share]:
    """Return each pair's share of what this request used."""
    if not usage:
        return [Share({}, {}, False)] * len(request.docs)
    flat_names = set(_FLAT)
    if "search_units" in usage or "input_tokens" not in usage:
        flat_names.add("cost")
    by_unit = usage.get("search_units", 0) >= len(request.docs) / _DOCUMENTS_A_UNIT
    charges = _number_of_charges(scorer, request, by_unit)
    per_charge = {name: value / charges for name, value in usage.items() if name in flat_names}
    if charges >= len(request.docs):
        # With a call for each pair, most of a call is the same prompt.
        sizes = [1] * len(request.docs)
    else:
        sizes = [1 + len(request.query) + len(doc) for doc in request.docs]
    rates = {name: value / sum(sizes) for name, value in usage.items() if name not in flat_names}
    shares = []
    for size in sizes:
        own = {name: rate * size for name, rate in rates.items()}
        shares.append(Share(own, per_charge, by_unit))
    return shares


def join(shares: Sequence[Share], scorer: LiveSystem, request: Request) -> dict[str, float]:
    """Return the usage of serving this list. A figure that any of its pairs lacks is unknown."""
    usage = _totals([share.own for share in shares])
    flat = _totals([share.flat for share in shares])
    if flat:
        charges = _number_of_charges(scorer, request, all(share.by_unit for share in shares))
        for name, total in flat.items():
            usage[name] = total / len(shares) * charges
    return {name: float(f"{value:.12g}") for name, value in usage.items()}


def _number_of_charges(scorer: LiveSystem, request: Request, by_unit: bool) -> int:
    units = math.ceil(len(request.docs) / _DOCUMENTS_A_UNIT) if by_unit else 1
    calls, _ = scorer.calls_for(request)
    return max(calls, units)


def _totals(parts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the sum of each figure that every part has."""
    totals = {}
    for name in parts[0]:
        if all(name in part for part in parts):
            totals[name] = math.fsum(part[name] for part in parts)
    return totals
