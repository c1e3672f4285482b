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

_VARIABLE_PREFIX = "variable:"
_IGNORED_FOLDERS = {"site-packages", "dist-packages", ".git", ".rankgate", "__pycache__"}
_SYSTEM_FOLDERS = (
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/etc",
    "/usr/lib",
    "/usr/share",
    "/System",
    "/private/etc",
)
_PYTHON_FOLDERS = (Path(os.__file__).parent, Path(__file__).parents[2], sys.prefix, sys.base_prefix)


def files_read(scorer: LiveSystem, cache: Cache) -> dict[str, str]:
    """Return each file's hash when it was first read, since that is the content that the code still holds."""
    for part in scorer.leaves().values():
        for opened in part.newly_opened():
            for name, path in _data_files(opened, scorer.home.folders[0]):
                if name not in scorer.reads:
                    scorer.reads[name] = _file_hash(path, cache)
        for variable in part.variables_read():
            scorer.reads.setdefault(_VARIABLE_PREFIX + variable, _variable_hash(variable))
    return scorer.reads


def changed_since(reads: Mapping[str, str], scorer: LiveSystem, cache: Cache) -> dict[str, str]:
    """Return the files and variables that differ now, each with its hash today."""
    changed = {}
    for name, before in reads.items():
        if name.startswith(_VARIABLE_PREFIX):
            now = _variable_hash(name.removeprefix(_VARIABLE_PREFIX))
        else:
            now = _file_hash(path_of(name, scorer), cache)
        if now != before:
            changed[name] = now
    return changed


def path_of(name: str, scorer: LiveSystem) -> Path:
    """Return where the file with this name is on this machine."""
    path = Path(name)
    if name.startswith("~/"):
        path = path.expanduser()
    return scorer.home.folders[0] / path


def is_personal(name: str, scorer: LiveSystem) -> bool:
    """Whether it differs between colleagues as a matter of course, as variables, keys and tools' settings do."""
    if name.startswith(_VARIABLE_PREFIX):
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
    """Return the repository that holds a folder, or else the folder."""
    for ancestor in (folder, *folder.parents):
        if (ancestor / ".git").exists():
            return ancestor
    return folder


def _data_files(path: Path, home: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each file that counts as read when this one is opened.

    Python, its libraries and the operating system are left out.
    """
    if path.suffix == ".pyc":
        with suppress(ValueError):
            path = Path(source_from_cache(path))
    if _IGNORED_FOLDERS.intersection(path.parts):
        return
    home = home.resolve()
    project = project_of(home)
    in_project = path.is_relative_to(project)
    for folder in (*_SYSTEM_FOLDERS, *_PYTHON_FOLDERS):
        # The project itself may lie in such a folder, and its own files still count.
        if in_project and project.is_relative_to(folder):
            continue
        if path.is_relative_to(folder):
            return
    if not in_project and not os.path.lexists(path):
        return
    files = [path]
    if path.name == "config.json":
        # Weights are mostly read by compiled code, which Python does not see. Their configuration is seen.
        files += [sibling for sibling in path.parent.glob("*") if sibling.name.endswith(WEIGHTS)]
    for file in files:
        if in_project:
            yield Path(os.path.relpath(file, home)).as_posix(), file
        elif file.is_relative_to(Path.home()):
            yield f"~/{file.relative_to(Path.home()).as_posix()}", file
        else:
            yield file.as_posix(), file


def _variable_hash(name: str) -> str:
    return digest([name, os.environ.get(name)])


def _file_hash(path: Path, cache: Cache) -> str:
    try:
        return content_hash(path, cache)
    except (OSError, RankgateError):
        return "unreadable"
