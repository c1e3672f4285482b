"""`rankgate review`: the pairs that people should grade, in order, and their answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rankgate.data.journal import Journal, Row
from rankgate.data.pairs import Pair, pair_id
from rankgate.decisions import defaults
from rankgate.decisions.audit_sample import Tops
from rankgate.decisions.contest import Contest
from rankgate.decisions.label_uncertainty import remembered
from rankgate.decisions.paired_rankings import shifts, weighed
from rankgate.errors import RankgateError
from rankgate.labelling.judge_labels import journal_of, require_text
from rankgate.stats.drift import Shift
from rankgate.stats.label_evidence import judges_of
from rankgate.suite.plan import Source, Subject
from rankgate.suite.suite import Suite
from rankgate.systems.replay import FIRST_STAGE
from rankgate.systems.system import Output


class Item(NamedTuple):
    pair: Pair
    journal: Journal


@dataclass
class Queue:
    about: str
    """Which decision it serves. Only the terminal shows this."""
    items: dict[str, Item]
    """By the pair's id, in the order to ask them, with those that have an answer."""
    answered: dict[str, float] = field(init=False)
    _skipped: set[str] = field(default_factory=set)
    _history: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.answered = {
            n: grade for n, item in self.items.items() if (grade := item.pair.by_person) is not None
        }

    def waiting(self) -> Iterator[Pair]:
        return (
            item.pair for n, item in self.items.items() if n not in self.answered and n not in self._skipped
        )

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def answer(self, name: str, grade: int | None) -> None:
        """None skips it until the next review. A second answer, as from another tab, is ignored."""
        if name in self.answered or name in self._skipped:
            return
        if grade is None:
            self._skipped.add(name)
        else:
            self.items[name].journal.add(self.items[name].pair.row(grade))
            self.answered[name] = grade
        self._history.append(name)

    def undo(self) -> None:
        if self._history:
            if (name := self._history[-1]) in self.answered:
                self.items[name].journal.replace(lambda row: _answer_to(row) == name)
                del self.answered[name]
            self._skipped.discard(self._history.pop())

    def take(self, grades: Mapping[str, int]) -> None:
        """Many answers at once, each in place of any earlier one."""
        for journal in {self.items[name].journal for name in grades}:
            rows = [
                self.items[n].pair.row(grade)
                for n, grade in grades.items()
                if self.items[n].journal is journal
            ]
            journal.replace(lambda row: _answer_to(row) in grades, rows)
        self.answered |= grades


def queue_for(suite: Suite, challenger: str | None, incumbent: str | None, profile: str | None) -> Queue:
    """By default for the last `decide`, or else for the first gated system that is not the profile's default."""
    journals = {source.dataset: journal_of(suite, source) for source in suite.plan.sources}
    if not (challenger or incumbent or profile):
        challenger, incumbent, profile = remembered(suite)
    if suite.settings.profiles or profile:
        profile, settings = suite.plan.profile(profile)
        defaults.configured(suite, profile)
        incumbent, sources, basis = (
            incumbent or defaults.incumbent(suite, profile),
            suite.plan.scope(settings),
            settings.basis,
        )
    else:
        incumbent, sources, basis = incumbent or suite.settings.scorers[0], list(suite.plan.sources), "all"
    others = [name for name in suite.settings.scorers if name != incumbent]
    if not challenger and not others and not suite.runs.system(incumbent).takes_candidates:
        others = [incumbent]
    names = incumbent, challenger or next(iter(others), FIRST_STAGE)
    for name in names:
        require_text(suite, name)

    labelled: dict[Source, tuple[Output, Output]] = {}
    if any(suite.lists.of(source).lists for source in sources):
        before, now = map(Contest.of(suite.runs, sources, suite.plan.metrics, basis).outputs, names)
        labelled = {source: (before[source], now[source]) for source in before}
    every = list(labelled.items())
    for source in sources:
        theirs, ours = (suite.runs.unlabelled(Subject(name, source)) for name in names)
        every += [(source, (theirs, ours))] if theirs and ours else []
    items: dict[str, Item] = {}
    for source, pair in [*_drawn(labelled), *_query_by_query(every)]:
        if not pair.is_blank:
            items.setdefault(pair.id, Item(pair, journals[source.dataset]))
    if not items:
        raise RankgateError("the systems returned no passage to grade", "Check them with `rankgate eval`.")
    return Queue(f"{names[1]} over {names[0]}", items)


def _drawn(sides: dict[Source, tuple[Output, Output]]) -> Iterator[tuple[Source, Pair]]:
    """The audit of a model's labels, if there are any."""
    if judges_of(labels for before, _ in sides.values() for labels in before.candidates.labels.values()):
        tops, sources = Tops(list(sides.values())), list(sides)
        for place in tops.audit.order:
            yield sources[tops.queries[tops.owners[place]][0]], tops.pairs[place].pair


def _query_by_query(sides: list[tuple[Source, tuple[Output, Output]]]) -> Iterator[tuple[Source, Pair]]:
    """Whole top 10s, since half of one would pass for a labelled query. A query that was begun comes first, then
    those with no label, by their worst case."""
    ranked: list[tuple[tuple[bool, bool, float], Source, list[Pair]]] = []
    for source, (before, now) in sides:
        moved: dict[str, Shift] = shifts(before, now)
        for name, shift in moved.items():
            pairs = sorted((pair for pair, _ in weighed(before, now, name)), key=lambda pair: pair.id)
            begun = any(pair.by_person is not None and pair.label and pair.label.quote for pair in pairs)
            labels = before.candidates.labels[name]
            ranked.append(
                ((not begun, bool(labels.grades or labels.targets), -shift.worst_loss), source, pairs)
            )
    for _, source, pairs in sorted(ranked, key=lambda each: each[0]):
        yield from ((source, pair) for pair in pairs)


def _answer_to(row: Row) -> str | None:
    """The pair that a row holds a person's grade of."""
    quotes = row.get("expected")
    if row.get("judge") or not (isinstance(quotes, list) and len(quotes) == 1):
        return None
    return pair_id(str(row.get("query")), str(quotes[0]))
