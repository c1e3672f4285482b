"""One HTTP client for every server: bounded concurrency, a rate limit, retries and a spending cap."""

from __future__ import annotations

import json
import logging
import re
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from threading import Event, Lock
from typing import Any, NoReturn, TypeVar

import httpx

from rankgate.backends.calls import QueryFailedError, Response, ResponseLog
from rankgate.backends.http.budget import Budget
from rankgate.backends.http.keys import Keys, headers_for
from rankgate.backends.http.retries import LONGEST_WAIT, TRY_AGAIN, Retries, TransientError, retry_after
from rankgate.backends.http.settings import ClientSettings
from rankgate.backends.http.usage import estimated_usage, reported_usage
from rankgate.backends.price import Meter, cost_of
from rankgate.errors import RankgateError
from rankgate.files import digest_texts
from rankgate.words import excerpt

T = TypeVar("T")

MAX_REPLY_BYTES = 50_000_000
_BAD_KEY_STATUSES = {401, 403, 498}
_TOO_LONG = re.compile(r"too large to process|max(imum)? context (length|size)|the available context size")
"""As llama.cpp, vLLM and OpenAI put it. llama.cpp does so with status 500, which is otherwise tried again."""

# httpx logs each URL, which for a GET holds the query, and httpcore logs each reply's headers.
_sending = ContextVar("sending", default=False)
for _logger in ("httpx", "httpcore.http11"):
    logging.getLogger(_logger).addFilter(lambda _: not _sending.get())


class Client:
    """One scorer's connection to its server. It is safe to share between threads."""

    def __init__(self, name: str, url: str, settings: ClientSettings) -> None:
        self.name = name
        self.url = url
        self._settings = settings
        headers = headers_for(url, settings.api_key_env, settings.headers or {})
        self._keys = Keys(headers, name)
        self.http = httpx.Client(
            headers={"content-type": "application/json", **self._keys.reveal(headers)},
            timeout=settings.timeout,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=settings.concurrency),
        )
        weakref.finalize(self, self.http.close)
        max_calls = settings.max_calls if self._keys.variables else None
        self.budget = Budget(name, settings.max_spend, max_calls)
        self.stopping = Event()
        """Once it is set, calls that wait or have yet to be sent fail."""
        self.trace: Callable[[str, Any], None] | None = None
        self._next_start = 0.0
        """When the rate limit lets the next call start."""
        self._next_start_lock = Lock()
        self._retries = Retries(settings.retries, partial(_sleep, self.stopping))

    def call(
        self,
        fields: Mapping[str, Any],
        read: Callable[[Any], T],
        query: str = "",
        meter: Meter | None = None,
        log: ResponseLog | None = None,
    ) -> T:
        """Send the fields, as a JSON body or, for a GET, in the URL, and return what `read` makes of the reply.

        Raises QueryFailedError if this call failed, and RankgateError if every call would.
        """
        content = json.dumps(fields)
        call = digest_texts([self.url, content])
        saved = log.get(call) if log else None
        response = saved or self._with_retries(content.encode())
        if meter:
            meter.add(response.usage, response.model)
        redacted = self._keys.hide(response.body)
        readable = False
        try:
            answer = read(json.loads(response.body))
            # A reply in which a key had to be hidden is kept for reading, but cannot stand in for the call.
            readable = redacted == response.body
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            detail = f"{type(error).__name__}: {self._keys.hide(str(error))} in {excerpt(redacted, 300)}"
            raise QueryFailedError("an unreadable reply", detail) from None
        finally:
            if log and not saved:
                log.put(call, query, response._replace(body=redacted), readable=readable)
        return answer

    def _with_retries(self, content: bytes) -> Response:
        started = time.perf_counter()
        response = self._retries.run(partial(self._attempt, content))
        seconds = time.perf_counter() - started
        return response._replace(usage={**response.usage, "seconds": seconds})

    def _attempt(self, content: bytes) -> Response:
        """Send the call once. However it ends, the budget is told what it cost."""
        self._wait_for_turn()
        price = self._settings.price
        size = len(content)
        estimate = cost_of(estimated_usage(size), price)
        reserved = self.budget.reserve(size, estimate)
        cost: float | None = 0.0
        answered = False
        try:
            _sleep(self.stopping, 0)  # Raises if the run was stopped while this call waited.
            started = time.perf_counter()
            cost = None  # From here on the call may be billed.
            status, headers, text = self._send(content)
            if status != 200:
                cost = 0.0
                answered = True
                self._raise_for_status(status, headers, text)

            reply = self._parse(text)
            usage, model = reported_usage(reply, headers)
            cost = cost_of(usage | {"seconds": time.perf_counter() - started}, price)
            answered = True
            error = _error_inside(reply)
            if error:
                self._raise_for_status(_status_of(error), headers, text)
            if model:
                model = excerpt(self._keys.hide(model), 100)
            return Response(text, usage, model)
        except RankgateError:
            self.stopping.set()
            raise
        finally:
            self.budget.settle(reserved, size, cost, answered=answered)

    def _parse(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            detail = excerpt(self._keys.hide(text), 200)
            raise TransientError("a reply that is cut short or not JSON", detail) from None

    def _send(self, content: bytes) -> tuple[int, httpx.Headers, str]:
        """Return the reply's status, headers and text."""
        deadline = time.monotonic() + self._settings.timeout
        extensions = {"trace": self.trace} if self.trace else None
        method = self._settings.method or "POST"
        token = _sending.set(True)
        try:
            url = _url_with_fields(self.url, content) if method == "GET" else self.url
            request_body = None if method == "GET" else content
            with self.http.stream(method, url, content=request_body, extensions=extensions) as response:
                body = _read_body(response, deadline)
        except httpx.HTTPError as error:
            what = f"{type(error).__name__} at {self.url}"
            raise TransientError(what, self._keys.hide(str(error))) from None
        except (httpx.InvalidURL, UnicodeEncodeError):
            raise QueryFailedError("a request that no URL can hold; use `method: POST`") from None
        finally:
            _sending.reset(token)
        return response.status_code, response.headers, body.decode(errors="replace")

    def _raise_for_status(self, status: int, headers: httpx.Headers, text: str) -> NoReturn:
        """Raise the error that stops the run, has the call tried again, or fails this one query."""
        what = f"HTTP {status} from {self.url}"
        detail = excerpt(self._keys.hide(text), 300)
        if status in _BAD_KEY_STATUSES:
            variables = " and ".join(self._keys.variables)
            remedy = "Name a key in `api_key_env` or `headers`."
            if variables:
                remedy = f"Check {variables} and its account."
            raise RankgateError(f"scorer '{self.name}' was refused: {what}", remedy)
        if status == 402 or "insufficient_quota" in text:
            raise RankgateError(f"the account of scorer '{self.name}' is out of credit: {what}", "Top it up.")
        if _TOO_LONG.search(text):
            raise QueryFailedError(f"{what}: the text is too long for the server, so set `max_chars`", detail)
        wait = retry_after(headers)
        if status in TRY_AGAIN and (wait or 0) <= LONGEST_WAIT:
            raise TransientError(what, detail, wait, rate_limited=status == 429)
        if wait:
            raise QueryFailedError(f"{what}, which asks for a wait of {wait:.0f} s", detail)
        raise QueryFailedError(what, detail)

    def _wait_for_turn(self) -> None:
        per_minute = self._settings.requests_per_minute
        if not per_minute:
            return
        with self._next_start_lock:
            start = max(self._next_start, time.monotonic())
            self._next_start = start + 60 / per_minute
        _sleep(self.stopping, start - time.monotonic())


def _sleep(stopping: Event, seconds: float) -> None:
    if stopping.wait(max(0.0, seconds)):
        raise QueryFailedError("the run was stopped")


def _read_body(response: httpx.Response, deadline: float) -> bytearray:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise QueryFailedError(f"a reply of more than {MAX_REPLY_BYTES:,} bytes")
        # httpx's own timeout is for each read, so a reply that trickles in would never reach it.
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    return body


def _url_with_fields(url: str, content: bytes) -> httpx.URL:
    """Return the URL of a GET. A list becomes a repeated parameter, and anything but text is written as JSON."""
    parameters = httpx.URL(url).params.multi_items()
    for name, value in json.loads(content).items():
        items = value if isinstance(value, list) else [value]
        for item in items:
            text = item if isinstance(item, str) else json.dumps(item)
            parameters.append((name, text))
    return httpx.URL(url, params=tuple(parameters))


def _error_inside(reply: Any) -> Any:
    """Return the error in a reply with status 200, if any. OpenRouter can report a provider's failure so."""
    with suppress(LookupError, TypeError, AttributeError):
        if reply.get("error"):
            return reply["error"]
        choice = reply["choices"][0]
        return choice.get("error") or choice["finish_reason"] == "error"
    return None


def _status_of(error: Any) -> int:
    """Return the HTTP status that an error inside a reply states, or else 502, Bad Gateway."""
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) else 502
