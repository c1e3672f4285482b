"""What scoring costs. Unknown stays unknown: it is never taken to be zero."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from threading import Lock

from pydantic import NonNegativeFloat

from rankgate.config import Settings


class Price(Settings):
    """In dollars. Rates change, so they carry the date on which they were read."""

    as_of: date
    per_million_input_tokens: NonNegativeFloat | None = None
    per_million_output_tokens: NonNegativeFloat | None = None
    per_search_unit: NonNegativeFloat | None = None
    per_hour: NonNegativeFloat | None = None


def cost_of(usage: Mapping[str, float] | None, price: Price | None) -> float | None:
    """Return what the server says that it charged, or else the usage at the file's rates. None is unknown."""
    if usage and "cost" in usage:
        return usage["cost"]
    if not usage or not price:
        return None
    rates = _unit_rates(price)
    if not rates:
        return None
    for name, rate in rates.items():
        if rate and name not in usage:
            return None
    return sum(usage.get(name, 0.0) * rate for name, rate in rates.items())


def _unit_rates(price: Price) -> dict[str, float]:
    """Return the dollars for one token, search unit or second, for each rate that the price states."""
    rates = {}
    if price.per_million_input_tokens is not None:
        rates["input_tokens"] = price.per_million_input_tokens / 1e6
    if price.per_million_output_tokens is not None:
        rates["output_tokens"] = price.per_million_output_tokens / 1e6
    if price.per_search_unit is not None:
        rates["search_units"] = float(price.per_search_unit)
    if price.per_hour is not None:
        rates["seconds"] = price.per_hour / 3600
    return rates


class Meter:
    """Adds up one query's calls. A figure that any of them lacks is unknown for the query."""

    def __init__(self) -> None:
        self._calls: list[Mapping[str, float]] = []
        self._lock = Lock()
        self.model: str | None = None

    def add(self, usage: Mapping[str, float], model: str | None = None) -> None:
        with self._lock:
            self._calls.append(usage)
            self.model = model or self.model

    @property
    def total(self) -> dict[str, float]:
        if not self._calls:
            return {"cost": 0.0}
        total = {}
        for name in self._calls[0]:
            if all(name in usage for usage in self._calls):
                total[name] = sum(usage[name] for usage in self._calls)
        return total
