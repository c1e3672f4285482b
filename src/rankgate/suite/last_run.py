"""The end of a run: its update is applied, and its record kept so that a report needs no model."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.files import digest, write_text
from rankgate.record.results import OutputSaved
from rankgate.record.run_record import GateResult, Log, RunRecord
from rankgate.record.saved_output import SavedOutput
from rankgate.record.updates import NothingWritten
from rankgate.store.baseline_file import REASONS, AcceptedLoss, Reason
from rankgate.store.update import apply, combine

THE_UPDATE = "the update"
"""The name under which the record has an update that could not be written."""


def finish(
    root: Path,
    gates: Sequence[GateResult],
    entries: Log,
    reason: str,
    *,
    with_text: bool,
    interrupted: bool,
) -> RunRecord:
    """Apply the update whole, unless a gate refused its part, could not work it out or was not reached."""
    now = datetime.now(UTC)
    gates = list(gates)
    files = combine(entries.edits)
    if entries.excuses:
        name, text = _reason_file(reason, entries.excuses, now)
        files[name] = text

    stopped = interrupted or any(gate.stops_update for gate in gates)
    if files and not stopped:
        try:
            apply(root, files)
        except RankgateError as error:
            stopped = True
            gates.append(GateResult(name=THE_UPDATE, passed=False, error=str(error)))

    # Under xdist, several processes may have logged the same fact.
    facts = list({(type(fact), fact.as_json()): fact for fact in entries.facts}.values())
    was_refused = any(gate.finding and gate.finding.refused for gate in gates)
    if stopped and (files or was_refused):
        facts = [fact for fact in facts if not fact.is_part_of_update]
        facts.append(NothingWritten())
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


def _reason_file(reason: str, excuses: Sequence[AcceptedLoss], now: datetime) -> tuple[str, str]:
    """Return the name and text of the file that stores a reason, with each loss that it accepts once."""
    distinct = {excuse.as_json(): excuse for excuse in excuses}
    in_order = [distinct[text] for text in sorted(distinct)]
    text = REASONS.text(Reason(time=now.isoformat(), reason=reason), in_order)
    return f"baselines/reasons/{now:%Y-%m-%d}-{digest(text)[:8]}.jsonl", text


class LastRun:
    """The last run's record in the cache, and the outputs that are too large to ride in it."""

    def __init__(self, root: Path) -> None:
        self._cache = Cache.locate(root)
        self._suite = digest(str(root))  # Several suites may share a cache.

    def save(self, record: RunRecord) -> None:
        """Save the record, and delete the outputs of earlier runs."""
        write_text(self._path("record"), record.as_json())
        kept = {self._path(saved.name) for saved in record.of_kind(OutputSaved)} | {self._path("record")}
        for path in set(self._cache.folder("latest").glob(f"{self._suite}-*")) - kept:
            path.unlink(missing_ok=True)

    def load(self) -> RunRecord | None:
        with suppress(OSError, ValueError):
            return RunRecord.from_json(self._path("record").read_bytes())
        return None

    def save_output(self, subject: str, output: SavedOutput) -> OutputSaved:
        """Return the fact by which the run's record finds it again."""
        name = uuid.uuid4().hex
        write_text(self._path(name), output.as_json())
        return OutputSaved(subject=subject, name=name)

    def load_output(self, record: RunRecord, subject: str) -> SavedOutput | None:
        for saved in record.of_kind(OutputSaved):
            if saved.subject == subject:
                with suppress(OSError, ValueError):
                    return SavedOutput.from_json(self._path(saved.name).read_bytes())
        return None

    def _path(self, name: str) -> Path:
        return self._cache.folder("latest") / f"{self._suite}-{name}.json"
