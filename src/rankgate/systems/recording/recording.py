"""Scores made elsewhere and committed, for a scorer that cannot run in every CI job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rankgate.backends.calls import Request, ScoreResult
from rankgate.errors import RankgateError
from rankgate.stored import Format, LaterVersionError
from rankgate.systems.recording import migrations
from rankgate.systems.recording.origin import Origin
from rankgate.systems.recording.rows import RecordedRow, reader, rows_of
from rankgate.systems.runner import Runner
from rankgate.words import queries, some


class MissingScoresError(RankgateError):
    """The recording is the scorer's own, but it lacks some of the lists."""

    queries: Sequence[str] = ()


class _Side(NamedTuple):
    """One header of the file, with its rows. A merge can leave several."""

    origin: Origin
    rows: list[RecordedRow]
    changes: list[str]
    """How today's system differs from `origin`."""


_FORMAT = Format("rankgate scores", Origin, RecordedRow, {1: migrations.from_version_1}, spaced=True)


class Recording:
    """One file of recorded scores. It is read once, and never written here: the caller gets its new text."""

    def __init__(self, path: Path, runner: Runner, command: str) -> None:
        """`command` is what the user would type to record it."""
        self.path = path
        self._runner = runner
        self._system = runner.scorer
        self._remedy = f"Record it where it can run: `{command}`, then commit {path.name}."
        self._new_rows: dict[tuple[str, str], RecordedRow] | None = None
        """The rows that this run has recorded, by query and hash. None until it records."""
        self._reads: dict[str, str] = {}
        self._timings: dict[str, Any] | None = None

    def replay(self, requests: Sequence[Request]) -> list[ScoreResult]:
        """Return the recorded results. Fail if they are not those of this scorer on these texts."""
        if not self.path.exists():
            raise self._missing_error("is a recorded scorer with no scores yet", requests)
        origin, rows = self._stored
        read = reader(self._system, rows, origin.settings.get("max_chars"))
        results = [read(request) for request in requests]
        missing = [request for request, result in zip(requests, results, strict=True) if not result]
        if missing:
            lacks = "scores" if self._system.takes_candidates else "passages, under today's labels,"
            names = some(request.name for request in missing)
            raise self._missing_error(
                f"has no recorded {lacks} for {queries(len(missing))}: {names}", missing
            )
        return _numbered(results)

    def record(
        self, requests: Sequence[Request], runner: Runner | None = None
    ) -> tuple[list[ScoreResult], str]:
        """Return live results and the file's new text, which has the rows of this run's calls and no older ones."""
        runner = runner or self._runner
        if not all(part.watched for part in runner.scorer.leaves().values()):
            cause = f"'{self._system.name}' cannot be recorded in place, where the files that it reads are not seen"
            raise RankgateError(cause, "Record it without --pdb, --trace or RANKGATE_IN_PLACE.")
        results = runner.score(requests)
        self._reads |= runner.tally.reads
        rows = rows_of(self._system, requests, results)
        if self._new_rows is None:
            self._new_rows = {}
        for row in rows:
            self._new_rows[row.query, row.hash] = row
        if not self._system.takes_candidates:
            # Read back with no text, so that baselines made now fit every later replay.
            read = reader(self._system, rows, None)
            results = _numbered([read(request) for request in requests])
        return results, self._text()

    def record_timings(self, timings: Mapping[str, Any]) -> str:
        """Return the file's new text, with these timings and the scores that it has."""
        self._timings = dict(timings)
        return self._text()

    @property
    def timings(self) -> dict[str, Any] | None:
        """The timings as they were handed in. None if there are none for the scorer as it is today."""
        _, rows = self._still_valid
        if self._timings:
            return self._timings
        stored = [row.timings for row in rows if row.timings]
        return stored[-1] if stored else None

    @property
    def weights(self) -> str | None:
        """The identity of the weights that made the scores, whether or not they are on this machine."""
        if self._new_rows is not None:
            return self._todays_origin().weights
        origin, _ = self._still_valid
        return origin.weights if origin else None

    def provenance(self) -> str:
        """Return what computed the scores. The libraries installed here take no part in a replay."""
        origin, rows = self._stored
        facts = sorted({row.model for row in rows if row.model})
        if origin.weights:
            facts.append(f"weights {origin.weights}")
        for name, version in origin.libraries.items():
            facts.append(f"{name} {version}")
        if origin.cut_by_default:
            note = migrations.version_1_cut_note(origin.settings, self._system)
            if note:
                facts.append(note)
        return ", ".join(facts)

    def unchecked(self) -> list[str]:
        """Return the packages that the scorer depends on, whose versions cannot be compared here."""
        origin, _ = self._stored
        return origin.absent_packages(self._system)

    @cached_property
    def _sides(self) -> list[_Side]:
        merged = _FORMAT.read_merged(self.path)
        all_rows: list[RecordedRow] = []
        for _, rows in merged:
            all_rows += rows
        sides = []
        for origin, _ in merged:
            own_rows = [row for row in all_rows if row.stamp == origin.stamp]
            sides.append(_Side(origin, own_rows, origin.changes(self._runner)))
        return sides

    @property
    def _stored(self) -> tuple[Origin, list[RecordedRow]]:
        """The header and rows that fit today's system. Fails if none do."""
        closest = min(self._sides, key=lambda side: len(side.changes))
        if closest.changes:
            cause = (
                f"'{self._system.name}' has changed since its scores were recorded ({some(closest.changes)})"
            )
            raise RankgateError(cause, self._remedy, path=self.path)
        return closest.origin, closest.rows

    @cached_property
    def _still_valid(self) -> tuple[Origin | None, list[RecordedRow]]:
        """What a new text may keep. A damaged file is replaced, but never one from a later release."""
        try:
            return self._stored
        except LaterVersionError:
            raise
        except RankgateError:
            return None, []

    def _todays_origin(self) -> Origin:
        return Origin.of(self._runner, self._reads)

    def _text(self) -> str:
        """Return the file's new text. The stored scores stay only if they are valid and this run recorded none."""
        origin, stored_rows = self._still_valid
        if origin and self._new_rows is None:
            score_rows = {(row.query, row.hash): row for row in stored_rows if not row.timings}
        else:
            origin = self._todays_origin()
            score_rows = self._new_rows or {}
        rows = []
        if self.timings:
            rows.append(RecordedRow(timings=self.timings))
        rows += [score_rows[key] for key in sorted(score_rows)]
        stamped = [row.model_copy(update={"stamp": origin.stamp}) for row in rows]
        return _FORMAT.text(origin, stamped)

    def _missing_error(self, what: str, requests: Sequence[Request]) -> MissingScoresError:
        error = MissingScoresError(f"'{self._system.name}' {what}", self._remedy, path=self.path)
        error.queries = [request.name for request in requests]
        return error


def _numbered(results: Iterable[ScoreResult | None]) -> list[ScoreResult]:
    return [result._replace(position=position) for position, result in enumerate(results) if result]
