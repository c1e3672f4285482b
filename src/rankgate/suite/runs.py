"""A suite's systems, and what each makes of its lists. Nothing is computed until it is asked for."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rankgate.errors import RankgateError
from rankgate.store.kinds import KINDS
from rankgate.store.questions import Questions
from rankgate.store.snapshot import Wanted
from rankgate.suite.lists import Lists
from rankgate.suite.memo import Memo
from rankgate.suite.plan import Source, Subject
from rankgate.suite.scoring import ScoreSubject
from rankgate.systems.live import LiveSystem
from rankgate.systems.specs import resolve
from rankgate.systems.system import Output, System
from rankgate.words import slug


@dataclass(frozen=True)
class Runs:
    lists: Lists
    score: ScoreSubject
    record: bool = False
    """Whether recorded scorers run here."""
    unnamed: dict[str, System] = field(default_factory=dict)
    """Systems that have no SPEC, such as an application's dict of settings."""
    _once: Memo = field(default_factory=Memo)

    def system(self, spec: str) -> System:
        return self.unnamed.get(spec) or self._once(spec, partial(resolve, spec, self.lists.plan.root))

    def add(self, system: System) -> str:
        self.unnamed[system.name] = system
        return system.name

    def live(self, spec: str) -> LiveSystem | None:
        """Return the system if it can be called here. Saved runs and recorded scorers cannot."""
        system = self.system(spec)
        return system.live if self.record or not system.settings.recorded else None

    def output(self, subject: Subject, only: Collection[str] | None = None) -> Output:
        """Return what the system makes of the lists. It may hold just the queries in `only`, if that saves work."""
        system = self.system(subject.scorer)
        candidates = self.lists.of(subject.source)
        if only and not candidates.lists and (unlabelled := self.unlabelled(subject)):
            return unlabelled
        if system.takes_candidates and not self.lists.has_stage(subject.source):
            cause = f"{subject.scorer} reranks candidates, and {subject.source} has no first stage"
            raise RankgateError(
                cause, "Give the dataset a corpus and a first stage, or gate only pipelines on it."
            )
        score = partial(self.score, subject)
        is_costly = system.live and not system.settings.recorded and subject not in self._once
        if only is not None and is_costly:
            some = self._once((subject, *only), lambda: system.rank_lists(candidates.only(only), score))
            # If these are all tied, only the whole run can tell whether the scorer is broken.
            if any(len(set(ranking.scores)) > 1 for ranking in some.run.values()):
                return some
        return self._once(
            subject, lambda: system.rank_lists(candidates, score).require_an_order(str(subject))
        )

    def wanted(self, subject: Subject, part: str, lines: list[str] | None) -> Wanted:
        """Return what its baseline is recognised by, under any name."""
        return Wanted(
            settings=partial(self._identity, subject),
            queries=partial(self._queries, subject.source),
            questions=partial(self.questions, subject.source, part),
            dropped=lambda: self.lists.of(subject.source).dropped,
            searches=partial(self._searches, subject),
            replaces=slug(self.lists.plan.settings.latency.replaces.get(subject.scorer, subject.scorer)),
            lines=lines,
        )

    def questions(self, source: Source, part: str) -> Questions:
        """Return the queries that this kind of baseline has a line for."""
        unlabelled = KINDS[part].unlabelled
        candidates = self.lists.unlabelled(source) if unlabelled else self.lists.of(source)

        def index() -> Questions:
            lists = candidates.lists if candidates else {}
            return Questions({name: listed.query.text for name, listed in lists.items()})

        return self._once((Questions, source, unlabelled), index)

    def _searches(self, subject: Subject) -> tuple[str, str] | None:
        """A pipeline finds its own passages, whichever dataset the query is in."""
        if not self.system(subject.scorer).takes_candidates:
            return None
        candidates = self.lists.of(subject.source)
        return candidates.documents, candidates.first_stage

    def _identity(self, subject: Subject) -> dict[str, Any]:
        with suppress(RankgateError):  # Its own gates say what is wrong.
            return self.system(subject.scorer).settings.identity()
        return {}

    def _queries(self, source: Source) -> list[str]:
        candidates = self.lists.of(source)
        return [*candidates.lists, *(candidates.unlabelled.lists if candidates.unlabelled else ())]

    def unlabelled(self, subject: Subject) -> Output | None:
        """Return the output for the queries that have no labels, if there are any."""
        if not (candidates := self.lists.unlabelled(subject.source)):
            return None
        system = self.system(subject.scorer)
        score = partial(self.score, subject, part="unlabelled")
        return self._once(
            (subject, None), lambda: system.rank_lists(candidates, score).require_an_order(str(subject))
        )
