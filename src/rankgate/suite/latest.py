"""What the last run of the gates measured. Kept in the cache, so that a report of a red run needs no model."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rankgate.cache import Cache
from rankgate.files import digest, write_text
from rankgate.reports.summary import Entry
from rankgate.stored import Record
from rankgate.words import count, some


class LastRun(Record):
    gates: dict[str, str | None] = {}
    """Each gate that ran, and its explanation if it failed."""
    entries: list[Entry] = []
    with_text: bool = False
    interrupted: bool = False
    time: str = ""

    @property
    def failures(self) -> dict[str, str]:
        return {name: text for name, text in self.gates.items() if text is not None}

    @property
    def headline(self) -> str:
        total = count(len(self.gates), "gate")
        if unloaded := [name for name in self.failures if "::" not in name]:
            return f"the gates could not be loaded from {some(unloaded)}"
        if self.failures:
            return f"{len(self.failures)} of {total} failed"
        return f"interrupted after {total}" if self.interrupted else f"{total} passed"


@dataclass(frozen=True)
class Latest:
    cache: Cache
    suite: Path

    def save(self, data: dict[str, Any], *key: str) -> None:
        write_text(self._path(key), json.dumps(data | {"time": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}))

    def load(self, *key: str) -> dict[str, Any] | None:
        try:
            return dict(json.loads(self._path(key).read_bytes()))
        except (OSError, ValueError):
            return None

    def forget(self, *key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _path(self, key: tuple[str, ...]) -> Path:
        return self.cache.folder("latest") / f"{digest([str(self.suite), *key])}.json"
