"""A spending cap that holds under concurrency, because each call reserves its likely cost first."""

from __future__ import annotations

from threading import Condition

from rankgate.errors import RankgateError


class Budget:
    def __init__(self, scorer: str, dollars: float, calls: int | None) -> None:
        """`dollars` caps the spending, and `calls` the number of calls whose cost is unknown."""
        self._scorer = scorer
        self._max_dollars = dollars
        self._max_unpriced_calls = calls
        self._changed = Condition()
        self.spent = 0.0
        self._reserved = 0.0
        self._highest_cost = 0.0
        self._largest_size = 1
        self._calls_in_flight = 0
        self._unpriced_calls = 0
        self._any_answered = False

    def reserve(self, size: int, estimate: float | None) -> float:
        """Wait until there is room for a call of `size` bytes, and return the dollars set aside for it."""
        with self._changed:
            while True:
                amount = self._likely_cost(size, estimate)
                within_spending_cap = self.spent + self._reserved + amount <= self._max_dollars + 1e-12
                # Until one call has been answered, they go one at a time.
                may_start = self._any_answered or not self._calls_in_flight
                if within_spending_cap and self._within_call_cap(estimate) and may_start:
                    self._reserved += amount
                    self._calls_in_flight += 1
                    return amount
                if not self._calls_in_flight:
                    # Only a call that ends can make room, so waiting would not help.
                    raise self._call_cap_error() if within_spending_cap else self._spending_cap_error()
                self._changed.wait()

    def settle(self, reserved: float, size: int, cost: float | None, *, answered: bool) -> None:
        """Replace a call's reservation with its cost. If that is None, it counts as what was reserved."""
        with self._changed:
            self._reserved -= reserved
            self._calls_in_flight -= 1
            if answered:
                self._any_answered = True
            if cost is None:
                self._unpriced_calls += 1
                self.spent += reserved
            else:
                self.spent += cost
            if cost:
                self._highest_cost = max(self._highest_cost, cost)
                self._largest_size = max(self._largest_size, size)
            self._changed.notify_all()

    def _likely_cost(self, size: int, estimate: float | None) -> float:
        # No call costs more than the dearest so far, unless it is larger than any so far.
        growth = max(1.0, size / self._largest_size)
        return max(estimate or 0.0, self._highest_cost * growth)

    def _within_call_cap(self, estimate: float | None) -> bool:
        is_priced = estimate is not None or self._highest_cost > 0
        if is_priced or self._max_unpriced_calls is None:
            return True
        return self._unpriced_calls + self._calls_in_flight < self._max_unpriced_calls

    def _call_cap_error(self) -> RankgateError:
        cause = (
            f"scorer '{self._scorer}' reached its cap of {self._max_unpriced_calls:,} calls of unknown cost"
        )
        return RankgateError(cause, "Give its `price`, or raise `max_calls`. Scores so far are kept.")

    def _spending_cap_error(self) -> RankgateError:
        cause = (
            f"scorer '{self._scorer}' has spent ${self.spent:.4f}; the next call could pass its spending cap"
        )
        return RankgateError(cause, f"Raise `max_spend`, now ${self._max_dollars:g}. Scores so far are kept.")
