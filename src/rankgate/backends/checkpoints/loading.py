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
    @property
    def model(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def precision(self) -> str: ...


def choose_device(wanted: str) -> str:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(name for name, available in present.items() if available)
    if not present[wanted.partition(":")[0]]:
        raise RankgateError(f"there is no {wanted} device here", "Set `device: auto`, or record the scorer.")
    return wanted


@contextmanager
def quiet() -> Iterator[None]:
    """Silences the library's notes while loading; what matters in them is checked here instead."""
    logs = transformers.utils.logging
    level, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logs.set_verbosity(logging.ERROR)
        logs.disable_progress_bar()
        try:
            yield
        finally:
            logs.set_verbosity(level)
            if bars:
                logs.enable_progress_bar()


@contextmanager
def refusing_untrained(name: str) -> Iterator[set[str]]:
    """Fails if any model loaded inside has weights that its checkpoint lacks. Yields the unused ones.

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
    """Turns whatever a library raises over a model's files into one message."""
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
    """The model on its device, its tokenizer, and the checkpoint's weights that the model has no use for."""
    device = choose_device(settings.device)
    with loading(settings.model), refusing_untrained(settings.model) as unused:
        model = auto_class.from_pretrained(folder, dtype=DTYPES[settings.precision], trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return model.to(device).eval(), tokenizer, unused


def load_modules(library_class: Any, folder: Path, settings: PairSettings) -> Any:
    """A model of sentence-transformers, on its device."""
    with loading(settings.model), refusing_untrained(settings.model):
        return library_class(
            str(folder),
            device=choose_device(settings.device),
            local_files_only=True,
            trust_remote_code=bool(settings.trust_remote_code),
            model_kwargs={"dtype": DTYPES[settings.precision]},
        ).eval()


def widen_head(network: torch.nn.Module, labels: int) -> None:
    """Half precision has few values between 8 and 16, so the last layer would round scores into ties."""
    layers = (module for module in network.modules() if isinstance(module, torch.nn.Linear))
    for head in [layer for layer in layers if layer.out_features == labels][-1:]:
        if head.weight.dtype != torch.float32:
            head.float().register_forward_pre_hook(lambda _, inputs: (inputs[0].float(),))


def two_rows(output_layer: Any, first: int, second: int) -> torch.nn.Linear:
    """A language model's output layer for two tokens only, in fp32 whatever the model's precision."""
    head = torch.nn.Linear(output_layer.in_features, 2, bias=False, device="meta")
    for name, values in output_layer.named_parameters():
        setattr(head, name, torch.nn.Parameter(values[[first, second]].detach().float(), requires_grad=False))
    head.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(),))
    return head
