"""What a score depends on, worked out with no torch and no network."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Mapping
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from rankgate.backends.calls import fields_of
from rankgate.cache import Cache
from rankgate.files import digest, digest_texts
from rankgate.systems.live import OUTPUT_FILTERS, Dependencies, LiveSystem

ABSENT = "absent"
"""The hash of a file that is not there."""
WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".onnx", ".gguf", ".h5", ".joblib", ".pkl", ".npz")


def cache_key(scorer: LiveSystem, dependencies: Dependencies, cache: Cache) -> str:
    """Return the key under which the scorer's scores are cached."""
    return digest({
        "settings": settings_hash(scorer),
        "files": {name: cache.file_hash(path) for name, path in dependencies.files.items()},
        "libraries": library_versions(dependencies),
        "parts": [cache_key(part, Dependencies(), cache) for part in dependencies.parts],
        "cuts": [part.settings.model_dump(include=set(OUTPUT_FILTERS)) for part in dependencies.parts],
        "code": [cache.file_hash(path) for path in _engine_code(scorer)],
    })  # fmt: skip


def responses_key(system: LiveSystem, cache: Cache) -> str | None:
    """Return the key under which a server's responses are kept. Other systems have none."""
    dependencies = system.dependencies() if system.remote else None
    return cache_key(system, dependencies, cache) if dependencies else None


def settings_hash(scorer: LiveSystem) -> str:
    return digest(
        scorer.settings.model_dump(mode="json", exclude={*scorer.settings.transport, *OUTPUT_FILTERS})
    )


def fields_text(doc: str) -> str:
    """Return a document's id and metadata as text, for a hash."""
    name, metadata = fields_of(doc)
    entries = sorted((str(key), value) for key, value in metadata.items())
    return json.dumps([name, entries], default=str)


def file_hashes(dependencies: Dependencies, cache: Cache) -> dict[str, str]:
    """Return each file's hash. These may be committed, since every checkout gives the same."""
    return {name: content_hash(path, cache) for name, path in dependencies.files.items()}


def content_hash(path: Path, cache: Cache) -> str:
    """Return the hash of a file's content, or of the names in a folder."""
    if path.is_dir():
        return listing_hash(entry.name for entry in path.iterdir())
    if not path.is_file():
        return ABSENT
    if path.suffix == ".py":
        return digest_texts([path.read_text("latin-1")])
    return cache.file_hash(path, portable=True)


def listing_hash(names: Iterable[str]) -> str:
    return digest(sorted(name for name in names if not name.startswith((".", "__pycache__"))))


def weights_identity(scorer: LiveSystem, cache: Cache) -> str | None:
    """Return a short name for the scorer's weights. None if it has none on this machine; nothing is downloaded."""
    paths = []
    for part in scorer.leaves().values():
        dependencies = part.dependencies(fetch=False) or Dependencies()
        paths += [path for path in dependencies.files.values() if path.name.endswith(WEIGHTS)]
    return weights_among({str(path): content_hash(path, cache) for path in paths})


def weights_among(hashes: Mapping[str, str]) -> str | None:
    """Return a short name for the weights among these files, or None if there are none.

    For a single file, this is the start of its SHA-256, which a model hub shows too.
    """
    weights = {file_hash for name, file_hash in hashes.items() if name.endswith(WEIGHTS)}
    weights.discard(ABSENT)
    if not weights:
        return None
    if len(weights) == 1:
        return weights.pop()[:12]
    return digest(sorted(weights))[:12]


def library_versions(dependencies: Dependencies) -> dict[str, str]:
    """Return the version of each library that is installed here."""
    versions = {}
    for name in dependencies.libraries:
        installed = installed_version(name)
        if installed:
            versions[name] = installed
    return versions


def installed_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except (PackageNotFoundError, ValueError):
        return None


def _engine_code(system: LiveSystem) -> list[Path]:
    """Return the modules of the system's classes, and the files that they name as their engine."""
    classes = [cls for cls in type(system).__mro__ if issubclass(cls, LiveSystem)]
    modules = [Path(inspect.getfile(cls)) for cls in classes]
    package = Path(__file__).parents[2]
    engine_files: list[Path] = []
    for pattern in system.engine:
        engine_files += package.glob(pattern)
    return modules + sorted(engine_files)
