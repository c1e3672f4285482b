"""What version 1 of the recording format did differently, so that its files still replay."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rankgate.cache import Cache
from rankgate.stored import Plain
from rankgate.systems.cache.keys import WEIGHTS
from rankgate.systems.live import LiveSystem

_DEFAULT_CUT = 2000
_CASCADE_DEFAULT_CUT = 10**9


def from_version_1(header: Plain, rows: list[Plain]) -> tuple[Plain, list[Plain]]:
    """Return the file in version 2. From then on, `cut_by_default` marks it as made by version 1."""
    return header | {"cut_by_default": True}, rows


def with_version_1_cuts(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with the `max_chars` that version 1 filled in where none was stated."""
    if settings["kind"] != "cascade":
        return {"max_chars": _DEFAULT_CUT} | settings
    filled = {"max_chars": _CASCADE_DEFAULT_CUT} | settings
    for role in ("first", "second"):
        filled[role] = with_version_1_cuts(settings[role])
    return filled


def version_1_cut_note(recorded_settings: dict[str, Any], system: LiveSystem) -> str | None:
    """Return a note if the scores were made under version 1's default cut, which the system does not state."""
    cut = recorded_settings.get("max_chars")
    if cut == _DEFAULT_CUT and system.settings.max_chars != _DEFAULT_CUT:
        return f"passages cut to {cut:,} characters"
    return None


def version_1_file_hash(path: Path, cache: Cache) -> str:
    """Return a file's hash as version 1 made it, which hashed data files with their line ends."""
    return cache.file_hash(path)


def version_1_left_unlisted(name: str, owner: LiveSystem) -> bool:
    """Whether version 1 may have left this file out, as it did a local judge's template, which was still read."""
    return owner.settings.kind == "local-judge" and not name.endswith(WEIGHTS)
