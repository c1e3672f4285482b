"""The user's whole application, up to the passages that it hands on: `(query) -> passages`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from rankgate.backends.calls import QueryFailedError, Request, Retrieved, ScoreResult
from rankgate.errors import RankgateError
from rankgate.processes.user_code import UserCodeError
from rankgate.systems.live import Dependencies
from rankgate.systems.pipelines.pipeline import Pipeline, refuse_scorers_keys
from rankgate.systems.pipelines.returned import retrieved
from rankgate.systems.user_code import Code, CodeSettings

_GIVE_UP_AFTER = 8
"""When this many queries have failed, the rest are not tried."""
_PASSAGE_KEYS = ("documents", "passages", "source_documents", "context")
"""Where a chain or a component puts the passages, when it returns a dict."""


class PipelineSettings(CodeSettings):
    concurrency: Annotated[PositiveInt, Field(le=256)] | None = None
    """Calls at the same time. By default several for async code, and one for code that may not be thread-safe."""

    transport = CodeSettings.transport | {"concurrency"}

    @model_validator(mode="after")
    def _no_scores(self) -> Self:
        refuse_scorers_keys(self)
        return self


class PythonPipeline(Pipeline, Code):
    settings_type = PipelineSettings
    settings: PipelineSettings
    role = "pipeline"
    shape = "a function (query) that returns passages, a framework's retriever, or a function that builds one"

    def dependencies(self, *, fetch: bool = True) -> Dependencies | None:
        """It is never cached. A recording is held to these, and to the files that it was seen to read."""
        return None if fetch else super().dependencies(fetch=False)

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        failed: dict[int, QueryFailedError] = {}
        calls = [(request.query,) for request in requests]
        with closing(self.code.call_each(calls, self.settings.concurrency)) as answers:
            for position, returned in answers:
                try:
                    yield ScoreResult(position, [], passages=_passages(returned))
                except QueryFailedError as error:
                    failed[position] = error
                    if len(failed) >= _GIVE_UP_AFTER:
                        break
        if failed:
            raise self.failure([(requests[position], failed[position]) for position in sorted(failed)])


def _passages(returned: Any) -> list[Retrieved]:
    """Return the passages in what the user's code returned, or fail the query."""
    if isinstance(returned, UserCodeError):
        raise QueryFailedError(f"it {returned.what}", f"{returned.detail} {returned.remedy}".strip())
    if isinstance(returned, Mapping):
        for key in _PASSAGE_KEYS:
            if key in returned:
                returned = returned[key]
                break
    if not isinstance(returned, list | tuple):
        what = "None" if returned is None else f"a {type(returned).__name__}"
        raise QueryFailedError(f"it returned {what}, and not a list of passages")
    try:
        return [retrieved(item) for item in returned]
    except RankgateError as error:
        raise QueryFailedError(error.cause, error.remedy) from None
