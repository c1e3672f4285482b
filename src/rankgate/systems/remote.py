"""What the kinds that call a server share. A query that fails never becomes a score."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from rankgate.backends.calls import QueryFailedError, Request, ScoreResult
from rankgate.backends.http.keys import VARIABLE, headers_for, is_vendor, variables_in
from rankgate.backends.http.settings import ClientSettings
from rankgate.backends.http.usage import estimated_usage
from rankgate.backends.price import Meter, cost_of
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.systems.live import Dependencies, LiveSystem, ScorerSettings, ScoringError
from rankgate.words import count

if TYPE_CHECKING:
    from rankgate.backends.http.client import Client

Call: TypeAlias = tuple[Mapping[str, Any], Callable[[Any], Any]]
"""A request's body, and what reads the reply."""
Post: TypeAlias = Callable[[Sequence[Call]], list[Any]]
"""Makes the calls at the same time, and returns what was read from each."""

_GIVE_UP_AFTER = 8
"""When this many queries fail and none succeeds, the rest are not tried."""


class RemoteSettings(ClientSettings, ScorerSettings):
    model: str | None = None

    transport = ScorerSettings.transport | {
        "api_key_env",
        "concurrency",
        "requests_per_minute",
        "timeout",
        "retries",
        "max_spend",
        "max_calls",
    }
    operational = frozenset({"headers"})

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        headers = self.headers or {}
        fixed = {name.lower(): text for name, text in headers.items() if not VARIABLE.search(text)}
        if fixed:
            # A fixed header can choose a model, but might be a key under an odd name, so only its hash is kept.
            identity["headers"] = digest(fixed)
        return identity


class Remote(LiveSystem):
    settings_type: ClassVar[type[ScorerSettings]] = RemoteSettings
    settings: RemoteSettings
    remote = True

    @property
    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def ask(self, request: Request, post: Post) -> ScoreResult:
        """Score one query."""

    @abstractmethod
    def calls_for(self, request: Request) -> tuple[int, int]:
        """Return about how many calls the query takes, and how many bytes they send."""

    @cached_property
    def client(self) -> Client:
        from rankgate.backends.http.client import Client

        return Client(self.name, self.url, self.settings)

    @cached_property
    def _call_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.settings.concurrency)

    def load(self) -> None:
        _ = self.client

    def dependencies(self, *, fetch: bool = True) -> Dependencies:
        """A vendor's model can change behind its name, and the user's own server with every deploy."""
        return Dependencies(complete=False, reusable=is_vendor(self.url))

    def failure(self, failed: Sequence[tuple[Request, QueryFailedError]]) -> ScoringError:
        error = super().failure(failed)
        if not is_vendor(self.url):
            error.remedy = (
                "A failed query is never left out of a mean. Look at the server's log, and run again."
            )
        return error

    def forecast(self, requests: Sequence[Request]) -> str:
        settings = self.settings
        total_calls = 0
        total_bytes = 0
        for request in requests:
            calls, size = self.calls_for(request._replace(docs=self.cut(request.docs)))
            total_calls += calls
            total_bytes += size
        cost = cost_of(estimated_usage(total_bytes, total_calls), settings.price)
        if not cost and not self._needs_a_key():
            return ""
        cap = f"it stops at ${settings.max_spend:g}"
        estimate = f"about ${cost:.4f}" if cost else "at an unknown cost"
        return f"{self.name}: up to {count(total_calls, 'call')}, {estimate}; {cap}"

    def _needs_a_key(self) -> bool:
        headers = headers_for(self.url, self.settings.api_key_env, self.settings.headers or {})
        return bool(variables_in(headers))

    def poster(self, query: str, meter: Meter) -> Post:
        """Return the function that makes one query's calls, and counts their usage on `meter`."""

        def post(calls: Sequence[Call]) -> list[Any]:
            futures = [
                self._call_pool.submit(self.client.call, body, read, query, meter, self.log)
                for body, read in calls
            ]
            outcomes = [future.exception() for future in futures]
            errors = [error for error in outcomes if error]
            if errors:  # One that stops the run comes before the failures that it caused.
                raise min(errors, key=lambda error: isinstance(error, QueryFailedError))
            return [future.result() for future in futures]

        return post

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        def answer(position: int) -> ScoreResult:
            request = requests[position]
            meter = Meter()
            result = self.ask(request, self.poster(request.query, meter))
            return result._replace(position=position, usage=meter.total, model=meter.model)

        failed: list[tuple[Request, QueryFailedError]] = []
        fatal: RankgateError | None = None
        succeeded = False
        stopping = self.client.stopping
        stopping.clear()
        with ThreadPoolExecutor(self.settings.concurrency) as pool:
            futures = {pool.submit(answer, position): request for position, request in enumerate(requests)}
            try:
                for future in as_completed(futures):
                    try:
                        result = future.result()
                    except QueryFailedError as error:
                        failed.append((futures[future], error))
                    except RankgateError as error:
                        fatal = fatal or error
                    else:
                        succeeded = True
                        yield result
                    if fatal or (len(failed) >= _GIVE_UP_AFTER and not succeeded):
                        stopping.set()
            except BaseException:
                stopping.set()
                raise
        if fatal:
            raise fatal
        if failed:
            raise self.failure(failed)
