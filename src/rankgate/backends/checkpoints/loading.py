"""Loading a checkpoint, and refusing one whose scores would be noise."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol
from unittest.mock import patch

import torch
import transformers

from rankgate.backends.local.settings import PairSettings
from rankgate.errors import RankgateError
from rankgate.words import excerpt, some

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Placement(Protocol):
    """The settings that say which model is loaded, where, and in what precision."""

    @property
    def model(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def precision(self) -> str: ...


def choose_device(wanted: str) -> str:
    """Return the device that is wanted, or for "auto", the best one here."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        for name in ("cuda", "mps"):
            if present[name]:
                return name
        return "cpu"
    device_type = wanted.partition(":")[0]
    if not present[device_type]:
        raise RankgateError(f"there is no {wanted} device here", "Set `device: auto`, or record the scorer.")
    return wanted


@contextmanager
def quiet() -> Iterator[None]:
    """Silence the library's notes while loading; what matters in them is checked here instead."""
    logs = transformers.utils.logging
    level = logs.get_verbosity()
    had_progress_bars = logs.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logs.set_verbosity(logging.ERROR)
        logs.disable_progress_bar()
        try:
            yield
        finally:
            logs.set_verbosity(level)
            if had_progress_bars:
                logs.enable_progress_bar()


@contextmanager
def refusing_untrained(name: str) -> Iterator[set[str]]:
    """Raise if any model loaded inside has weights that its checkpoint lacks. Yield the unused ones.

    transformers fills such weights at random and carries on. Wrapping its loader also covers libraries
    that call it themselves.
    """
    original = transformers.PreTrainedModel.from_pretrained.__func__
    missing: set[str] = set()
    unused: set[str] = set()

    def from_pretrained(cls: Any, /, *args: Any, output_loading_info: bool = False, **options: Any) -> Any:
        model, info = original(cls, *args, output_loading_info=True, **options)
        # A bare encoder has a pooler that sentence-transformers never reads.
        missing.update(key for key in info["missing_keys"] if not key.startswith("pooler."))
        unused.update(info["unexpected_keys"])
        return (model, info) if output_loading_info else model

    with patch.object(transformers.PreTrainedModel, "from_pretrained", classmethod(from_pretrained)):
        yield unused
    if missing:
        raise RankgateError(
            f"'{name}' has no trained weights for {some(sorted(missing))}, so its scores would be random",
            "An embedding or base model is not a reranker; an embedder can be a first stage (`kind: dense`). "
            "If this is a reranker with a head of its own, wrap its makers' code as a Python scorer.",
        )


@contextmanager
def loading(name: str, remedy: str = "Check its files.") -> Iterator[None]:
    """Turn whatever a library raises over a model's files into one message."""
    with quiet():
        try:
            yield
        except (RankgateError, ModuleNotFoundError):
            raise
        except Exception as error:
            raise RankgateError(
                f"'{name}' could not be loaded ({excerpt(str(error), 300)})", remedy
            ) from error


def load_pretrained(auto_class: Any, folder: Path, settings: Placement) -> tuple[Any, Any, set[str]]:
    """Return the model on its device, its tokenizer, and the names of the weights that it has no use for."""
    device = choose_device(settings.device)
    with loading(settings.model), refusing_untrained(settings.model) as unused:
        model = auto_class.from_pretrained(folder, dtype=DTYPES[settings.precision], trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return model.to(device).eval(), tokenizer, unused


def load_modules(library_class: Any, folder: Path, settings: PairSettings) -> Any:
    """Return a model of sentence-transformers, on its device."""
    with loading(settings.model), refusing_untrained(settings.model):
        return library_class(
            str(folder),
            device=choose_device(settings.device),
            local_files_only=True,
            trust_remote_code=bool(settings.trust_remote_code),
            model_kwargs={"dtype": DTYPES[settings.precision]},
        ).eval()


def widen_head(network: torch.nn.Module, labels: int) -> None:
    """Make the last linear layer that has `labels` outputs compute in fp32.

    Half precision has few values between 8 and 16, so that layer would round scores into ties.
    """
    head = None
    for module in network.modules():
        if isinstance(module, torch.nn.Linear) and module.out_features == labels:
            head = module
    if head is not None and head.weight.dtype != torch.float32:
        head.float()
        head.register_forward_pre_hook(_input_to_fp32)


def two_rows(output_layer: Any, first: int, second: int) -> torch.nn.Linear:
    """Return a language model's output layer for two tokens only, in fp32 whatever the model's precision."""
    head = torch.nn.Linear(output_layer.in_features, 2, bias=False, device="meta")
    for name, values in output_layer.named_parameters():  # The weight, and the bias if there is one.
        rows = values[[first, second]].detach().float()
        setattr(head, name, torch.nn.Parameter(rows, requires_grad=False))
    head.register_forward_pre_hook(_input_to_fp32)
    return head


def _input_to_fp32(layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
    return (inputs[0].float(),)
