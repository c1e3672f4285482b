"""Finding the ONNX or OpenVINO file that a scorer runs. Imports no torch."""

from __future__ import annotations

from glob import escape
from pathlib import Path, PurePosixPath

from rankgate.backends.checkpoints.checkpoint import Checkpoint
from rankgate.errors import RankgateError
from rankgate.words import some

_USUAL_NAMES = {
    "onnx": ("onnx/model.onnx", "model.onnx"),
    "openvino": ("openvino/openvino_model.xml", "openvino_model.xml", "onnx/model.onnx", "model.onnx"),
}


def find_model_file(checkpoint: Checkpoint, backend: str, wanted: str | None) -> dict[str, Path]:
    """Return the model file, and then the files that hold its weights, by name.

    The result is empty if no file is `wanted` and the checkpoint has none of the usual ones.
    """
    names = (wanted, f"{backend}/{wanted}") if wanted else _USUAL_NAMES[backend]
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            continue
        found = checkpoint.names(escape(name))
        if found:
            weights = checkpoint.names(_weights_pattern(found[0]))
            return checkpoint.paths(found + weights)
    if not wanted:
        return {}

    in_suite = checkpoint.home.find(wanted)
    if in_suite and in_suite.is_file():
        weight_paths = sorted(in_suite.parent.glob(_weights_pattern(in_suite.name)))
        return {path.name: path for path in (in_suite, *weight_paths)}

    available = some(checkpoint.names("*.onnx", "*/*.onnx", "*.xml", "*/*.xml"), 12)
    remedy = f"It has {available}." if available else "Leave `model_file` out, and the model is exported."
    raise RankgateError(f"'{wanted}' is neither in '{checkpoint.model}' nor in the suite", remedy)


def _weights_pattern(name: str) -> str:
    """Return a glob for a model file's weights: model.bin for model.xml, or model.onnx_data for model.onnx."""
    path = PurePosixPath(escape(name))
    if path.suffix == ".xml":
        return str(path.with_suffix(".bin"))
    return f"{path}?*"
