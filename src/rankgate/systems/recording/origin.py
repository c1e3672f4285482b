"""What made a recording, and whether today's scorer is still that one."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from rankgate.files import digest
from rankgate.stored import Record
from rankgate.systems.cache.keys import (
    ABSENT,
    WEIGHTS,
    content_hash,
    installed_version,
    library_versions,
    listing_hash,
    weights_among,
)
from rankgate.systems.cache.reads import changed_since, is_personal, path_of, project_of
from rankgate.systems.live import CUTS, Dependencies, LiveSystem
from rankgate.systems.runner import Runner
from rankgate.words import differences


class Origin(Record):
    settings: dict[str, Any]
    recipe: int
    files: dict[str, str]
    """The hashes of the scorer's code, weights and `depends_on`."""
    reads: dict[str, str] = {}
    """Those of the other files that it was seen to read."""
    uncommitted: list[str] = []
    """The files that git ignores or that lie outside the project, and so may be absent from a clone."""
    in_a_clone: dict[str, str] = {}
    """The hash of each folder that it lists, without such files."""
    libraries: dict[str, str]
    stamp: str | None = None
    cut_by_default: bool | None = None
    """Whether it dates from when a scorer that stated no cut had one."""

    @classmethod
    def of(cls, runner: Runner, reads: Mapping[str, str]) -> Self:
        scorer, known = runner.scorer, _dependencies(runner.scorer)
        paths = {os.path.normpath(path) for path in known.files.values()}
        read = {name: path_of(name, scorer) for name in sorted(reads) if not is_personal(name, scorer)}
        read = {name: path for name, path in read.items() if os.path.normpath(path) not in paths}
        what: dict[str, Any] = {
            "settings": _settings(scorer),
            "recipe": scorer.recipe,
            "files": {name: content_hash(path, runner.cache) for name, path in known.files.items()},
            "reads": {name: reads[name] for name in read},
        }
        own = {name: path for name, path in known.files.items() if _owner(name, scorer)[0].is_code}
        return cls(
            **what,
            uncommitted=sorted(_uncommitted(own | read, scorer)),
            in_a_clone={name: _cloned(path, scorer) for name, path in read.items() if path.is_dir()},
            libraries=library_versions(known),
            stamp=digest(what)[:8],
        )

    @property
    def weights(self) -> str | None:
        return weights_among(self.files) or weights_among(self.reads)

    def changes(self, runner: Runner) -> list[str]:
        scorer, settings = runner.scorer, _settings(runner.scorer)
        changed = differences(self.settings, _with_old_cuts(settings) if self.cut_by_default else settings)
        if scorer.recipe != self.recipe:
            changed.append("rankgate now computes this kind differently")
        changed += self._changed_packages(scorer)
        now = self._changed_files(runner)
        if weights_among(now):
            other = weights_among(self.files | self.reads | now)
            changed.append(f"other weights are behind the same name: {self.weights or 'none'} -> {other}")
        return changed + sorted(now)

    def absent_packages(self, scorer: LiveSystem) -> list[str]:
        """Return those in `depends_on` that are not installed here, and so cannot be compared."""
        return [name for name in _declared(scorer) if name in self.libraries and not installed_version(name)]

    def _changed_packages(self, scorer: LiveSystem) -> list[str]:
        """Only those in `depends_on` count. A model's recording is made where another torch is installed."""
        changed = []
        for name in _declared(scorer):
            recorded, here = self.libraries.get(name, "not recorded"), installed_version(name)
            # What follows a plus names a build of one release, such as that for the CPU.
            if here and here.partition("+")[0] != recorded.partition("+")[0]:
                changed.append(f"{name} {recorded} -> {here}")
        return changed

    def _changed_files(self, runner: Runner) -> dict[str, str]:
        """With their hashes today. What no clone has cannot be compared: the recording stands in for it."""
        scorer, cache, files = runner.scorer, runner.cache, _dependencies(runner.scorer).files
        now = changed_since(self.reads, scorer, cache)
        now = {name: value for name, value in now.items() if value != self.in_a_clone.get(name)}
        places = {name: path_of(name, scorer) for name in now}
        for name in self.files.keys() | files.keys():
            part, own_name = _owner(name, scorer)
            if path := files.get(name):
                today, recorded = content_hash(path, cache), self.files.get(name)
                # Version 1 hashed data files with their line ends.
                same = recorded in (today, cache.file_hash(path))
                # It also left out a local judge's template, which was read all the same.
                unlisted = self.cut_by_default and not recorded and part.settings.kind == "local-judge"
                if not same and (not unlisted or name.endswith(WEIGHTS)):
                    now[name] = today
            elif part.is_code:
                now[name], places[name] = ABSENT, part.home.folders[0] / own_name
        gone = {name: places[name] for name, value in now.items() if value == ABSENT}
        excused = _uncommitted(gone, scorer) | (gone.keys() & set(self.uncommitted))
        # A folder that the scorer lists lacks them too.
        folders = {folder for name in excused for folder in places[name].parents}
        return {
            name: value
            for name, value in now.items()
            if name not in excused and places.get(name) not in folders
        }


def _settings(scorer: LiveSystem) -> dict[str, Any]:
    """Scores are recorded whole, so they replay under any `top_n` or `min_score`."""
    return {
        key: value for key, value in scorer.settings.identity().items() if not (scorer.scorer and key in CUTS)
    }


def _dependencies(scorer: LiveSystem) -> Dependencies:
    """Those that are on this machine, part by part."""
    known = {role: part.dependencies(fetch=False) or Dependencies() for role, part in scorer.leaves().items()}
    return Dependencies(
        {role + name: path for role, each in known.items() for name, path in each.files.items()},
        [library for each in known.values() for library in each.libraries],
    )


def _declared(scorer: LiveSystem) -> list[str]:
    """Return the entries of `depends_on` that name no file here, and so may be packages."""
    names = []
    for part in scorer.leaves().values():
        entries = getattr(part.settings, "depends_on", None) or ()
        names += [entry for entry in entries if not part.home.find(entry)]
    return names


def _owner(name: str, scorer: LiveSystem) -> tuple[LiveSystem, str]:
    """The part that a file belongs to, and the file's name there."""
    owners = (
        (part, name.removeprefix(role)) for role, part in scorer.leaves().items() if name.startswith(role)
    )
    return next(owners, (scorer, name))


def _with_old_cuts(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as version 1 filled them in."""
    if settings["kind"] != "cascade":
        return {"max_chars": 2000} | settings
    return (
        {"max_chars": 10**9}
        | settings
        | {role: _with_old_cuts(settings[role]) for role in ("first", "second")}
    )


def _cloned(folder: Path, scorer: LiveSystem) -> str:
    entries = {path.name: path for path in folder.iterdir()}
    return listing_hash(entries.keys() - _uncommitted(entries, scorer))


def _uncommitted(paths: Mapping[str, Path], scorer: LiveSystem) -> set[str]:
    project = project_of(scorer.home.folders[0].resolve())
    real = {name: Path(os.path.realpath(path)) for name, path in paths.items()}
    inside = {name: os.fsencode(path) for name, path in real.items() if path.is_relative_to(project)}
    ignored: list[bytes] = []
    if inside:
        with suppress(OSError):
            command, names = ["git", "check-ignore", "-z", "--stdin"], b"\0".join(inside.values())
            ignored = subprocess.run(command, input=names, cwd=project, capture_output=True).stdout.split(
                b"\0"
            )
    return {name for name in paths if name not in inside or inside[name] in ignored}
