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
    """Runs a network's model file. Call `start` once, and then call it with each padded batch."""

    def __init__(self, settings: RuntimeSettings, files: list[Path], exports: Path) -> None:
        """`files` are the model file and its weights, if there is one. What has to be made is kept in `exports`."""
        self._settings = settings
        self._files = files
        self._exports = exports
        self.for_export = settings.model_copy(update={"device": "cpu", "precision": "fp32"})
        """The settings with which torch loads the network that is to be exported."""
        self.most_pairs: int | None = None
        """How many pairs a batch may hold, if there is a limit."""

    def start(self, network: Callable[[], Any], tokenizer: Any, output: str) -> None:
        """Open the model file, and check that it gives `output`. `network` is called only to export one."""
        settings = self._settings
        with needs_local_extra(str(settings.backend)), loading(settings.model_file or settings.model):
            file = self._find_or_export(network, tokenizer, output)
            quantised = is_quantised(file)
            if settings.precision == "int8" and not quantised:
                import_onnxruntime()  # Turns its telemetry off before `quantise` imports it.
                file = quantise(file, self._exports / "model_int8.onnx")
                quantised = True
            open_session = _onnx_session if settings.backend == "onnx" else _openvino_session
            self._input_types, self._run = open_session(file, settings)
            sample = self(tokenizer(["a query"], ["a passage"], return_tensors="pt"))

        # Logits are (pairs, labels), and hidden states are (pairs, tokens, width).
        expected_dimensions = 2 if output == "logits" else 3
        if sample.ndim != expected_dimensions:
            cause = f"the first output of {file.name} is not the {output} that '{settings.model}' needs"
            raise RankgateError(cause, "Export it for the right task, or leave `model_file` out.")
        if quantised and settings.arithmetic != "int8":
            raise RankgateError(
                f"{file.name} is quantised, so its scores are noisier", "Set `precision: int8`."
            )
        # int8 may take its scale from the whole batch. Alone, a pair's score depends on nothing else.
        self.most_pairs = 1 if quantised else None

    def _find_or_export(self, network: Callable[[], Any], tokenizer: Any, output: str) -> Path:
        if not self._files:
            return export(network, tokenizer, output, self._exports / "model.onnx", import_onnxruntime())
        file = self._files[0]
        if file.suffix == ".onnx":
            check_weights_are_known(file, self._files)
        return file

    def __call__(self, inputs: Mapping[str, Any]) -> torch.Tensor:
        # The file may take `token_type_ids` that the tokenizer does not give.
        zeros = torch.zeros_like(inputs["input_ids"])
        arrays = {}
        for name, dtype in self._input_types.items():
            arrays[name] = inputs.get(name, zeros).numpy().astype(dtype)
        output = np.array(self._run(arrays), np.float32)
        return torch.from_numpy(output)


def import_onnxruntime() -> Any:
    """Import ONNX Runtime so that it does not report its use to its makers."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")


def import_openvino() -> Any:
    """Import OpenVINO so that it does not report its use to its makers.

    Its telemetry package is hidden meanwhile. Without that package it uses a stand-in.
    """
    hidden = "openvino_telemetry" not in sys.modules
    if hidden:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]


def _onnx_session(file: Path, settings: RuntimeSettings) -> Session:
    onnxruntime = import_onnxruntime()
    device, _, number = settings.device.partition(":")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3  # Errors only.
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
    input_types = {}
    for node in session.get_inputs():
        input_types[node.name] = np.int32 if "int32" in node.type else np.int64
    first_output = session.get_outputs()[0].name
    _check_input_names(input_types, file)
    return input_types, lambda arrays: session.run([first_output], arrays)[0]


def _openvino_session(file: Path, settings: RuntimeSettings) -> Session:
    # Left alone, it computes in bf16 wherever the processor can.
    precision = {"bf16": "bf16", "fp16": "f16"}.get(settings.precision, "f32")
    options = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    model = import_openvino().Core().compile_model(file, "CPU", options)
    if model.get_property("INFERENCE_PRECISION_HINT").get_type_name() != precision:
        cause = f"OpenVINO cannot compute in {settings.precision} on this processor"
        raise RankgateError(cause, "Use another `precision`, or record the scorer where it can.")
    input_types = {port.any_name: port.element_type.to_dtype() for port in model.inputs}
    _check_input_names(input_types, file)
    return input_types, lambda arrays: model(arrays)[0]


def _check_input_names(input_types: dict[str, Any], file: Path) -> None:
    unknown = sorted(input_types.keys() - {"input_ids", "attention_mask", "token_type_ids"})
    if unknown:
        cause = f"{file.name} takes an input named '{unknown[0]}', which a tokenizer does not give"
        raise RankgateError(cause, "Export it with input_ids, attention_mask and token_type_ids.")
