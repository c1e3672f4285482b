"""Scores made elsewhere and committed, for a scorer that cannot run in every CI job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from rankgate.backends.calls import Request, ScoreResult
from rankgate.errors import RankgateError
from rankgate.stored import Format, LaterVersionError, Plain
from rankgate.systems.recording.origin import Origin
from rankgate.systems.recording.rows import RecordedRow, reader, rows_of
from rankgate.systems.runner import Runner
from rankgate.words import queries, some


class MissingScoresError(RankgateError):
    """The recording is the scorer's own, but it lacks some of the lists."""

    queries: Sequence[str] = ()


def _from_version_1(header: Plain, rows: list[Plain]) -> tuple[Plain, list[Plain]]:
    return header | {"cut_by_default": True}, rows


_FORMAT = Format("rankgate scores", Origin, RecordedRow, {1: _from_version_1}, spaced=True)


class Recording:
    """One file of recorded scores. It is read once, and never written here: the caller gets its new text."""

    def __init__(self, path: Path, runner: Runner, command: str) -> None:
        """`command` is what the user would type to record it."""
        self.path, self._runner, self._scorer = path, runner, runner.scorer
        self._remedy = f"Record it where it can run: `{command}`, then commit {path.name}."
        self._rows: dict[tuple[str, str], RecordedRow] | None = None
        self._reads: dict[str, str] = {}
        self._timings: dict[str, Any] | None = None

    def replay(self, requests: Sequence[Request]) -> list[ScoreResult]:
        """The recorded results. Fails if they are not those of this scorer on these texts."""
        if not self.path.exists():
            raise self._missing("is a recorded scorer with no scores yet", requests)
        origin, rows = self._stored
        read = reader(self._scorer, rows, origin.settings.get("max_chars"))
        found = [read(request) for request in requests]
        if missing := [ask for ask, result in zip(requests, found, strict=True) if not result]:
            lacks = "scores" if self._scorer.takes_candidates else "passages, under today's labels,"
            names = some(ask.name for ask in missing)
            raise self._missing(f"has no recorded {lacks} for {queries(len(missing))}: {names}", missing)
        return _numbered(found)

    def record(
        self, requests: Sequence[Request], runner: Runner | None = None
    ) -> tuple[list[ScoreResult], str]:
        """The results, and the file's new text: the rows of this call and of earlier ones, and no older rows."""
        runner = runner or self._runner
        if not all(part.watched for part in runner.scorer.leaves().values()):
            cause = f"'{self._scorer.name}' cannot be recorded in place, where the files that it reads are not seen"
            raise RankgateError(cause, "Record it without --pdb, --trace or RANKGATE_IN_PLACE.")
        results = runner.score(requests)
        self._reads |= runner.tally.reads
        rows = rows_of(self._scorer, requests, results)
        self._rows = (self._rows or {}) | {(row.query, row.hash): row for row in rows}
        if (
            not self._scorer.takes_candidates
        ):  # With no text, so that baselines made now fit every later replay.
            read = reader(self._scorer, rows, None)
            results = _numbered(read(request) for request in requests)
        return results, self._text()

    def record_timings(self, timings: Mapping[str, Any]) -> str:
        """The file's new text, with these timings and the scores that it has."""
        self._timings = dict(timings)
        return self._text()

    @property
    def timings(self) -> dict[str, Any] | None:
        """As they were handed in. None if there are none for the scorer as it is today."""
        stored = [row.timings for row in self._still_valid[1] if row.timings]
        return self._timings or (stored[-1] if stored else None)

    @property
    def weights(self) -> str | None:
        """The identity of the weights that made the scores, whether or not they are on this machine."""
        origin = self._still_valid[0] if self._rows is None else self._origin()
        return origin.weights if origin else None

    def provenance(self) -> str:
        """What computed the scores. The libraries installed here take no part in a replay."""
        origin, rows = self._stored
        cut = origin.settings.get("max_chars") if origin.cut_by_default else None
        return ", ".join([
            *sorted({row.model for row in rows if row.model}),
            *([f"weights {origin.weights}"] if origin.weights else []),
            *(f"{name} {version}" for name, version in origin.libraries.items()),
            *([f"passages cut to {cut:,} characters"] if cut == 2000 != self._scorer.settings.max_chars else []),
        ])  # fmt: skip

    def unchecked(self) -> list[str]:
        """The packages that the scorer depends on, whose versions cannot be compared here."""
        return self._stored[0].absent_packages(self._scorer)

    @cached_property
    def _sides(self) -> list[tuple[Origin, list[RecordedRow], list[str]]]:
        """Each header that merges have left in the file, with its rows and how today's scorer differs from it."""
        sides = _FORMAT.read_merged(self.path)
        rows = [row for _, each in sides for row in each]
        return [
            (origin, [row for row in rows if row.stamp == origin.stamp], origin.changes(self._runner))
            for origin, _ in sides
        ]

    @property
    def _stored(self) -> tuple[Origin, list[RecordedRow]]:
        origin, rows, changes = min(self._sides, key=lambda side: len(side[2]))
        if changes:
            cause = f"'{self._scorer.name}' has changed since its scores were recorded ({some(changes)})"
            raise RankgateError(cause, self._remedy, path=self.path)
        return origin, rows

    @cached_property
    def _still_valid(self) -> tuple[Origin | None, list[RecordedRow]]:
        """What a new text may keep. A damaged file is replaced, but never one from a later release."""
        try:
            return self._stored
        except LaterVersionError:
            raise
        except RankgateError:
            return None, []

    def _origin(self) -> Origin:
        return Origin.of(self._runner, self._reads)

    def _text(self) -> str:
        origin, old = self._still_valid
        rows = {(row.query, row.hash): row for row in old if not row.timings}
        if self._rows is not None or not origin:
            origin, rows = self._origin(), self._rows or {}
        timings = [RecordedRow(timings=self.timings)] if self.timings else []
        every = [*timings, *(rows[key] for key in sorted(rows))]
        return _FORMAT.text(origin, (row.model_copy(update={"stamp": origin.stamp}) for row in every))

    def _missing(self, what: str, requests: Sequence[Request]) -> MissingScoresError:
        error = MissingScoresError(f"'{self._scorer.name}' {what}", self._remedy, path=self.path)
        error.queries = [request.name for request in requests]
        return error


def _numbered(results: Iterable[ScoreResult | None]) -> list[ScoreResult]:
    return [result._replace(position=position) for position, result in enumerate(results) if result]
