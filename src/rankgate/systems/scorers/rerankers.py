"""Any model of the `rerankers` library, run as that library runs it."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, JsonValue

from rankgate.backends.calls import Request, ScoreResult
from rankgate.backends.checkpoints.checkpoint import Checkpoint, needs_local_extra
from rankgate.backends.checkpoints.hub import NotOnDiskError
from rankgate.backends.http.keys import read_key, valid_variable
from rankgate.backends.local.settings import NOISE
from rankgate.errors import RankgateError
from rankgate.processes.user_code import describe
from rankgate.systems.live import Dependencies, Traits
from rankgate.systems.scorers.pretrained import TorchSettings
from rankgate.systems.scorers.scorer import Scorer

_POINTWISE_TYPES = ("cross-encoder", "t5", "flashrank", "upr")


class RerankersSettings(TorchSettings):
    model_type: str = "cross-encoder"
    args: dict[str, JsonValue] = {}
    api_key_env: Annotated[str, AfterValidator(valid_variable)] | None = None
    pointwise: bool | None = None

    operational = TorchSettings.operational | {"api_key_env", "pointwise"}


class Rerankers(Scorer):
    settings_type = RerankersSettings
    settings: RerankersSettings

    @property
    def traits(self) -> Traits:
        pointwise = self.settings.pointwise
        if pointwise is None:
            pointwise = self.settings.model_type in _POINTWISE_TYPES
        return Traits(pointwise, noise=self.noise(NOISE[self.settings.precision]))

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.settings.model, None, self.home)

    @property
    def _is_classifier(self) -> bool:
        return self.settings.model_type in ("cross-encoder", "TransformerRanker")

    def dependencies(self, *, fetch: bool = True) -> Dependencies:
        """For other model types the library finds the weights or the server, so they are not fully known."""
        files = {}
        if self._is_classifier or self._checkpoint.local:
            with suppress(NotOnDiskError):
                files = replace(self._checkpoint, fetch=fetch).files(recipe=not self._is_classifier)
        libraries = ("rerankers", "torch", "transformers", "tokenizers")
        return Dependencies(files, libraries, complete=self._is_classifier)

    def load(self) -> None:
        _ = self._ranker

    @cached_property
    def _ranker(self) -> Any:
        settings = self.settings
        with needs_local_extra(), redirect_stdout(sys.stderr):
            from rerankers import Reranker

            from rankgate.backends.checkpoints.loading import quiet, refusing_untrained

        model = self._model_name_or_folder()
        arguments = self._library_arguments()
        cause = f"rerankers could not load '{settings.model}'"
        remedy = f"Check `model` and `model_type`, and install the library's extra for {settings.model_type}."
        if settings.model_type in ("colbert", "mxbaiv2"):
            remedy = "Leave `kind` and `model_type` out: rankgate scores this family without the library."
        with quiet(), redirect_stdout(sys.stderr), refusing_untrained(settings.model):
            try:
                ranker = Reranker(model, model_type=settings.model_type, verbose=0, **arguments)
            except Exception as error:
                raise RankgateError(cause, remedy, detail=self._describe(error)) from None
        if ranker is None:
            raise RankgateError(cause, remedy)
        return ranker

    def _model_name_or_folder(self) -> str:
        model = self.settings.model
        if not self._is_classifier:
            return str(self.home.find(model) or model)
        if self._checkpoint.is_qwen3():
            cause = f"'{model}' is a Qwen3 model, whose scores are noise without its prompt"
            raise RankgateError(cause, "Set `kind: qwen3`, or leave `kind` out.")
        return str(self._checkpoint.require_complete())

    def _library_arguments(self) -> dict[str, Any]:
        from rankgate.backends.checkpoints.loading import DTYPES, choose_device

        settings = self.settings
        arguments: dict[str, Any] = dict(settings.args)
        if settings.api_key_env:
            arguments["api_key"] = self._key
        elif settings.model_type != "flashrank":
            arguments |= {"device": choose_device(settings.device), "dtype": DTYPES[settings.precision]}
        if settings.batch_size:
            arguments["batch_size"] = settings.batch_size
        return arguments

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        # The library's own score() reads a pair as two separate texts, so only rank() is used.
        for position, request in enumerate(requests):
            try:
                ids = list(range(len(request.docs)))
                ranked = self._ranker.rank(request.query, list(request.docs), doc_ids=ids).results
                scores = {}
                for result in ranked:
                    index = int(result.document.doc_id)
                    scores[index] = float(-result.rank if result.score is None else result.score)
            except Exception as error:
                raise self.fault(request, "failed", "Check `model_type`.", self._describe(error)) from None
            yield ScoreResult(position, [scores[index] for index in ids if index in scores])

    @property
    def _key(self) -> str:
        return read_key(self.settings.api_key_env or "", self.name)

    def _describe(self, error: Exception) -> str:
        """Return the error's description, with the API key hidden."""
        description = describe(error)
        if self.settings.api_key_env:
            return description.replace(self._key, "[key]")
        return description
