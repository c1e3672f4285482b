"""The dataset, first stage and systems that `init`, `eval` and `lint` are given on the command line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rankgate.cache import Cache
from rankgate.data.candidates import Candidates, with_unlabelled
from rankgate.data.dataset import Dataset, DatasetSettings
from rankgate.data.load import load_dataset
from rankgate.progress import Progress
from rankgate.systems.first_stages.from_runs import stage_of_runs
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.first_stages.stage import FirstStage, build_candidates, parse_stage_spec
from rankgate.systems.system import System


@dataclass(frozen=True)
class Inputs:
    dataset: Dataset
    stage: StageSettings

    @classmethod
    def of(
        cls,
        settings: DatasetSettings,
        systems: Sequence[System],
        first_stage: str | None = None,
        top_k: int | None = None,
        root: Path = Path(),
    ) -> Inputs:
        """Pipelines alone need no first stage and no corpus, and saved runs bring their own candidates."""
        only_pipelines = bool(systems) and not any(system.takes_candidates for system in systems)
        no_stage = only_pipelines and not first_stage
        dataset = load_dataset(settings, root, needs_corpus=not no_stage)
        from_runs = None
        if systems and not first_stage and not top_k:
            from_runs = stage_of_runs([system.name for system in systems], Path.cwd())
        if no_stage:
            return cls(dataset, StageSettings(kind="none"))
        return cls(dataset, from_runs or parse_stage_spec(first_stage, dataset, top_k))

    def candidates(self, cache: Cache, progress: Progress) -> Candidates:
        return build_candidates(
            with_unlabelled(self.dataset), FirstStage(self.stage, Path.cwd(), cache, progress)
        )
