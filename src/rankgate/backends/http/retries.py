"""Which failures are tried again, after how long, and how often."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from rankgate.backends.calls import QueryFailedError

T = TypeVar("T")

LONGEST_WAIT = 120
TRY_AGAIN = {408, 409, 425, 429, *range(500, 600)} - {501}


class TransientError(QueryFailedError):
    """A failure that is worth trying again. `wait` is how many seconds the server asked for, if it did."""

    def __init__(
        self, what: str, detail: str = "", wait: float | None = None, *, rate_limited: bool = False
    ) -> None:
        super().__init__(what, detail)
        self.wait = wait
        self.rate_limited = rate_limited


class Retries:
    """Tries a call again after a `TransientError`. One is shared by all calls to a server."""

    def __init__(self, max_retries: int, sleep: Callable[[float], None]) -> None:
        self._max_retries = max_retries
        self._sleep = sleep
        self._successes = 0

    def run(self, attempt: Callable[[], T]) -> T:
        retries_left = self._max_retries
        successes_seen = self._successes

        def should_give_up(state: RetryCallState) -> bool:
            nonlocal retries_left, successes_seen
            # If other calls get through a rate limit, this one is only waiting for its turn.
            if _last_error(state).rate_limited and successes_seen != self._successes:
                retries_left = self._max_retries
                successes_seen = self._successes
            retries_left -= 1
            return retries_left < 0

        retrying = Retrying(
            sleep=self._sleep,
            stop=should_give_up,
            wait=_pause,
            retry=retry_if_exception_type(TransientError),
            reraise=True,
        )
        result = retrying(attempt)
        self._successes += 1
        return result


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return how many seconds the server asks a client to wait, or None if it does not say."""
    for read in (_wait_from_milliseconds, _wait_from_seconds, _wait_from_date):
        with suppress(KeyError, ValueError):
            seconds = read(headers)
            if math.isfinite(seconds):
                return max(0.0, seconds)
    return None


def _wait_from_milliseconds(headers: Mapping[str, str]) -> float:
    return float(headers["retry-after-ms"]) / 1000


def _wait_from_seconds(headers: Mapping[str, str]) -> float:
    return float(headers["retry-after"])


def _wait_from_date(headers: Mapping[str, str]) -> float:
    return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()


def _last_error(state: RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError)
    return error


def _pause(state: RetryCallState) -> float:
    """Return the seconds before the next attempt: what the server asked for, or else an exponential backoff."""
    error = _last_error(state)
    if error.wait is not None:
        return error.wait
    # Rate limits are counted by the minute, so eight pauses for one last well over a minute.
    growth = 3.0 if error.rate_limited else 2.0
    longest = 30.0 if error.rate_limited else 8.0
    earlier_pauses = min(state.attempt_number - 1, 10)
    pause = min(longest, 0.1 * growth**earlier_pauses)
    jitter = random.SystemRandom().uniform(0.75, 1.25)
    return pause * jitter
