"""Finding the ONNX or OpenVINO file that a scorer runs. Imports no torch."""

from __future__ import annotations

from glob import escape
from pathlib import Path, PurePosixPath

from rankgate.backends.checkpoints.checkpoint import Checkpoint
from rankgate.errors import RankgateError
from rankgate.words import some

_USUAL = {
    "onnx": ("onnx/model.onnx", "model.onnx"),
    "openvino": ("openvino/openvino_model.xml", "openvino_model.xml", "onnx/model.onnx", "model.onnx"),
}


def find_model_file(checkpoint: Checkpoint, backend: str, wanted: str | None) -> dict[str, Path]:
    """The file, and then those that hold its weights. Empty if none is named and the checkpoint has none."""
    for name in (wanted, f"{backend}/{wanted}") if wanted else _USUAL[backend]:
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        if inside and (found := checkpoint.names(escape(name))):
            return checkpoint.paths(found + checkpoint.names(*_beside(found[0])))
    if not wanted:
        return {}
    if (path := checkpoint.home.find(wanted)) and path.is_file():
        beside = sorted(each for pattern in _beside(path.name) for each in path.parent.glob(pattern))
        return {each.name: each for each in (path, *beside)}
    there = some(checkpoint.names("*.onnx", "*/*.onnx", "*.xml", "*/*.xml"), 12)
    remedy = f"It has {there}." if there else "Leave `model_file` out, and the model is exported."
    raise RankgateError(f"'{wanted}' is neither in '{checkpoint.model}' nor in the suite", remedy)


def _beside(name: str) -> list[str]:
    path = PurePosixPath(escape(name))
    return [str(path.with_suffix(".bin"))] if path.suffix == ".xml" else [f"{path}?*"]
