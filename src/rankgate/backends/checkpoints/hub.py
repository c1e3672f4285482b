"""One commit of a repository on the Hugging Face Hub, in the cache that the Hub's library keeps."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from rankgate.errors import RankgateError
from rankgate.words import excerpt


class NotOnDiskError(Exception):
    """A file would have to be downloaded, and that was not asked for."""


@dataclass(frozen=True)
class HubSnapshot:
    model: str
    folder: Path
    """Named after its commit."""
    names: Sequence[str]
    """Every file of the repository. A copy made for another use may lack one that changes the scores."""

    @classmethod
    def find(cls, model: str, revision: str | None, *, fetch: bool) -> HubSnapshot:
        """Return the copy on this machine if there is one, and otherwise the Hub's."""
        try:
            folder = _cached_folder(model, revision)
        except ModuleNotFoundError:
            if fetch:
                raise
            folder = None
        if folder is None:
            if not fetch:
                raise NotOnDiskError
            folder = _download(model, revision, ["config.json", "modules.json"])
        names = _cached_listing(model, folder)
        if names is None and fetch and not _was_asked_for_modules(model, folder):
            with suppress(RankgateError):  # With no network, the copy is all there is.
                downloaded = _download(model, folder.name, ["modules.json", "config.json"])
                names = _cached_listing(model, downloaded)
        if not names:
            names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        return cls(model, folder, names)

    def holding(self, names: Sequence[str], *, fetch: bool) -> Path:
        """Return the folder, once it holds these files."""
        missing = [name for name in names if not (self.folder / name).is_file()]
        if missing:
            if not fetch:
                raise NotOnDiskError
            _download(self.model, self.folder.name, missing)
        return self.folder


def _cached_folder(model: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for name in ("config.json", "modules.json"):
        with suppress(ValueError):
            found = try_to_load_from_cache(model, name, revision=revision)
            if isinstance(found, str):
                return Path(found).parent
    return None


def _cached_listing(model: str, folder: Path) -> list[str] | None:
    """Return the names of all the repository's files, or None if the cache has no list of them."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return [file.path for file in get_cached_repo_tree(model, revision=folder.name)]
    except CachedRepoTreeNotFoundError:
        return None


def _was_asked_for_modules(model: str, folder: Path) -> bool:
    """Return whether sentence-transformers has loaded this copy, and so has fetched all that it needs."""
    from huggingface_hub import try_to_load_from_cache

    asked = try_to_load_from_cache(model, "modules.json", revision=folder.name) is not None
    return asked and any(path.suffix in (".safetensors", ".bin", ".onnx") for path in folder.rglob("*"))


def _download(model: str, revision: str | None, names: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        patterns = [escape(name) for name in names]
        return Path(snapshot_download(model, revision=revision, allow_patterns=patterns))
    except Exception as error:
        raise RankgateError(
            f"the model '{model}' is not a folder here, and could not be downloaded ({excerpt(str(error), 160)})",
            "Check its name, your network and HF_TOKEN. If it cannot run here, record it elsewhere "
            "(`recorded: true`).",
        ) from None
