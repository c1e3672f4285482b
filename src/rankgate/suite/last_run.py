"""The end of a run: its update is applied, and its record kept so that a report needs no model."""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.files import digest, write_text
from rankgate.store.baseline_file import REASONS, Reason
from rankgate.store.update import apply, combine
from rankgate.suite.record import GateResult, LogEntries, RunRecord, fact


def finish(
    root: Path,
    gates: Sequence[GateResult],
    entries: LogEntries,
    reason: str,
    *,
    with_text: bool,
    interrupted: bool,
) -> RunRecord:
    """Applies the update whole, unless a gate refused its part, could not work it out or was not reached."""
    now, gates, files = datetime.now(UTC), list(gates), combine(entries.edits)
    facts = list(
        {json.dumps([each.kind, each.values], sort_keys=True): each for each in entries.facts}.values()
    )
    if entries.excuses:
        # Under xdist, several processes may have come to the same one.
        distinct = {excuse.as_json(): excuse for excuse in entries.excuses}
        excuses = [distinct[text] for text in sorted(distinct)]
        text = REASONS.text(Reason(time=now.isoformat(), reason=reason), excuses)
        files[f"baselines/reasons/{now:%Y-%m-%d}-{digest(text)[:8]}.jsonl"] = text
    stopped = interrupted or any(gate.stops_update for gate in gates)
    if files and not stopped:
        try:
            apply(root, files)
        except RankgateError as error:
            stopped = True
            gates.append(GateResult(name="the update", passed=False, error=str(error)))
    if stopped and (files or any(gate.finding and gate.finding.refused for gate in gates)):
        facts = [each for each in facts if not each.kind.startswith("updated")] + [fact("nothing updated")]
    record = RunRecord(
        gates=gates,
        facts=facts,
        with_text=with_text,
        interrupted=interrupted,
        time=f"{now:%Y-%m-%d %H:%M} UTC",
    )
    with suppress(RankgateError, OSError):  # The gates have said already that the cache cannot be written.
        LastRun(root).save(record)
    return record


class LastRun:
    """The last run's record, and what is too large to ride in it."""

    def __init__(self, root: Path) -> None:
        self._cache, self._name = Cache.locate(root), digest(str(root))

    def save(self, record: RunRecord) -> None:
        write_text(self._path("record"), record.as_json())
        kept = {self._path("record"), *(self._path(each["name"]) for each in record.values("attachment"))}
        for path in set(self._cache.folder("latest").glob(f"{self._name}-*")) - kept:
            path.unlink(missing_ok=True)

    def load(self) -> RunRecord | None:
        with suppress(OSError, ValueError):
            return RunRecord.from_json(self._path("record").read_bytes())
        return None

    def attach(self, log: LogEntries, about: str, data: dict[str, Any]) -> None:
        write_text(self._path(name := uuid.uuid4().hex), json.dumps(data))
        log.note("attachment", about=about, name=name)

    def attachment(self, record: RunRecord, about: str) -> dict[str, Any] | None:
        for each in record.values("attachment", about=about):
            with suppress(OSError, ValueError):
                return dict(json.loads(self._path(each["name"]).read_bytes()))
        return None

    def _path(self, name: str) -> Path:
        return self._cache.folder("latest") / f"{self._name}-{name}.json"
