"""What the kinds that run a Hugging Face checkpoint share. Imports no torch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from rankgate.backends.calls import Request, ScoreResult
from rankgate.backends.checkpoints.checkpoint import Checkpoint, needs_local_extra
from rankgate.backends.checkpoints.family import Family, check_own_code, identify
from rankgate.backends.checkpoints.hub import NotOnDiskError
from rankgate.backends.local.settings import NOISE, DeviceSettings, PairSettings
from rankgate.errors import RankgateError
from rankgate.systems.live import Dependencies, ScorerSettings, Traits
from rankgate.systems.scorers.scorer import Scorer

if TYPE_CHECKING:
    from rankgate.backends.local.model import LocalModel

LIBRARIES = ("torch", "transformers", "tokenizers")
_IN_SENTENCE_TRANSFORMERS = (Family.MODULES, Family.COLBERT)


class TorchSettings(DeviceSettings, ScorerSettings):
    operational = ScorerSettings.operational | {"device", "batch_size"}


class CheckpointSettings(TorchSettings):
    revision: str | None = None


class PretrainedSettings(PairSettings, CheckpointSettings):
    ships: Literal["stock", "rankgate"] = "stock"

    operational = TorchSettings.operational | {"ships"}


class InstructedSettings(PretrainedSettings):
    instruction: str | None = None


class Checkpointed(Scorer):
    """A scorer whose model is a checkpoint, on the hub or in a folder."""

    settings: CheckpointSettings

    @property
    def is_known_by_its_files(self) -> bool:
        return bool(self.home.find(self.settings.model))

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.settings.model, self.settings.revision, self.home)

    def dependencies(self, *, fetch: bool = True) -> Dependencies:
        with suppress(NotOnDiskError):
            return self.depends_on(self.checkpoint if fetch else replace(self.checkpoint, fetch=False))
        return Dependencies({}, LIBRARIES)

    def depends_on(self, checkpoint: Checkpoint) -> Dependencies:
        return Dependencies(checkpoint.files(), LIBRARIES)


class Pretrained(Checkpointed):
    """A reranker whose checkpoint says how it is scored. Where it does not, the kind says."""

    settings_type: ClassVar[type[ScorerSettings]] = PretrainedSettings
    settings: PretrainedSettings
    engine = (
        "backends/local/**/*.py",
        "backends/checkpoints/checkpoint.py",
        "backends/checkpoints/family.py",
        "backends/checkpoints/loading.py",
    )
    stock = False
    """Whether to run the library's plain forward pass, one query at a time."""

    @property
    def instruction(self) -> str | None:
        """What replaces the checkpoint's own prompt."""
        return getattr(self.settings, "instruction", None)

    @property
    def reports_probabilities(self) -> bool:
        return False

    @property
    def traits(self) -> Traits:
        traits = Traits(noise=self.noise(NOISE[self.settings.arithmetic]))
        if self.reports_probabilities:
            return replace(traits, low=0.0, high=1.0, probabilities=True)
        return traits

    def family(self, checkpoint: Checkpoint) -> Family:
        family = identify(checkpoint, self.settings.kind)
        trusted = self.settings.trust_remote_code
        check_own_code(checkpoint, trusted)
        if family is Family.CLASSIFIER and (trusted or self.instruction):
            return Family.MODULES
        if trusted and family not in _IN_SENTENCE_TRANSFORMERS:
            cause = (
                f"'{checkpoint.model}' is scored as {family.value}, which runs no code of the checkpoint's"
            )
            raise RankgateError(
                cause, "Set `trust_remote_code: false`, or wrap that code as a Python scorer."
            )
        return family

    def depends_on(self, checkpoint: Checkpoint, *, weights: bool = True) -> Dependencies:
        """Return only the files that its family reads. Those that decide the family matter by changing that."""
        uses_modules = self.family(checkpoint) in _IN_SENTENCE_TRANSFORMERS
        code = bool(self.settings.trust_remote_code)
        files = checkpoint.files(recipe=uses_modules, weights=weights or uses_modules, code=code)
        libraries = (*LIBRARIES, "sentence-transformers") if uses_modules else LIBRARIES
        return Dependencies(files, libraries)

    def build_model(self) -> LocalModel:
        settings = self.settings
        family = self.family(self.checkpoint)
        folder = self.complete_folder()
        if family is Family.CLASSIFIER:
            from rankgate.backends.local.classifier import Classifier

            return Classifier(folder, settings)
        if family is Family.MODULES:
            from rankgate.backends.local.cross_encoder import CrossEncoderModules

            return CrossEncoderModules(folder, settings, self.instruction)
        if family is Family.COLBERT:
            from rankgate.backends.local.late_interaction import LateInteraction

            return LateInteraction(folder, settings)
        from rankgate.backends.local.prompted import MonoT5Model, MxbaiRerankV2, Qwen3Reranker

        if family is Family.MONOT5:
            return MonoT5Model(folder, settings)
        prompted = Qwen3Reranker if family is Family.QWEN3 else MxbaiRerankV2
        return prompted(folder, settings, getattr(settings, "instruction", None))

    def complete_folder(self, *, weights: bool = True) -> Path:
        return self.checkpoint.require_complete(weights=weights, code=bool(self.settings.trust_remote_code))

    def special_tokens(self) -> tuple[str, ...]:
        return (" ".join(getattr(self.model.tokenizer, "all_special_tokens", ())),)

    def as_shipped(self) -> Self:
        _ = self._loaded  # Made before the copy, so that both hold the same list.
        twin = copy(self)
        twin.stock = self.settings.ships == "stock"
        return twin

    @cached_property
    def _loaded(self) -> list[LocalModel]:
        """The model, once it is loaded. The twin from `as_shipped` shares the list, so the weights load once."""
        return []

    @property
    def model(self) -> LocalModel:
        self.load()
        return self._loaded[0]

    def load(self) -> None:
        if not self._loaded:
            with needs_local_extra():
                self._loaded.append(self.build_model())
        if not self.stock:
            _ = self._loaded[0].packed

    @property
    def code_path(self) -> str:
        return "stock" if self.stock else "rankgate"

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        """Ranks by the logit, because a probability saturates."""
        from rankgate.backends.local.schedule import score_in_order, score_together

        schedule = score_in_order if self.stock else score_together
        results = schedule(self.model, requests, self.settings.batch_size)
        if not self.reports_probabilities:
            return results
        return (
            result._replace(probabilities=[sigmoid(score) for score in result.scores]) for result in results
        )


def sigmoid(logit: float) -> float:
    # The exponent is never positive, so it cannot overflow.
    small = math.exp(-abs(logit))
    return 1 / (1 + small) if logit >= 0 else small / (1 + small)
