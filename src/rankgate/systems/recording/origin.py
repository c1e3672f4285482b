"""What made a recording, and whether today's scorer is still that one."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from rankgate.files import digest
from rankgate.stored import Record
from rankgate.systems.cache.keys import (
    ABSENT,
    content_hash,
    file_hashes,
    installed_version,
    library_versions,
    listing_hash,
    weights_among,
)
from rankgate.systems.cache.reads import changed_since, is_personal, path_of, project_of
from rankgate.systems.live import OUTPUT_FILTERS, Dependencies, LiveSystem
from rankgate.systems.recording import migrations
from rankgate.systems.runner import Runner
from rankgate.words import differences


class Origin(Record):
    """A recording's header: what its scores depend on."""

    settings: dict[str, Any]
    recipe: int
    files: dict[str, str]
    """The hashes of the scorer's code, weights and `depends_on`."""
    reads: dict[str, str] = {}
    """The hashes of the other files that it was seen to read."""
    uncommitted: list[str] = []
    """The files that git ignores or that lie outside the project, and so may be absent from a clone."""
    in_a_clone: dict[str, str] = {}
    """The hash of each folder that it lists, without such files."""
    libraries: dict[str, str]
    stamp: str | None = None
    cut_by_default: bool | None = None
    """Whether it was made by version 1 of the format, where a scorer that stated no cut had one."""

    @classmethod
    def of(cls, runner: Runner, reads: Mapping[str, str]) -> Self:
        """Return the origin of scores that this runner made, while its system read the files in `reads`."""
        system = runner.scorer
        dependencies = _dependencies(system)
        read_paths = _other_files_read(reads, dependencies, system)
        stamped: dict[str, Any] = {
            "settings": _settings(system),
            "recipe": system.recipe,
            "files": file_hashes(dependencies, runner.cache),
            "reads": {name: reads[name] for name in read_paths},
        }
        users_files = {}
        for name, path in dependencies.files.items():
            owner, _ = _owner(name, system)
            if owner.is_code:
                users_files[name] = path
        uncommitted = _uncommitted(users_files | read_paths, system)
        in_a_clone = {}
        for name, path in read_paths.items():
            if path.is_dir():
                in_a_clone[name] = _listing_hash_in_a_clone(path, system)
        return cls(
            **stamped,
            uncommitted=sorted(uncommitted),
            in_a_clone=in_a_clone,
            libraries=library_versions(dependencies),
            stamp=digest(stamped)[:8],
        )

    @property
    def weights(self) -> str | None:
        return weights_among(self.files) or weights_among(self.reads)

    def changes(self, runner: Runner) -> list[str]:
        """Return how today's system differs from the recorded one. With no difference, the recording is valid."""
        system = runner.scorer
        settings = _settings(system)
        if self.cut_by_default:
            settings = migrations.with_version_1_cuts(settings)
        changed = differences(self.settings, settings)
        if system.recipe != self.recipe:
            changed.append("rankgate now computes this kind differently")
        changed += self._changed_packages(system)
        changed_files = self._changed_files(runner)
        if weights_among(changed_files):
            other = weights_among(self.files | self.reads | changed_files)
            changed.append(f"other weights are behind the same name: {self.weights or 'none'} -> {other}")
        return changed + sorted(changed_files)

    def absent_packages(self, scorer: LiveSystem) -> list[str]:
        """Return the packages in `depends_on` that are not installed here, and so cannot be compared."""
        declared = _declared_packages(scorer)
        return [name for name in declared if name in self.libraries and not installed_version(name)]

    def _changed_packages(self, system: LiveSystem) -> list[str]:
        """Return the packages in `depends_on` that have another version here.

        No others count, because a model's recording is made where another torch is installed.
        """
        changed = []
        for name in _declared_packages(system):
            recorded = self.libraries.get(name, "not recorded")
            installed = installed_version(name)
            # What follows a plus names a build of one release, such as that for the CPU.
            if installed and installed.partition("+")[0] != recorded.partition("+")[0]:
                changed.append(f"{name} {recorded} -> {installed}")
        return changed

    def _changed_files(self, runner: Runner) -> dict[str, str]:
        """Return the files that differ from the recorded ones, each with its hash today."""
        system = runner.scorer
        files = _dependencies(system).files
        changed = {}
        paths = {}
        for name, today in changed_since(self.reads, system, runner.cache).items():
            if today != self.in_a_clone.get(name):
                changed[name] = today
                paths[name] = path_of(name, system)
        for name in self.files.keys() | files.keys():
            owner, own_name = _owner(name, system)
            if name in files:
                today = content_hash(files[name], runner.cache)
                old_style = migrations.version_1_file_hash(files[name], runner.cache)
                is_same = self.files.get(name) in (today, old_style)
                if not is_same and not self._is_unlisted_by_version_1(name, owner):
                    changed[name] = today
            elif owner.is_code:
                changed[name] = ABSENT
                paths[name] = owner.home.folders[0] / own_name
        return self._without_files_that_no_clone_has(changed, paths, system)

    def _is_unlisted_by_version_1(self, name: str, owner: LiveSystem) -> bool:
        if not self.cut_by_default or self.files.get(name):
            return False
        return migrations.version_1_left_unlisted(name, owner)

    def _without_files_that_no_clone_has(
        self, changed: Mapping[str, str], paths: Mapping[str, Path], system: LiveSystem
    ) -> dict[str, str]:
        """Return `changed` without the absent files that are not committed. The recording stands in for them."""
        absent = {name: paths[name] for name, today in changed.items() if today == ABSENT}
        excused = _uncommitted(absent, system) | (absent.keys() & set(self.uncommitted))
        # A folder that the scorer lists lacks them too.
        excused_folders: set[Path] = set()
        for name in excused:
            excused_folders.update(paths[name].parents)
        remaining = {}
        for name, today in changed.items():
            if name not in excused and paths.get(name) not in excused_folders:
                remaining[name] = today
        return remaining


def _settings(system: LiveSystem) -> dict[str, Any]:
    """Return the settings that a recording is held to."""
    settings = system.settings.identity()
    if system.scorer:
        # Scores are recorded whole, so they replay under any `top_n` or `min_score`.
        return {key: value for key, value in settings.items() if key not in OUTPUT_FILTERS}
    return settings


def _dependencies(system: LiveSystem) -> Dependencies:
    """Return the dependencies that are on this machine. A part's files are named with its prefix."""
    files = {}
    libraries: list[str] = []
    for prefix, part in system.leaves().items():
        dependencies = part.dependencies(fetch=False) or Dependencies()
        for name, path in dependencies.files.items():
            files[prefix + name] = path
        libraries += dependencies.libraries
    return Dependencies(files, libraries)


def _other_files_read(
    reads: Mapping[str, str], dependencies: Dependencies, system: LiveSystem
) -> dict[str, Path]:
    """Return the paths of the files in `reads` that are neither personal nor among the dependencies."""
    known = {os.path.normpath(path) for path in dependencies.files.values()}
    paths = {}
    for name in sorted(reads):
        if is_personal(name, system):
            continue
        path = path_of(name, system)
        if os.path.normpath(path) not in known:
            paths[name] = path
    return paths


def _declared_packages(system: LiveSystem) -> list[str]:
    """Return the entries of `depends_on` that name no file here, and so may be packages."""
    names = []
    for part in system.leaves().values():
        entries = getattr(part.settings, "depends_on", None) or ()
        names += [entry for entry in entries if not part.home.find(entry)]
    return names


def _owner(name: str, system: LiveSystem) -> tuple[LiveSystem, str]:
    """Return the part that a file belongs to, and the file's name there."""
    for prefix, part in system.leaves().items():
        if name.startswith(prefix):
            return part, name.removeprefix(prefix)
    return system, name


def _listing_hash_in_a_clone(folder: Path, system: LiveSystem) -> str:
    entries = {path.name: path for path in folder.iterdir()}
    return listing_hash(entries.keys() - _uncommitted(entries, system))


def _uncommitted(paths: Mapping[str, Path], system: LiveSystem) -> set[str]:
    """Return the names of the paths that lie outside the project, or that git ignores."""
    project = project_of(system.home.folders[0].resolve())
    inside = {}
    for name, path in paths.items():
        real_path = Path(os.path.realpath(path))
        if real_path.is_relative_to(project):
            inside[name] = os.fsencode(real_path)
    ignored = _ignored_by_git(list(inside.values()), project)
    return {name for name in paths if name not in inside or inside[name] in ignored}


def _ignored_by_git(paths: list[bytes], project: Path) -> list[bytes]:
    if not paths:
        return []
    command = ["git", "check-ignore", "-z", "--stdin"]
    try:
        finished = subprocess.run(command, input=b"\0".join(paths), cwd=project, capture_output=True)
    except OSError:
        return []
    return finished.stdout.split(b"\0")
