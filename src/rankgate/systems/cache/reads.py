"""The files and environment variables that the user's code was seen to read.

Their names mean the same in another checkout.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache as remember
from importlib.util import source_from_cache
from pathlib import Path

from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.systems.cache.keys import WEIGHTS, content_hash
from rankgate.systems.live import LiveSystem

_VARIABLE = "variable:"
_NEVER = {"site-packages", "dist-packages", ".git", ".rankgate", "__pycache__"}
_SYSTEM = ("/proc", "/sys", "/dev", "/run", "/etc", "/usr/lib", "/usr/share", "/System", "/private/etc")
_PYTHON = (Path(os.__file__).parent, Path(__file__).parents[2], sys.prefix, sys.base_prefix)


def files_read(scorer: LiveSystem, cache: Cache) -> dict[str, str]:
    """Each file's hash when it was first read, since that is the content that the code still holds."""
    for part in scorer.leaves().values():
        for opened in part.newly_opened():
            for name, path in _data_files(opened, scorer.home.folders[0]):
                if name not in scorer.reads:
                    scorer.reads[name] = _hash(path, cache)
        for variable in part.variables_read():
            scorer.reads.setdefault(_VARIABLE + variable, _variable_hash(variable))
    return scorer.reads


def changed_since(reads: Mapping[str, str], scorer: LiveSystem, cache: Cache) -> dict[str, str]:
    """Those that differ now, each with its hash today."""
    changed = {}
    for name, before in reads.items():
        if name.startswith(_VARIABLE):
            now = _variable_hash(name.removeprefix(_VARIABLE))
        else:
            now = _hash(path_of(name, scorer), cache)
        if now != before:
            changed[name] = now
    return changed


def path_of(name: str, scorer: LiveSystem) -> Path:
    return (
        scorer.home.folders[0] / Path(name).expanduser()
        if name[:2] == "~/"
        else scorer.home.folders[0] / name
    )


def is_personal(name: str, scorer: LiveSystem) -> bool:
    """Whether it differs between colleagues as a matter of course, as variables, keys and tools' settings do."""
    if name.startswith(_VARIABLE):
        return True
    path = path_of(name, scorer)
    if not (name.startswith("~/") or Path(name).is_absolute()):
        return path.name.startswith(".env") or path.suffix == ".env"
    # In a Hugging Face cache, `refs` says which revision a name stands for.
    is_model = (
        path.name.endswith(WEIGHTS) or (path.parent / "config.json").exists() or path.parent.name == "refs"
    )
    return any(part.startswith(".") for part in path.parts) and not is_model


@remember
def project_of(folder: Path) -> Path:
    """The repository that holds a folder, or else the folder."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def _data_files(path: Path, home: Path) -> Iterator[tuple[str, Path]]:
    """Leaves out Python, its libraries and the operating system."""
    with suppress(ValueError):
        path = Path(source_from_cache(path)) if path.suffix == ".pyc" else path
    if _NEVER.intersection(path.parts):
        return
    home = home.resolve()
    project = project_of(home)
    inside = path.is_relative_to(project)
    others = [each for each in (*_SYSTEM, *_PYTHON) if not (inside and project.is_relative_to(each))]
    if any(path.is_relative_to(other) for other in others) or not (inside or os.path.lexists(path)):
        return
    # Weights are mostly read by compiled code, which Python does not see. Their configuration is seen.
    beside = path.parent.glob("*") if path.name == "config.json" else ()
    for each in (path, *(other for other in beside if other.name.endswith(WEIGHTS))):
        if inside:
            yield Path(os.path.relpath(each, home)).as_posix(), each
        elif each.is_relative_to(Path.home()):
            yield f"~/{each.relative_to(Path.home()).as_posix()}", each
        else:
            yield each.as_posix(), each


def _variable_hash(name: str) -> str:
    return digest([name, os.environ.get(name)])


def _hash(path: Path, cache: Cache) -> str:
    try:
        return content_hash(path, cache)
    except (OSError, RankgateError):
        return "unreadable"
