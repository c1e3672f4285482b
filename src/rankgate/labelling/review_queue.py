"""`rankgate review`: the pairs that people should grade, in order, and their answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rankgate.data.journal import Journal, Row
from rankgate.data.pairs import Pair, pair_id
from rankgate.decisions import defaults
from rankgate.decisions.audit_sample import TopPairs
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
        self.answered = {}
        for name, item in self.items.items():
            grade = item.pair.by_person
            if grade is not None:
                self.answered[name] = grade

    def waiting(self) -> Iterator[Pair]:
        for name, item in self.items.items():
            if name not in self.answered and name not in self._skipped:
                yield item.pair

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
        if not self._history:
            return
        name = self._history[-1]
        if name in self.answered:
            self.items[name].journal.replace(lambda row: _answer_to(row) == name)
            del self.answered[name]
        self._history.pop()
        self._skipped.discard(name)

    def take(self, grades: Mapping[str, int]) -> None:
        """Store many answers at once, each in place of any earlier one."""
        for journal in {self.items[name].journal for name in grades}:
            rows = []
            for name, grade in grades.items():
                item = self.items[name]
                if item.journal is journal:
                    rows.append(item.pair.row(grade))
            journal.replace(lambda row: _answer_to(row) in grades, rows)
        self.answered |= grades


def queue_for(suite: Suite, challenger: str | None, incumbent: str | None, profile: str | None) -> Queue:
    """Return the pairs to review for a decision.

    By default that is the last `decide`, or else the first gated system that is not the profile's default.
    """
    journals = {source.dataset: journal_of(suite, source) for source in suite.plan.sources}
    if not (challenger or incumbent or profile):
        challenger, incumbent, profile = remembered(suite)
    if suite.settings.profiles or profile:
        profile, settings = suite.plan.profile(profile)
        defaults.configured(suite, profile)
        incumbent = incumbent or defaults.incumbent(suite, profile)
        sources = suite.plan.scope(settings)
        basis = settings.basis
    else:
        incumbent = incumbent or suite.settings.scorers[0]
        sources = list(suite.plan.sources)
        basis = "all"
    challenger = challenger or _default_challenger(suite, incumbent)
    require_text(suite, incumbent)
    require_text(suite, challenger)

    labelled: dict[Source, tuple[Output, Output]] = {}
    if any(suite.lists.of(source).lists for source in sources):
        contest = Contest.of(suite.runs, sources, suite.plan.metrics, basis)
        before = contest.outputs(incumbent)
        now = contest.outputs(challenger)
        labelled = {source: (before[source], now[source]) for source in before}
    all_sides = list(labelled.items())
    for source in sources:
        theirs = suite.runs.unlabelled(Subject(incumbent, source))
        ours = suite.runs.unlabelled(Subject(challenger, source))
        if theirs and ours:
            all_sides.append((source, (theirs, ours)))

    items: dict[str, Item] = {}
    for source, pair in [*_audit_sample(labelled), *_query_by_query(all_sides)]:
        if not pair.is_blank:
            items.setdefault(pair.id, Item(pair, journals[source.dataset]))
    if not items:
        raise RankgateError("the systems returned no passage to grade", "Check them with `rankgate eval`.")
    return Queue(f"{challenger} over {incumbent}", items)


def _default_challenger(suite: Suite, incumbent: str) -> str:
    """Return another gated system if there is one. Otherwise a scorer meets the first stage, a pipeline itself."""
    for name in suite.settings.scorers:
        if name != incumbent:
            return name
    return FIRST_STAGE if suite.runs.system(incumbent).takes_candidates else incumbent


def _audit_sample(sides: dict[Source, tuple[Output, Output]]) -> Iterator[tuple[Source, Pair]]:
    """Yield the pairs that audit a model's labels, in the order drawn, if a model made any."""
    if not any(judges_of(before.candidates.labels.values()) for before, _ in sides.values()):
        return
    tops = TopPairs(list(sides.values()))
    sources = list(sides)
    for place in tops.audit.order:
        source_index, _ = tops.queries[tops.owners[place]]
        yield sources[source_index], tops.pairs[place].pair


def _query_by_query(sides: list[tuple[Source, tuple[Output, Output]]]) -> Iterator[tuple[Source, Pair]]:
    """Yield whole top 10s, since half of one would pass for a labelled query.

    A query that was begun comes first, then those with no label, by their worst case.
    """
    ranked: list[tuple[tuple[bool, bool, float], Source, list[Pair]]] = []
    for source, (before, now) in sides:
        moved: dict[str, Shift] = shifts(before, now)
        for name, shift in moved.items():
            pairs = sorted((pair for pair, _ in weighed(before, now, name)), key=lambda pair: pair.id)
            begun = any(pair.by_person is not None and pair.label and pair.label.quote for pair in pairs)
            labels = before.candidates.labels[name]
            has_labels = bool(labels.grades or labels.targets)
            priority = (not begun, has_labels, -shift.worst_loss)
            ranked.append((priority, source, pairs))
    ranked.sort(key=lambda entry: entry[0])
    for _, source, pairs in ranked:
        for pair in pairs:
            yield source, pair


def _answer_to(row: Row) -> str | None:
    """Return the id of the pair that a row grades, or None if the row is not a person's grade of one pair."""
    quotes = row.get("expected")
    if row.get("judge") or not (isinstance(quotes, list) and len(quotes) == 1):
        return None
    return pair_id(str(row.get("query")), str(quotes[0]))
