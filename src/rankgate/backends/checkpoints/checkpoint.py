"""A model's files, found without importing torch, and without the network once they are on disk."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from glob import escape
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from rankgate.backends.checkpoints.hub import HubSnapshot
from rankgate.errors import RankgateError
from rankgate.files import open_text
from rankgate.layout import Home

Device = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]

_VOCABULARY = ("tokenizer.json", "vocab.*", "*.model", "*.tiktoken", "*.spm")
_BASICS = (
    *_VOCABULARY,
    "config.json",
    "*token*.json",
    "merges.txt",
    "bpe.codes",
    "*.index.json",
    "adapter_*",
)
_TEMPLATES = ("*.jinja", "chat_template.json", "additional_chat_templates/*")
_RECIPE = (*_TEMPLATES, "modules.json", "*sentence*.json", "*processor_config.json", "artifact.metadata")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_LAYOUT = "A model folder holds config.json, the weights and the tokenizer, as save_pretrained writes."


@contextmanager
def needs_local_extra(extra: str = "local") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f'Install pytest-rankgate with its "{extra}" extra.'
        raise RankgateError(f"a local model needs {error.name}, which is not installed", remedy) from None


@dataclass(frozen=True)
class Checkpoint:
    """A folder, or a repository on the Hugging Face Hub whose files are downloaded as they are needed."""

    model: str
    revision: str | None
    home: Home
    fetch: bool = True
    """If not, a file that would have to be downloaded raises `NotOnDiskError`."""

    @cached_property
    def local(self) -> Path | None:
        return self.home.find(self.model)

    @cached_property
    def _snapshot(self) -> HubSnapshot:
        with needs_local_extra():
            return HubSnapshot.find(self.model, self.revision, fetch=self.fetch)

    @property
    def name(self) -> str:
        """Without its owner, or the folders above it."""
        return self.local.resolve().name if self.local else self.model.rpartition("/")[2]

    def names(self, *patterns: str) -> list[str]:
        """The checkpoint's files that match, whether or not they are downloaded."""
        if folder := self.local:
            paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
            return sorted({path.relative_to(folder).as_posix() for path in paths})
        paths_there = (PurePosixPath("/", name) for name in self._snapshot.names)
        return sorted(
            str(path)[1:] for path in paths_there if any(path.match(f"/{each}") for each in patterns)
        )

    def paths(self, names: Sequence[str]) -> dict[str, Path]:
        folder = self.local or self._snapshot.holding(names, fetch=self.fetch)
        return {name: folder / name for name in names}

    def json(self, name: str) -> Any:
        """None if the checkpoint has no such file."""
        if not (found := self.paths(self.names(escape(name)))):
            return None
        (path,) = found.values()
        with open_text(path) as file:
            try:
                content = json.load(file)
            except (ValueError, RecursionError) as error:
                raise RankgateError(f"invalid JSON ({error})", _LAYOUT, path=path) from None
        entries = content if name == "modules.json" and isinstance(content, list) else [content]
        if not all(isinstance(entry, dict) for entry in entries):
            raise RankgateError("this is not the JSON that a checkpoint holds", _LAYOUT, path=path)
        return content

    def config(self) -> dict[str, Any]:
        config = self.json("config.json")
        if config is None and not self.modules():
            raise RankgateError("this is not a model: it has no config.json", _LAYOUT, path=self.model)
        return dict(config or {})

    def modules(self) -> list[dict[str, Any]]:
        """The steps from text to score, as sentence-transformers saves them: each has a `type` and a `path`."""
        modules = self.json("modules.json") or []
        for module in modules:
            path = PurePosixPath(str(module.get("path", ""))) if isinstance(module, dict) else None
            if path is None or path.is_absolute() or ".." in path.parts:
                cause = "modules.json must list modules that lie inside the checkpoint"
                raise RankgateError(
                    cause, "Save the model again with sentence-transformers.", path=self.model
                )
        return list(modules)

    def chat_template(self) -> str:
        """The text of all its templates. Empty if it has none."""
        texts = [path.read_text("utf-8", "replace") for path in self.paths(self.names(*_TEMPLATES)).values()]
        return "".join(texts) or str((self.json("tokenizer_config.json") or {}).get("chat_template") or "")

    def is_qwen3(self) -> bool:
        return str(self.config().get("model_type")).startswith("qwen3")

    def weights(self) -> list[str]:
        if named := (self.json("config.json") or {}).get("transformers_weights"):
            patterns: Sequence[str] = [escape(str(named))]
        else:
            patterns = _WEIGHTS
        for pattern in patterns:
            index = pattern.replace("*", "") + ("" if pattern.endswith(".json") else ".index.json")
            shards = {str(name) for name in (self.json(index) or {}).get("weight_map", {}).values()}
            found = self.names(pattern, *map(escape, shards))
            if found:
                whole = shards <= set(found) or pattern.replace("*", "") in found
                return found if whole else []
        return []

    def files(self, *, recipe: bool = True, weights: bool = True, code: bool = False) -> dict[str, Path]:
        """What decides its scores, by name. `recipe` adds its prompts, templates and further modules."""
        names = self.names(*_BASICS, *(["*.py"] if code else [])) + (self.weights() if weights else [])
        if recipe:
            folders = [escape(str(module["path"])) for module in self.modules() if module.get("path")]
            inside = self.names(*(f"{folder}/*{deeper}" for folder in folders for deeper in ("", "/*")))
            # A module's weights may be there in both formats, and safetensors is the one that is read.
            twins = {
                name.replace("model.safetensors", "pytorch_model.bin") for name in inside if ".safe" in name
            }
            names += self.names(*_RECIPE) + [name for name in inside if name not in twins]
        return self.paths(sorted(set(names)))

    def require_complete(self, *, weights: bool = True, code: bool = False) -> Path:
        """The folder to load from. transformers makes up an empty tokenizer when its files are absent."""
        self.files(weights=weights, code=code)
        folder = self.local or self._snapshot.folder
        at_root = not (modules := self.modules()) or not modules[0].get("path")
        if at_root and ((weights and not self.weights()) or not self.names(*_VOCABULARY)):
            remedy = "Save both the model and its tokenizer there with save_pretrained."
            raise RankgateError("the weights or the tokenizer's files are missing", remedy, path=folder)
        return folder

    def folder(self) -> Path:
        """The checkpoint, downloaded if need be. Models load from here, so they match their cache key."""
        self.files()
        return self.local or self._snapshot.folder
