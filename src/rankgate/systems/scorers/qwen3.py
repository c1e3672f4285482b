"""Rerankers built on Qwen3. One that states no prompt of its own gets Qwen3-Reranker's."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from rankgate.backends.checkpoints.family import gives_log_odds, name_matches_kind
from rankgate.backends.checkpoints.hub import NotOnDiskError
from rankgate.systems.scorers.pretrained import Pretrained, PretrainedSettings

_WEB_SEARCH = "Given a web search query, retrieve relevant passages that answer the query"


class Qwen3Settings(PretrainedSettings):
    instruction: str = _WEB_SEARCH


class Qwen3(Pretrained):
    settings_type = Qwen3Settings
    settings: Qwen3Settings

    @property
    def recipe(self) -> int:  # type: ignore[override]
        """Recipe 1 gave every model Qwen3-Reranker's prompt. A replay may have no files, so this goes by name."""
        return 1 if name_matches_kind(self.settings.model, "qwen3") else 2

    @property
    def instruction(self) -> str | None:
        """The default is Qwen3-Reranker's, so it does not replace another model's prompt."""
        return None if self.settings.instruction == _WEB_SEARCH else self.settings.instruction

    @property
    def reports_probabilities(self) -> bool:
        with suppress(NotOnDiskError):
            return self._gives_log_odds
        return True

    @cached_property
    def _gives_log_odds(self) -> bool:
        return gives_log_odds(replace(self.checkpoint, fetch=not self.settings.recorded))
