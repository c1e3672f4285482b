"""Making an ONNX file from a checkpoint's weights, and an int8 one from that."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from filelock import FileLock

from rankgate.backends.local.model import TRIAL
from rankgate.errors import RankgateError

_EXPORTS_KEPT = 4
"""How many checkpoints' exports stay in the cache: those used last."""
_INT8_OPERATORS = {
    "DynamicQuantizeLinear",
    "QuantizeLinear",
    "MatMulInteger",
    "DynamicQuantizeMatMul",
    "QAttention",
}


class _OneOutput(torch.nn.Module):
    """A network as the exporter traces it: with its inputs by position, and with one output."""

    def __init__(self, network: Any, names: Sequence[str], output: str) -> None:
        super().__init__()
        self.network = network
        self.names = names
        self.output = output

    def forward(self, *inputs: torch.Tensor) -> Any:
        named_inputs = dict(zip(self.names, inputs, strict=True))
        return self.network(**named_inputs)[self.output]


def export(
    load_network: Callable[[], Any], tokenizer: Any, output: str, target: Path, onnxruntime: Any
) -> Path:
    """Export the network to `target`, unless that is there already, and return it.

    The file is kept only if it gives torch's results on a batch of another shape.
    """

    def write(path: Path) -> None:
        traced_batch = _trial_batch(tokenizer, TRIAL.docs[1:])
        other_batch = _trial_batch(tokenizer, [TRIAL.docs[2][:-60], *TRIAL.docs[:2]])
        names = list(traced_batch)
        model = _OneOutput(load_network(), names, output).eval()
        axes = {name: {0: "pairs", 1: "tokens"} for name in names}
        with torch.no_grad():
            torch.onnx.export(
                model,
                tuple(traced_batch.values()),
                path,
                input_names=names,
                output_names=[output],
                dynamic_axes=axes,
                dynamo=False,
            )
            expected = model(*other_batch.values())
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        arrays = {node.name: other_batch[node.name].numpy() for node in session.get_inputs()}
        found = session.run([output], arrays)[0]
        if not torch.allclose(torch.from_numpy(found), expected, rtol=0, atol=1e-3):
            cause = "the model gives other scores once it is exported to ONNX"
            remedy = "Export it with its makers' tools, and name the result as `model_file`."
            raise RankgateError(cause, remedy)

    return _write_once(target, write)


def _trial_batch(tokenizer: Any, docs: Sequence[str]) -> Any:
    queries = [TRIAL.query] * len(docs)
    return tokenizer(queries, docs, padding=True, truncation=True, return_tensors="pt")


def quantise(source: Path, target: Path) -> Path:
    """Write an int8 copy of `source` to `target`, unless that is there already, and return it.

    This is ONNX Runtime's dynamic quantisation. Weights take 7 bits, so that sums overflow on no processor.
    """
    if source.suffix != ".onnx":
        remedy = "Name a quantised file or an .onnx file as `model_file`."
        raise RankgateError(f"{source.name} is not quantised, and rankgate quantises only ONNX files", remedy)

    def write(path: Path) -> None:
        import onnx

        quantize_dynamic = import_module("onnxruntime.quantization").quantize_dynamic
        with _without_warnings():  # Given a path, it would write a file of its own beside the user's.
            quantize_dynamic(onnx.load(source), path, ["MatMul"], per_channel=True, reduce_range=True)

    return _write_once(target, write)


def is_quantised(file: Path) -> bool:
    if file.suffix == ".xml":
        text = file.read_text("utf-8")
        return 'type="FakeQuantize"' in text or 'element_type="u8"' in text
    return any(node.op_type in _INT8_OPERATORS for node in _graph(file).node)


def check_weights_are_known(file: Path, known: Sequence[Path]) -> None:
    """Raise if an ONNX file keeps weights outside the `known` files, which are those that the cache key covers."""
    weight_files = set()
    for tensor in _graph(file).initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                weight_files.add(entry.value)
    unknown = sorted(weight_files - {path.name for path in known})
    if unknown:
        cause = f"{file.name} keeps weights in '{unknown[0]}', where a change would go unseen"
        raise RankgateError(cause, f"Save it with all its weights in one file, {file.name}_data.")


def _graph(file: Path) -> Any:
    import onnx

    return onnx.load(file, load_external_data=False).graph


def _write_once(target: Path, write: Callable[[Path], None]) -> Path:
    """Return `target`, which `write` makes if it does not exist. Its folder holds one checkpoint's exports."""
    folder = target.parent
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not target.exists():
            with TemporaryDirectory(dir=folder) as draft:
                write(Path(draft, target.name))
                # A model of over 2 GB is several files. The one that names the rest is moved into place last.
                target_last = sorted(Path(draft).iterdir(), key=lambda path: path.name == target.name)
                for path in target_last:
                    path.replace(folder / path.name)
    folder.touch()  # Marks it as used last.
    _prune_exports(folder.parent)
    return target


def _prune_exports(exports: Path) -> None:
    with suppress(OSError):  # Another run may be pruning too.
        newest_first = sorted(exports.glob("*/"), key=lambda folder: -folder.stat().st_mtime)
        for old in newest_first[_EXPORTS_KEPT:]:
            shutil.rmtree(old)


@contextmanager
def _without_warnings() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
