"""A network in ONNX Runtime or OpenVINO, called directly."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from rankgate.backends.checkpoints.checkpoint import needs_local_extra
from rankgate.backends.checkpoints.loading import loading
from rankgate.backends.local.export import check_weights_are_known, export, is_quantised, quantise
from rankgate.backends.local.settings import RuntimeSettings
from rankgate.errors import RankgateError

Arrays: TypeAlias = dict[str, NDArray[Any]]
Session: TypeAlias = tuple[dict[str, Any], Callable[[Arrays], NDArray[Any]]]
"""The type of each input, and the call that gives the first output."""


class Runtime:
    def __init__(self, settings: RuntimeSettings, files: list[Path], exports: Path) -> None:
        """`files` are the model file and its weights, if there is one. What has to be made is kept in `exports`."""
        self._settings, self._files, self._exports = settings, files, exports
        self.for_export = settings.model_copy(update={"device": "cpu", "precision": "fp32"})
        self.most_pairs: int | None = None

    def start(self, network: Callable[[], Any], tokenizer: Any, output: str) -> None:
        settings, file = self._settings, self._files[0] if self._files else None
        with needs_local_extra(str(settings.backend)), loading(settings.model_file or settings.model):
            if file is None:
                file = export(network, tokenizer, output, self._exports / "model.onnx", import_onnxruntime())
            elif file.suffix == ".onnx":
                check_weights_are_known(file, self._files)
            quantised = is_quantised(file)
            if settings.precision == "int8" and not quantised:
                import_onnxruntime()
                file, quantised = quantise(file, self._exports / "model_int8.onnx"), True
            self._types, self._call = (_onnx if settings.backend == "onnx" else _openvino)(file, settings)
            sample = self(tokenizer(["a query"], ["a passage"], return_tensors="pt"))
        if sample.ndim != (2 if output == "logits" else 3):
            cause = f"the first output of {file.name} is not the {output} that '{settings.model}' needs"
            raise RankgateError(cause, "Export it for the right task, or leave `model_file` out.")
        if quantised and settings.arithmetic != "int8":
            raise RankgateError(
                f"{file.name} is quantised, so its scores are noisier", "Set `precision: int8`."
            )
        # int8 may take its scale from the whole batch. Alone, a pair's score depends on nothing else.
        self.most_pairs = 1 if quantised else None

    def __call__(self, inputs: Mapping[str, Any]) -> torch.Tensor:
        zeros = torch.zeros_like(inputs["input_ids"])
        arrays = {name: inputs.get(name, zeros).numpy().astype(kind) for name, kind in self._types.items()}
        return torch.from_numpy(np.array(self._call(arrays), np.float32))


def import_onnxruntime() -> Any:
    """It would otherwise report its use to its makers."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")


def import_openvino() -> Any:
    """It would otherwise report its use to its makers. Without that package it uses a stand-in."""
    hidden = "openvino_telemetry" not in sys.modules
    if hidden:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]


def _onnx(file: Path, settings: RuntimeSettings) -> Session:
    onnxruntime = import_onnxruntime()
    device, _, number = settings.device.partition(":")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    # Threads that spin after a call would slow whatever is timed in turns with this.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device != "cpu" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": int(number or 0), "use_tf32": 0}))
    session = onnxruntime.InferenceSession(file, options, providers)
    if device == "cuda" and "CUDAExecutionProvider" not in session.get_providers():
        raise RankgateError(
            "ONNX Runtime has no cuda device here", "Install onnxruntime-gpu, or set `device: auto`."
        )
    types = {each.name: np.int32 if "int32" in each.type else np.int64 for each in session.get_inputs()}
    first = [session.get_outputs()[0].name]
    return _known(types, file), lambda arrays: session.run(first, arrays)[0]


def _openvino(file: Path, settings: RuntimeSettings) -> Session:
    # Left alone, it computes in bf16 wherever the processor can.
    precision = {"bf16": "bf16", "fp16": "f16"}.get(settings.precision, "f32")
    options = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    model = import_openvino().Core().compile_model(file, "CPU", options)
    if model.get_property("INFERENCE_PRECISION_HINT").get_type_name() != precision:
        cause = f"OpenVINO cannot compute in {settings.precision} on this processor"
        raise RankgateError(cause, "Use another `precision`, or record the scorer where it can.")
    types = {each.any_name: each.element_type.to_dtype() for each in model.inputs}
    return _known(types, file), lambda arrays: model(arrays)[0]


def _known(types: dict[str, Any], file: Path) -> dict[str, Any]:
    if unknown := sorted(types.keys() - {"input_ids", "attention_mask", "token_type_ids"}):
        cause = f"{file.name} takes an input named '{unknown[0]}', which a tokenizer does not give"
        raise RankgateError(cause, "Export it with input_ids, attention_mask and token_type_ids.")
    return types
