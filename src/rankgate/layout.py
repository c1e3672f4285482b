"""Where a suite keeps its files."""

from __future__ import annotations

from pathlib import Path

SUITE_FILE = Path("gates/suite.yaml")


def find_suite(start: Path) -> Path | None:
    """The root of the suite that holds `start`, a file or folder."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / SUITE_FILE).is_file()), None)


def starter_suite() -> Path:
    """The suite that `init` copies: inside the wheel, or the repository itself in a source checkout."""
    package = Path(__file__).parent
    return package / "starter" if (package / "starter").is_dir() else package.parents[1]
