"""How a local model is run. Imports no torch."""

from __future__ import annotations

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from rankgate.backends.checkpoints.checkpoint import Device
from rankgate.config import Settings

NOISE = {"fp32": 1e-4, "fp16": 0.02, "bf16": 0.15, "int8": 0.25}
"""How far arithmetic alone may move a logit, by precision."""
_MODEL_FILE_SUFFIXES: dict[str | None, tuple[str, ...]] = {"onnx": (".onnx",), "openvino": (".xml", ".onnx")}


class DeviceSettings(Settings):
    model: str
    device: Device = "auto"
    precision: Literal["fp32", "fp16", "bf16", "int8"] = "fp32"
    batch_size: PositiveInt | None = None

    @model_validator(mode="after")
    def _int8_has_a_runtime(self) -> Self:
        if self.precision == "int8" and not getattr(self, "backend", None):
            raise ValueError("int8 needs a cross-encoder with `backend: onnx` or `backend: openvino`")
        return self


class PairSettings(DeviceSettings):
    max_tokens: Annotated[int, Field(ge=8)] | None = None
    trust_remote_code: bool | None = None

    @property
    def arithmetic(self) -> str:
        """The precision that scores really have."""
        return self.precision


class RuntimeSettings(PairSettings):
    backend: Annotated[
        Literal["torch", "onnx", "openvino"] | None,
        AfterValidator(lambda name: None if name == "torch" else name),
    ] = None
    model_file: str | None = None

    @model_validator(mode="after")
    def _the_backend_can_run_it(self) -> Self:
        backend = self.backend
        device = self.device.partition(":")[0]
        if self.model_file and not self.model_file.endswith(_MODEL_FILE_SUFFIXES.get(backend, ())):
            raise ValueError(
                "`model_file` needs `backend: onnx` (.onnx) or `backend: openvino` (.xml or .onnx)"
            )
        if backend == "onnx" and self.precision in ("fp16", "bf16") and not self.model_file:
            raise ValueError(
                f"ONNX Runtime computes as its file says: name a `model_file` in {self.precision}"
            )
        if (backend and device == "mps") or (backend == "openvino" and device == "cuda"):
            raise ValueError(f"the {backend} backend does not run on {device}")
        return self

    @property
    def arithmetic(self) -> str:
        """The precision that scores really have. A model file's name may say that it is a lower one."""
        file_name = (self.model_file or "").rpartition("/")[2]
        if re.search(r"int8|quantized", file_name):
            return "int8"
        if "fp16" in file_name:
            return "fp16"
        return self.precision
