"""A model that reads query and passage together, such as MiniLM, bge-reranker-v2-m3 or Ettin."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rankgate.backends.checkpoints.checkpoint import Checkpoint
from rankgate.backends.checkpoints.family import Family
from rankgate.backends.checkpoints.model_file import find_model_file
from rankgate.backends.local.settings import RuntimeSettings
from rankgate.cache import Cache
from rankgate.files import digest
from rankgate.layout import find_suite
from rankgate.systems.cache.keys import file_hashes, library_versions
from rankgate.systems.live import Dependencies
from rankgate.systems.scorers.pretrained import InstructedSettings, Pretrained

if TYPE_CHECKING:
    from rankgate.backends.local.model import LocalModel

_RUNTIMES = ("onnx", "onnxruntime", "onnxruntime-gpu")


class CrossEncoderSettings(RuntimeSettings, InstructedSettings):
    pass


class CrossEncoder(Pretrained):
    settings_type = CrossEncoderSettings
    settings: CrossEncoderSettings

    def depends_on(self, checkpoint: Checkpoint, *, weights: bool = True) -> Dependencies:
        if not self.settings.backend:
            return super().depends_on(checkpoint)
        exported = self._model_files(checkpoint)
        known = super().depends_on(checkpoint, weights=not exported)
        runtimes = (*_RUNTIMES, "openvino") if self.settings.backend == "openvino" else _RUNTIMES
        return replace(known, files={**known.files, **exported}, libraries=(*known.libraries, *runtimes))

    def build_model(self) -> LocalModel:
        if not self.settings.backend:
            return super().build_model()
        from rankgate.backends.local.runtime import Runtime

        files = list(self._model_files(self.checkpoint).values())
        runtime = Runtime(self.settings, files, self._exports_folder())
        if self.family(self.checkpoint) is Family.CLASSIFIER:
            from rankgate.backends.local.classifier import ExportedClassifier

            return ExportedClassifier(self.complete_folder(weights=not files), self.settings, runtime)
        from rankgate.backends.local.cross_encoder import CrossEncoderModules

        return CrossEncoderModules(self.complete_folder(), self.settings, self.instruction, runtime)

    def _model_files(self, checkpoint: Checkpoint) -> dict[str, Path]:
        return find_model_file(checkpoint, str(self.settings.backend), self.settings.model_file)

    def _exports_folder(self) -> Path:
        """Return where the files made from this checkpoint, by these libraries and this code, are kept."""
        cache = Cache.locate(find_suite(self.home.folders[0]))
        made_from = self.depends_on(self.checkpoint)
        versions = library_versions(made_from) | {"openvino": ""}  # It takes no part in making them.
        code = cache.file_hash(Path(__file__).parents[2] / "backends/local/export.py")
        return cache.folder("exports") / digest([file_hashes(made_from, cache), versions, code])
