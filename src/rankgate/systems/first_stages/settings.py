"""A first stage's section of suite.yaml."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from rankgate.backends.checkpoints.checkpoint import Device
from rankgate.config import OneOrMore, Settings
from rankgate.words import some

_EMBEDDING_KEYS = {
    "model",
    "revision",
    "pooling",
    "instruction",
    "query_prefix",
    "passage_prefix",
    "max_tokens",
    "device",
}
_KEYS_OF_KIND = {
    "run": {"path"},
    "python": {"code", "import_path", "timeout"},
    "dense": _EMBEDDING_KEYS,
    "hybrid": _EMBEDDING_KEYS,
}


class StageSettings(Settings):
    kind: Literal["bm25", "dense", "hybrid", "run", "python", "given", "none"] = "bm25"
    top_k: PositiveInt = 30
    path: OneOrMore[str] = []
    code: str | None = None
    import_path: OneOrMore[str] = []
    timeout: PositiveFloat | None = None
    model: str | None = None
    revision: str | None = None
    pooling: Literal["mean", "cls", "lasttoken"] | None = None
    instruction: str | None = None
    query_prefix: str | None = None
    passage_prefix: str | None = None
    max_tokens: PositiveInt | None = None
    device: Device = "auto"

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        allowed = {"kind", "top_k"} | _KEYS_OF_KIND.get(self.kind, set())
        extra = self.model_fields_set - allowed
        if extra:
            raise ValueError(
                f"a first stage of kind {self.kind} has no {some(sorted(extra))}; set its `kind`"
            )
        needed = {"run": "path", "python": "code"}.get(self.kind)
        if needed and not getattr(self, needed):
            raise ValueError(f"kind {self.kind} needs `{needed}`")
        return self
