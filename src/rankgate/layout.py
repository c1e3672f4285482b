"""Where a suite is, and where its relative paths start."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SUITE_FILE = Path("gates/suite.yaml")
BUILT_IN = "fixtures/builtin"


def find_suite(start: Path) -> Path | None:
    """Return the root of the suite that holds `start`, a file or folder."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / SUITE_FILE).is_file():
            return folder
    return None


def relative(path: os.PathLike[str]) -> str:
    """Return a path as the user would type it from here."""
    try:
        return os.path.relpath(path)
    except ValueError:  # On another drive.
        return os.fspath(path)


def pytest_command(root: Path, *arguments: str) -> str:
    return shlex.join(["pytest", relative(root / "gates"), *arguments])


def rankgate_command(root: Path, *arguments: str) -> str:
    command = ["rankgate", *arguments]
    if relative(root) != ".":
        command += ["--suite", relative(root)]
    return shlex.join(command)


def starter_suite() -> Path:
    """Return the suite that `init` copies: inside the wheel, or the repository itself in a source checkout."""
    package = Path(__file__).parent
    return package / "starter" if (package / "starter").is_dir() else package.parents[1]


@dataclass(frozen=True)
class Home:
    """The folders that a scorer's relative paths start from: its suite, then its own file's folder."""

    folders: tuple[Path, ...]

    def find(self, name: str) -> Path | None:
        for folder in self.folders:
            path = folder / Path(name).expanduser()
            if path.exists():
                return path
        return None

    def also(self, folders: Sequence[str]) -> Home:
        """Return this home with more folders, which are given relative to the suite."""
        more = [(self.folders[0] / folder).resolve() for folder in folders]
        return Home((*self.folders, *more))
