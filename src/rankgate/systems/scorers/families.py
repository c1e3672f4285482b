"""The kinds that add little to `Pretrained` but a name."""

from __future__ import annotations

from rankgate.systems.scorers.pretrained import InstructedSettings, Pretrained


class MxbaiV2(Pretrained):
    """mxbai-rerank-v2: a causal model that answers 1 or 0."""

    settings_type = InstructedSettings


class MonoT5(Pretrained):
    """monoT5 and InRanker: T5 answers true or false."""

    @property
    def reports_probabilities(self) -> bool:
        return True


class Colbert(Pretrained):
    """Late interaction: query and passage are embedded apart, token by token."""
