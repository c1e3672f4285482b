"""A search service over HTTP, such as Elasticsearch, OpenSearch, Solr or Vespa."""

from __future__ import annotations

from typing import Any, Self

from pydantic import model_validator

from rankgate.backends.calls import Request, Retrieved, ScoreResult
from rankgate.backends.http.dialect import ReplyPath, ReplyPaths, fill, placeholders
from rankgate.systems.live import Dependencies
from rankgate.systems.pipelines.pipeline import Pipeline, refuse_scorers_keys
from rankgate.systems.pipelines.returned import retrieved
from rankgate.systems.remote import Post, Remote, RemoteSettings


class PassagePaths(ReplyPaths):
    text: ReplyPath
    id: ReplyPath | None = None
    source: ReplyPath | None = None

    def passages(self, reply: Any) -> list[Retrieved]:
        """Return the passages in a reply. A field with several values, as Solr's often are, is joined."""
        rows = []
        for row in self.rows(reply):
            rows.append({name: _joined(value) for name, value in row.items()})
        if not all(isinstance(row["text"], str) for row in rows):
            raise ValueError(f"a result has no text at '{self.text}'")
        for name in ("id", "source"):
            path = getattr(self, name)
            if rows and path and all(row[name] is None for row in rows):
                raise ValueError(f"no result has its {name} at '{path}'")
        return [retrieved(row) for row in rows]


class SearchSettings(RemoteSettings):
    reply: PassagePaths

    @model_validator(mode="after")
    def _asks_the_query(self) -> Self:
        refuse_scorers_keys(self)
        if not self.url:
            raise ValueError("kind search needs `url`")
        if placeholders(self.args) != {"query"}:
            raise ValueError("`args` must hold $query, and no other placeholder, like args: {q: $query}")
        return self


class Search(Pipeline, Remote):
    settings_type = SearchSettings
    settings: SearchSettings

    @property
    def url(self) -> str:
        return self.settings.url or ""

    def dependencies(self, *, fetch: bool = True) -> Dependencies:
        return Dependencies(complete=False, reusable=False)

    def calls_for(self, request: Request) -> tuple[int, int]:
        return 1, len(request.query)

    def ask(self, request: Request, post: Post) -> ScoreResult:
        body = fill(self.settings.args, request.query)
        (passages,) = post([(body, self.settings.reply.passages)])
        return ScoreResult(0, [], passages=passages)


def _joined(value: Any) -> Any:
    return "\n".join(map(str, value)) if isinstance(value, list) else value
