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
_BASIC_FILES = (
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
_LAYOUT_REMEDY = "A model folder holds config.json, the weights and the tokenizer, as save_pretrained writes."


@contextmanager
def needs_local_extra(extra: str = "local") -> Iterator[None]:
    """Turn a missing library into an error that names the extra to install."""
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
        """The model's folder, or None if it is on the Hub."""
        return self.home.find(self.model)

    @cached_property
    def _snapshot(self) -> HubSnapshot:
        with needs_local_extra():
            return HubSnapshot.find(self.model, self.revision, fetch=self.fetch)

    @property
    def name(self) -> str:
        """The model's name without its owner, or without the folders above it."""
        if self.local:
            return self.local.resolve().name
        return self.model.rpartition("/")[2]

    def names(self, *patterns: str) -> list[str]:
        """Return the names of the files that match any pattern, whether or not they are downloaded."""
        if self.local:
            return _glob_folder(self.local, patterns)
        return _glob_names(self._snapshot.names, patterns)

    def paths(self, names: Sequence[str]) -> dict[str, Path]:
        """Return the path of each named file, downloading those that are not yet on disk."""
        folder = self.local or self._snapshot.holding(names, fetch=self.fetch)
        return {name: folder / name for name in names}

    def json(self, name: str) -> Any:
        """Return the content of a JSON file, or None if the checkpoint has no such file."""
        found = self.paths(self.names(escape(name)))
        if not found:
            return None
        (path,) = found.values()
        with open_text(path) as file:
            try:
                content = json.load(file)
            except (ValueError, RecursionError) as error:
                raise RankgateError(f"invalid JSON ({error})", _LAYOUT_REMEDY, path=path) from None
        # modules.json is a list of objects, and every other file is one object.
        entries = content if name == "modules.json" and isinstance(content, list) else [content]
        if not all(isinstance(entry, dict) for entry in entries):
            raise RankgateError("this is not the JSON that a checkpoint holds", _LAYOUT_REMEDY, path=path)
        return content

    def config(self) -> dict[str, Any]:
        config = self.json("config.json")
        if config is None and not self.modules():
            raise RankgateError("this is not a model: it has no config.json", _LAYOUT_REMEDY, path=self.model)
        return dict(config or {})

    def modules(self) -> list[dict[str, Any]]:
        """Return the steps from text to score that sentence-transformers saved. Each has a `type` and a `path`."""
        modules = self.json("modules.json") or []
        for module in modules:
            if not _lies_inside_checkpoint(module):
                cause = "modules.json must list modules that lie inside the checkpoint"
                remedy = "Save the model again with sentence-transformers."
                raise RankgateError(cause, remedy, path=self.model)
        return list(modules)

    def chat_template(self) -> str:
        """Return the text of all its templates, which is empty if it has none."""
        paths = self.paths(self.names(*_TEMPLATES))
        text = "".join(path.read_text("utf-8", "replace") for path in paths.values())
        if text:
            return text
        tokenizer_config = self.json("tokenizer_config.json") or {}
        return str(tokenizer_config.get("chat_template") or "")

    def is_qwen3(self) -> bool:
        return str(self.config().get("model_type")).startswith("qwen3")

    def weights(self) -> list[str]:
        """Return the names of the files that hold its weights. The list is empty if any of them is missing."""
        config = self.json("config.json") or {}
        named = config.get("transformers_weights")
        patterns = [escape(str(named))] if named else _WEIGHTS
        for pattern in patterns:
            # The weights are in one file, or in shards that an index lists.
            single_file = pattern.replace("*", "")
            index_file = single_file if pattern.endswith(".json") else f"{single_file}.index.json"
            index = self.json(index_file) or {}
            shards = {str(name) for name in index.get("weight_map", {}).values()}
            found = self.names(pattern, *map(escape, shards))
            if found:
                is_complete = shards <= set(found) or single_file in found
                return found if is_complete else []
        return []

    def files(self, *, recipe: bool = True, weights: bool = True, code: bool = False) -> dict[str, Path]:
        """Return the files that decide its scores, by name. `recipe` adds its prompts, templates and modules."""
        patterns = list(_BASIC_FILES)
        if code:
            patterns.append("*.py")
        names = self.names(*patterns)
        if weights:
            names += self.weights()
        if recipe:
            names += self._module_files()
            names += self.names(*_RECIPE)
        return self.paths(sorted(set(names)))

    def _module_files(self) -> list[str]:
        """Return the names of the files in its modules' folders."""
        patterns = []
        for module in self.modules():
            if module.get("path"):
                folder = escape(str(module["path"]))
                patterns += [f"{folder}/*", f"{folder}/*/*"]
        names = self.names(*patterns)
        # A module's weights may be there in both formats, and safetensors is the one that is read.
        unread = {name.replace("model.safetensors", "pytorch_model.bin") for name in names if ".safe" in name}
        return [name for name in names if name not in unread]

    def require_complete(self, *, weights: bool = True, code: bool = False) -> Path:
        """Return the folder to load from, and raise if it lacks the weights or the tokenizer.

        transformers would make up an empty tokenizer when its files are absent.
        """
        self.files(weights=weights, code=code)  # Downloads them.
        folder = self.local or self._snapshot.folder
        modules = self.modules()
        if modules and modules[0].get("path"):
            return folder  # The model lies in its first module's folder, and not at the top.
        lacks_weights = weights and not self.weights()
        if lacks_weights or not self.names(*_VOCABULARY):
            remedy = "Save both the model and its tokenizer there with save_pretrained."
            raise RankgateError("the weights or the tokenizer's files are missing", remedy, path=folder)
        return folder

    def folder(self) -> Path:
        """Return its folder, downloaded if need be. Models load from here, so they match their cache key."""
        self.files()
        return self.local or self._snapshot.folder


def _glob_folder(folder: Path, patterns: Sequence[str]) -> list[str]:
    names = set()
    for pattern in patterns:
        for path in folder.glob(pattern):
            if path.is_file():
                names.add(path.relative_to(folder).as_posix())
    return sorted(names)


def _glob_names(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    matches = []
    for name in names:
        # Without the leading slashes, `match` would find a pattern in any subfolder too.
        path = PurePosixPath("/", name)
        if any(path.match(f"/{pattern}") for pattern in patterns):
            matches.append(str(path).removeprefix("/"))
    return sorted(matches)


def _lies_inside_checkpoint(module: Any) -> bool:
    if not isinstance(module, dict):
        return False
    path = PurePosixPath(str(module.get("path", "")))
    return not path.is_absolute() and ".." not in path.parts
