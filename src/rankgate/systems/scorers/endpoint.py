"""Rerank endpoints, hosted or your own. Each kind is a ready-made dialect, and `http` is a blank one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from pydantic import PositiveInt, model_validator

from rankgate.backends.calls import QueryFailedError, Request, ScoreResult
from rankgate.backends.http.dialect import ReplyPath, ReplyPaths, fill, placeholders
from rankgate.systems.live import Traits
from rankgate.systems.remote import Call, Post, Remote, RemoteSettings
from rankgate.systems.scorers.scorer import Scorer


class ScorePaths(ReplyPaths):
    score: ReplyPath
    index: ReplyPath | None = "index"
    """None if the results come in the order of the documents."""


@dataclass(frozen=True)
class Dialect:
    """How one kind of server is asked, and where its reply has the scores."""

    url: str | None
    request: dict[str, Any]
    reply: dict[str, str] | None
    most_documents: int | None = None
    hosted: bool = True
    unit_range: bool = False


_REQUEST = {"query": "$query", "documents": ["$document"]}
_REPLY = {"results": "results", "score": "relevance_score"}
DIALECTS = {
    "cohere": Dialect("https://api.cohere.com/v2/rerank", _REQUEST, _REPLY, 1000, unit_range=True),
    "openrouter": Dialect("https://openrouter.ai/api/v1/rerank", _REQUEST, _REPLY, 1000),
    "zeroentropy": Dialect("https://api.zeroentropy.dev/v1/models/rerank", _REQUEST, _REPLY, unit_range=True),
    "jina": Dialect("https://api.jina.ai/v1/rerank", _REQUEST | {"return_documents": False}, _REPLY),
    "voyage": Dialect(
        "https://api.voyageai.com/v1/rerank", _REQUEST, _REPLY | {"results": "data"}, 1000, unit_range=True
    ),
    "tei": Dialect(
        "http://localhost:8080/rerank",
        {"model": None, "query": "$query", "texts": ["$document"], "truncate": True},
        {"score": "score"},
        32,
        hosted=False,
        unit_range=True,
    ),
    "vllm": Dialect(  # -1 cuts a pair to the model's own limit.
        "http://localhost:8000/v1/rerank", _REQUEST | {"truncate_prompt_tokens": -1}, _REPLY, hosted=False
    ),
    "llama.cpp": Dialect("http://localhost:8080/v1/rerank", _REQUEST, _REPLY, hosted=False),
    "infinity": Dialect(
        "http://localhost:7997/rerank", _REQUEST, _REPLY, 2048, hosted=False, unit_range=True
    ),
    "http": Dialect(None, {}, None),
}
_LISTWISE_MODELS = ("jina-reranker-v3",)
_BLANK = "(empty)"
"""Hosted services refuse a blank document."""


class EndpointSettings(RemoteSettings):
    reply: ScorePaths | None = None
    probabilities: bool | None = None
    max_documents: PositiveInt | None = None
    pointwise: bool | None = None

    operational = RemoteSettings.operational | {"max_documents", "pointwise"}

    @property
    def template(self) -> dict[str, Any]:
        return self.with_args({"model": self.model, **DIALECTS[self.kind].request})

    @model_validator(mode="after")
    def _complete(self) -> Self:
        dialect = DIALECTS[self.kind]
        if not dialect.url:
            needed = ["url", "reply"]
        elif dialect.hosted:
            needed = ["model"]
        else:
            needed = []
        for name in needed:
            if not getattr(self, name):
                raise ValueError(f"kind {self.kind} needs a `{name}`")
        if not placeholders(self.template) >= {"query", "document"}:
            raise ValueError("`args` must send both texts, like {query: $query, documents: [$document]}")
        fill(self.template, "")  # Fails now if the template cannot be filled.
        return self


class Endpoint(Remote, Scorer):
    settings_type = EndpointSettings
    settings: EndpointSettings
    engine = ("backends/http/dialect.py",)

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.settings.kind]

    @property
    def url(self) -> str:
        return str(self.settings.url or self.dialect.url)

    @property
    def traits(self) -> Traits:
        pointwise = self.settings.pointwise
        if pointwise is None:
            model = self.settings.model or ""
            pointwise = not any(name in model for name in _LISTWISE_MODELS)
        probabilities = bool(self.settings.probabilities)
        bounded = probabilities or (self.dialect.unit_range and not self.settings.args.get("raw_scores"))
        low, high = (0.0, 1.0) if bounded else (-math.inf, math.inf)
        # Servers run in half precision, in batches with other people's requests.
        return Traits(pointwise, low, high, probabilities, noise=self.noise(0.002 if bounded else 0.01))

    def calls_for(self, request: Request) -> tuple[int, int]:
        size = sum(len(request.query) + len(doc) for doc in request.docs)
        return math.ceil(len(request.docs) / self._documents_per_call(request)), size

    def ask(self, request: Request, post: Post) -> ScoreResult:
        most = self._documents_per_call(request)
        docs = list(request.docs)
        if len(docs) > most and not self.traits.pointwise:
            raise QueryFailedError(
                f"{len(docs)} documents are past the server's {most}, and a listwise list cannot be split"
            )
        calls = [self._call(request.query, docs[start : start + most]) for start in range(0, len(docs), most)]
        scores = []
        for call_scores in post(calls):
            scores += call_scores
        return ScoreResult(0, scores, scores if self.settings.probabilities else None)

    def _documents_per_call(self, request: Request) -> int:
        return self.settings.max_documents or self.dialect.most_documents or len(request.docs) or 1

    def _call(self, query: str, docs: list[str]) -> Call:
        sent = docs
        if self.dialect.hosted:
            sent = [doc if doc.strip() else _BLANK for doc in docs]
        paths = self.settings.reply or ScorePaths.model_validate(self.dialect.reply)
        return fill(self.settings.template, query, sent), partial(_read_scores, paths, len(docs))


def _read_scores(paths: ScorePaths, size: int, reply: Any) -> list[float]:
    """Return a reply's scores in the order of the documents.

    Replies are sorted best first, so scores go back to their documents by index, a number or its digits.
    """
    rows = paths.rows(reply)
    scores = {str(row.get("index", position)): row["score"] for position, row in enumerate(rows)}
    if len(rows) != size or scores.keys() != {str(index) for index in range(size)}:
        where = f", numbered from 0 at '{paths.index}'" if paths.index else ""
        raise ValueError(f"expected one result for each of {size} documents{where}")
    if not all(type(score) in (int, float) and math.isfinite(score) for score in scores.values()):
        raise ValueError(f"a score at '{paths.score}' is not a finite number")
    return [float(scores[str(index)]) for index in range(size)]
