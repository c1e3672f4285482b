"""Where a suite's scores come from: the cache, the scorer, or its recording."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from rankgate.backends.calls import Request, ScoreResult
from rankgate.cache import Cache
from rankgate.files import open_text
from rankgate.layout import pytest_command, relative
from rankgate.progress import Progress
from rankgate.record.notes import MoneySpent, PackagesAbsent, Replayed, ScoresReused
from rankgate.record.run_record import Log
from rankgate.record.updates import RecordingWritten
from rankgate.store.baseline_file import Key
from rankgate.store.update import Edit
from rankgate.suite.plan import Subject
from rankgate.systems.live import LiveSystem
from rankgate.systems.recording.recording import Recording
from rankgate.systems.runner import Runner


class ScoreSubject(Protocol):
    def __call__(
        self,
        subject: Subject,
        scorer: LiveSystem,
        requests: list[Request],
        part: str = "",
        *,
        cached: bool = True,
    ) -> list[ScoreResult]:
        """`part` names a set of requests other than the candidate lists."""


@dataclass(frozen=True)
class Scoring:
    root: Path
    cache: Cache
    progress: Progress = field(default_factory=Progress)
    log: Log = field(default_factory=Log)
    record: bool = False
    """Whether recorded scorers run live, and have their scores stored."""
    update: bool = False
    session: str = ""
    preface: Callable[[Subject], str] = lambda _: ""
    """What to say before a model runs."""
    formerly: Callable[[Subject], Key | None] = lambda _: None
    """The name that a subject had before it was renamed, under which its recording still is."""
    _recordings: dict[str, Recording] = field(default_factory=dict)

    def __call__(
        self,
        subject: Subject,
        scorer: LiveSystem,
        requests: list[Request],
        part: str = "",
        *,
        cached: bool = True,
    ) -> list[ScoreResult]:
        runner = Runner(scorer, self.cache, self.progress, self.preface(subject), cached, self.session)
        if not scorer.settings.recorded:
            results = runner.score(requests)
        elif self.record:
            results, text = self.recording(subject, scorer, part).record(requests, runner)
            self.save(subject, text, part)
        else:
            recording = self.recording(subject, scorer, part)
            results = recording.replay(requests)
            if not part:
                self.log.note(Replayed(subject=str(subject), made_with=recording.provenance()))
            if absent := recording.unchecked():
                self.log.note(PackagesAbsent(scorer=subject.scorer, packages=absent))
        tally = runner.tally
        if scorer.may_charge and tally.reused and not part:
            self.log.note(ScoresReused(subject=str(subject), scores=tally.reused, seconds=tally.oldest or 0))
        if scorer.may_charge and tally.spent:
            self.log.note(MoneySpent(subject=str(subject), part=part, dollars=tally.spent))
        return results

    def again(self, scorer: LiveSystem, requests: list[Request]) -> list[ScoreResult]:
        """Live, and recorded nowhere."""
        return Runner(scorer, self.cache, self.progress, cached=False).score(requests)

    def recording(self, subject: Subject, scorer: LiveSystem, part: str = "") -> Recording:
        name = _file(subject.key(), part)
        if name not in self._recordings:
            command = pytest_command(self.root, "--rankgate-update", "--rankgate-record")
            runner = Runner(scorer, self.cache, self.progress)
            self._recordings[name] = Recording(self._find_recording(subject, part), runner, command)
        return self._recordings[name]

    def save(self, subject: Subject, text: str, part: str = "") -> None:
        name = _file(subject.key(), part)
        self.log.edits.append(Edit(name=name, text=text))
        self.log.note(RecordingWritten(file=relative(self.root / name)))

    def _find_recording(self, subject: Subject, part: str) -> Path:
        """Return its file, which may be under a name from before a rename. An update then moves it."""
        name = _file(subject.key(), part)
        former = None if (self.root / name).exists() else self.formerly(subject)
        old_name = _file(former, part) if former else name
        if old_name == name or not (self.root / old_name).exists():
            return self.root / name
        if self.update:
            with open_text(self.root / old_name) as file:
                self.log.edits.extend([Edit(name=name, text=file.read()), Edit(name=old_name, text=None)])
        return self.root / old_name


def _file(key: Key, part: str) -> str:
    suffix = f".{part}" if part else ""
    return f"fixtures/recorded/{key.dataset}/{key.stage}/{key.scorer}{suffix}.jsonl"
