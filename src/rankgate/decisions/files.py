"""Decisions and accepted defaults on disk."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from rankgate.cache import Cache
from rankgate.decisions.decision import Decision, Named
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.store.migrations import version_1
from rankgate.store.snapshot import Snapshot
from rankgate.store.update import Edit, apply
from rankgate.stored import Format, Record
from rankgate.words import slug

DEFAULTS_FILE = "baselines/defaults.jsonl"
_FOLDER = "baselines/decisions"


class Default(Named):
    profile: str


_DECISION = Format("rankgate decision", Decision, Record, {1: version_1.migrate_decision})
_DEFAULTS = Format("rankgate defaults", Record, Default, {1: version_1.migrate_defaults}, spaced=True)


def read_decisions(root: Path) -> list[Decision]:
    """Return the recorded decisions, the oldest first."""
    decisions = [_DECISION.read(path)[0] for path in root.glob(f"{_FOLDER}/*.jsonl")]
    return sorted(decisions, key=lambda decision: decision.time)


def record_decision(root: Path, decision: Decision, as_markdown: Callable[[Decision, str], str]) -> None:
    """The entry goes at the end of DECISIONS.md, and every byte that was there stays."""
    name = f"{decision.time[:10]}-{decision.profile}-{slug(decision.challenger.name)[:60]}"
    data_file = f"{_FOLDER}/{name}-{digest(decision.model_dump(mode='json'))[:6]}.jsonl"
    log = root / "DECISIONS.md"
    with Cache.locate(root).lock(str(log)):
        try:
            text = log.read_bytes().decode() if log.exists() else "# Decisions\n"
        except (UnicodeDecodeError, OSError):
            raise RankgateError("cannot be read as UTF-8 text", "Save the file as UTF-8.", path=log) from None
        entry = ("\n" if text.endswith("\n") else "\n\n") + as_markdown(decision, data_file)
        entry = entry.replace("\n", "\r\n") if "\r\n" in text else entry
        apply(root, {data_file: _DECISION.text(decision, []), log.name: text + entry})


def read_defaults(snapshot: Snapshot | None) -> dict[str, Default]:
    if not snapshot or DEFAULTS_FILE not in snapshot.names:
        return {}
    return {
        row.profile: row
        for row in _DEFAULTS.read(snapshot.root / DEFAULTS_FILE, snapshot.read(DEFAULTS_FILE))[1]
    }


def accept(stored: dict[str, Default], now: Default, replaces: str) -> Edit:
    """`replaces` is the name that its profile had."""
    rows = {name: row for name, row in stored.items() if name != replaces} | {now.profile: now}
    return Edit.of_rows(DEFAULTS_FILE, _DEFAULTS, Record(), rows, [replaces, now.profile])
