"""The parts of a suite at work, wired together. Each is made when it is first needed."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from rankgate.cache import Cache
from rankgate.data.candidates import Candidates
from rankgate.privacy import may_show_text
from rankgate.progress import Progress
from rankgate.record.details import Coverage
from rankgate.record.notes import LabelsUnmatched, ListsChanged
from rankgate.record.run_record import Log
from rankgate.record.updates import ListsFrozen
from rankgate.store.baseline_file import Key
from rankgate.store.baseline_store import BaselineStore, Terms
from rankgate.store.history import History
from rankgate.store.kinds import KINDS
from rankgate.store.limits import Recorded, recorded_limits
from rankgate.store.snapshot import Snapshot
from rankgate.store.update import Edit, finish_interrupted
from rankgate.suite.base import Base, NoSuiteError
from rankgate.suite.limits import Loosened
from rankgate.suite.lists import Lists
from rankgate.suite.memo import Memo
from rankgate.suite.plan import Plan, Source, Subject
from rankgate.suite.runs import Runs
from rankgate.suite.scoring import Scoring


@dataclass(frozen=True)
class Options:
    update: bool = False
    reason: str = ""
    record: bool = False
    """Whether recorded scorers run live, and have their scores stored."""
    base: str | None = None
    base_python: str = ""
    session: str = ""
    """Names a run that is spread over several processes."""
    gating: bool = False
    """Whether the run passes or fails a change, so that stored limits apply where the settings are looser."""
    publishing: bool = False
    """Whether its results go into files that are committed or handed on."""


class Suite:
    def __init__(
        self,
        plan: Plan,
        options: Options,
        progress: Progress,
        describe: Callable[..., list[str]] = lambda *_, **__: [],
    ) -> None:
        """`describe` says what a dataset's labels and first stage allow."""
        finish_interrupted(plan.root)
        self.root = plan.root
        self.options = options
        self.disk = Snapshot.on_disk(plan.root)
        self.history = History(plan.root)
        self.written = plan
        """The plan as its files have it. In `plan`, a stored limit may stand in place of a looser one."""
        self.loosened: list[Loosened] = []
        if options.gating:
            plan = self._under_stored_limits()
        self.plan = plan
        self.settings = plan.settings
        self.progress = progress
        self.cache = Cache.locate(plan.root)
        self.show_text = may_show_text(plan.settings.publish_text)
        self.log = Log()
        self.once = Memo()
        self.cleanup = ExitStack()
        self.without_gate: set[str] = set()
        """The kinds of baseline that no gate file reads."""
        self.left_out: set[str] = set()
        """The kinds of baseline of which some gates are not run."""
        self._describe = partial(describe, show_text=self.show_text)
        is_committed = options.publishing or bool(options.reason)
        hides_slices = not self.show_text or (is_committed and not plan.settings.publish_text)
        self.lists = Lists(plan, self.cache, progress, self._on_lists, hides_slices)
        self.scoring = Scoring(
            plan.root,
            self.cache,
            progress,
            self.log,
            record=options.record,
            update=options.update,
            session=options.session,
            preface=self._preface,
            formerly=self._stored_key,
        )
        self.runs = Runs(self.lists, self.scoring, options.record)

    @cached_property
    def recorded_limits(self) -> Recorded:
        return recorded_limits(self.disk, self.history, base=self.options.base, update=self.options.update)

    def _under_stored_limits(self) -> Plan:
        """With a reason, the settings apply as they are written. What they loosen is noted all the same."""
        written = strictest = self.written.rules
        for stored in self.recorded_limits.versions:
            self.loosened += written.at_least(stored)[1]
            strictest = strictest.at_least(stored)[0]
        return self.written if self.options.reason else self.written.under(strictest)

    @cached_property
    def store(self) -> BaselineStore:
        dropped = {
            part for part in self.without_gate if not any(self.root.glob(f"baselines/*/*/*.{part}.jsonl"))
        }
        wanted = {
            key: self.runs.wanted(subject, key.part, lines)
            for key, (subject, lines) in self.plan.baselines.items()
            if key.part not in dropped and self.is_gated(subject.source, key.part)
        }
        options = self.options
        terms = Terms(options.update, bool(options.reason), options.base, self.left_out)
        return BaselineStore(wanted, self.disk, self.history, terms)

    def is_gated(self, source: Source, part: str = "quality") -> bool:
        """Whether the dataset has what that kind of baseline needs: labels, unlabelled queries or a first stage."""
        kind = KINDS[part]
        if kind.unlabelled:
            return self.lists.has_unlabelled(source)
        return self.lists.has_labels(source) and (not kind.of_first_stage or self.lists.has_stage(source))

    @property
    def subjects(self) -> list[Subject]:
        """Those on datasets with labels."""
        return [subject for subject in self.plan.subjects if self.is_gated(subject.source)]

    @property
    def base(self) -> Base | None:
        """None if no base was named, or it is from before the suite."""
        with suppress(NoSuiteError):
            return self.require_base() if self.options.base else None
        return None

    def require_base(self) -> Base:
        def check_out() -> Base:
            scratch = self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rankgate-"))
            ref = self.options.base or "HEAD"
            return Base(ref, self.options.base_python, self.runs, self.history, Path(scratch).resolve())

        return self.once(Base, check_out)

    def at_base(self, key: Key) -> Subject | None:
        """Whose baseline that was in the base commit, whatever has been renamed since."""
        if not (base := self.base):
            return None
        snapshot = self.store.history.at(base.ref)
        return base.subject(self.store.origins(snapshot).get(key, key) if snapshot else key)

    def _preface(self, subject: Subject) -> str:
        """An update may be the first run, so it says what the labels allow before a model takes its time."""
        if not self.options.update:
            return ""
        return "\n".join(self._describe(str(subject.source), self.lists.of(subject.source)))

    def _stored_key(self, subject: Subject) -> Key | None:
        stored = self.store.known(subject.key())
        return stored[0].key if stored else None

    def _on_lists(self, source: Source, candidates: Candidates, frozen_text: str) -> None:
        """Log what is known of a source's lists. `frozen_text` is empty unless their file is out of date."""
        name = str(source)
        self.log.note(Coverage(lines=self._describe(name, candidates)))
        if unmatched := [query for query, listed in candidates.lists.items() if listed.query.unmatched]:
            self.log.note(LabelsUnmatched(source=name, queries=unmatched))
        if frozen_text and self.options.update:
            self.log.edits.append(Edit(name=self.plan.candidates_file(source), text=frozen_text))
            queries = len(candidates.or_unlabelled.lists)
            self.log.note(ListsFrozen(source=name, queries=queries, changes=candidates.changes))
        elif candidates.changed:
            self.log.note(ListsChanged(source=name, changed=candidates.changed, changes=candidates.changes))
