"""`rankgate label`: a judge grades the passages that systems rank highest, where they have no label yet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any

from rankgate.backends.calls import QueryFailedError, Request, ScoreResult
from rankgate.cache import Cache
from rankgate.data.candidates import Candidates
from rankgate.data.dataset import Query
from rankgate.data.journal import Journal
from rankgate.data.judgments import judgments_file, read_judgments, with_added_labels
from rankgate.data.label_matching import Passages, stated_labels
from rankgate.data.pairs import Pair
from rankgate.data.questions import normalized_question
from rankgate.decisions import defaults
from rankgate.decisions.paired_rankings import top_pairs
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.progress import Progress
from rankgate.suite.plan import Source, Subject
from rankgate.suite.suite import Suite
from rankgate.systems.judges.annotator import Annotator
from rankgate.systems.live import LiveSystem
from rankgate.systems.replay import FIRST_STAGE
from rankgate.systems.runner import Runner
from rankgate.systems.system import Output, System
from rankgate.words import count

_UNREADABLE = 30
"""When this many answers cannot be read and none can, the judge is asked no more."""


@dataclass
class Labelled:
    path: Path
    had_labels: int
    grades: Counter[int | None] = field(default_factory=Counter)
    """How many pairs got each grade. None is for answers that gave no label."""


class FruitlessCalls:
    """Calls that were answered but gave no row. They are remembered until the work ends, so that a run that
    resumes it does not repeat them, while a later one tries them again."""

    def __init__(self, cache: Cache, out: Path, annotator: Annotator) -> None:
        name = digest([str(out.resolve()), annotator.judge.settings.identity()])
        self._journal = Journal(cache.folder("labelling") / f"{name}.jsonl", cache)
        self.made = {row["call"] for row in self._journal.rows()}

    def add(self, call: str) -> None:
        self._journal.add({"call": call})

    def end(self) -> None:
        self._journal.path.unlink(missing_ok=True)


def pooled(outputs: Iterable[Output], depth: int) -> list[Pair]:
    """Each system's top passages, once each, in an order that does not tell who ranked them."""
    pairs = {
        p.id: p for each in outputs for name in each.candidates.lists for p in top_pairs(each, name, depth)
    }
    return sorted(pairs.values(), key=lambda pair: (pair.query.id, pair.id))


def outputs_of(suite: Suite, subject: Subject) -> list[Output]:
    """For the labelled queries, and for the others."""
    require_text(suite, subject.scorer)
    labelled = [suite.runs.output(subject)] if suite.lists.of(subject.source).lists else []
    return [*labelled, *filter(None, [suite.runs.unlabelled(subject)])]


def outputs_on(
    candidates: Candidates, systems: Sequence[System], cache: Cache, progress: Progress
) -> list[Output]:
    """The same outside a suite."""

    def score(scorer: LiveSystem, requests: list[Request]) -> list[ScoreResult]:
        return Runner(scorer, cache, progress).score(requests)

    parts = [each for each in (candidates, candidates.unlabelled) if each and each.lists]
    return [system.rank_lists(each, score) for system in systems for each in parts]


def require_text(suite: Suite, name: str) -> None:
    system = suite.runs.system(name)
    if system.settings.recorded and not system.takes_candidates:
        remedy = "Set `recorded: false` in its file while you label."
        raise RankgateError(f"the recording of pipeline '{name}' holds no text to grade", remedy)


def journal_of(suite: Suite, source: Source) -> Journal:
    return Journal(judgments_file(suite.settings.datasets[source.dataset], suite.root), suite.cache)


def label_suite(suite: Suite, more: Sequence[str], annotator: Annotator, depth: int) -> Iterator[Labelled]:
    """Pools the gated systems, the profiles' defaults and `more`, and the first stage, which lifts are over."""
    journals = {source.dataset: journal_of(suite, source) for source in suite.plan.sources}
    subjects = list(suite.plan.subjects)
    subjects += [
        Subject(FIRST_STAGE, source) for source in suite.plan.sources if suite.lists.has_stage(source)
    ]
    subjects += [Subject(name, source) for name in more for source in suite.plan.sources]
    for name, profile in suite.settings.profiles.items():
        default = defaults.configured(suite, name).name
        subjects += [Subject(default, source) for source in suite.plan.scope(profile)]
    for dataset, journal in journals.items():
        chosen = (each for each in dict.fromkeys(subjects) if each.source.dataset == dataset)
        pairs = pooled((output for each in chosen for output in outputs_of(suite, each)), depth)
        yield judge_pairs(pairs, annotator, journal, suite.cache, suite.progress)


def label_into(
    journal: Journal,
    outputs: Sequence[Output],
    annotator: Annotator,
    depth: int,
    cache: Cache,
    progress: Progress,
) -> Labelled:
    """The file becomes a dataset of its own: it gets the queries and the labels that they had, too."""
    written = read_judgments(journal.path)
    lists = {name: output.candidates for output in outputs for name in output.candidates.lists}
    journal.add(*(row for name, each in lists.items() for row in _missing_rows(each, name, written)))

    def under_written(output: Output) -> Output:
        candidates = output.candidates
        passages = Passages(candidates.passages, candidates.metadata)
        passages.finder.expect(
            {label.quote for labels in written.values() for label in labels if label.quote}
        )
        lists = {
            name: replace(
                each,
                query=with_added_labels(
                    each.query, written.get(normalized_question(each.query.text), []), passages
                ),
            )
            for name, each in candidates.lists.items()
        }
        return replace(output, candidates=replace(candidates, lists=lists))

    pairs = pooled(map(under_written, outputs), depth)
    return judge_pairs(pairs, annotator, journal, cache, progress, with_ids=True)


def judge_pairs(
    pairs: Sequence[Pair],
    annotator: Annotator,
    journal: Journal,
    cache: Cache,
    progress: Progress,
    *,
    with_ids: bool = False,
) -> Labelled:
    attempts, turn = FruitlessCalls(cache, journal.path, annotator), Lock()
    unjudged = [pair for pair in pairs if not pair.is_judged]
    waiting = [pair for pair in unjudged if pair.id not in attempts.made]
    result = Labelled(journal.path, len(pairs) - len(unjudged), Counter({None: len(unjudged) - len(waiting)}))
    if not waiting:
        attempts.end()
        return result
    cost = annotator.forecast([pair.query.text + pair.text for pair in waiting])
    progress.say(f"{annotator.name} will grade {count(len(waiting), 'pair')}.{cost}")
    calls = [
        list(each) for _, each in groupby(waiting, lambda p: p.query.id if annotator.takes_lists else p.id)
    ]

    def is_hopeless() -> bool:
        return result.grades.total() == result.grades[None] >= min(_UNREADABLE, len(pairs))

    def grade(call: list[Pair]) -> None:
        if is_hopeless():
            return
        query = call[0].query
        grades = annotator.grade(Request(query.text, [pair.text for pair in call], query.id))
        graded = list(zip(call, grades, strict=True))
        named = {"id": query.id} if with_ids else {}
        journal.add(*(named | pair.row(each, annotator.name) for pair, each in graded if each is not None))
        for pair in (pair for pair, each in graded if each is None):
            attempts.add(pair.id)
        with turn:
            result.grades.update(grades)
            advance(len(call))

    with progress.task(f"grading with {annotator.name}", len(waiting), "pairs") as advance:
        require_answers(annotator, annotator.each(grade, calls))
    attempts.end()
    if is_hopeless() and not result.had_labels:
        cause = (
            f"none of {count(result.grades[None], 'answer')} from {annotator.name} was a grade from 0 to 3"
        )
        raise RankgateError(cause, "Use another judge. A model that reasons first needs `thinking: true`.")
    return result


def require_answers(annotator: Annotator, failed: Sequence[QueryFailedError]) -> None:
    if failed:
        cause = f"{count(len(failed), 'call')} to {annotator.name} failed: {failed[0].what}"
        raise RankgateError(
            cause, "The labels so far are kept. Run it again for the rest.", detail=failed[0].detail
        )


def _missing_rows(candidates: Candidates, name: str, written: dict[str, Any]) -> Iterator[dict[str, Any]]:
    query: Query = candidates.lists[name].query
    about: dict[str, Any] = {"id": name, "query": query.text}
    if (known := written.get(normalized_question(query.text))) is None:
        more: dict[str, Any] = {
            "dimensions": dict(each.split("=", 1) for each in query.slices),
            "match": "all" * query.labels.match_all,
            "candidates": query.pool
            and [{"id": doc, "text": candidates.passages[doc]} for doc in candidates.lists[name].ids],
        }
        yield about | {key: value for key, value in more.items() if value}
    have = {each.key if each.quote else each.documents for each in known or ()}
    for label in stated_labels(query):
        if (label.key if label.quote else label.documents) not in have:
            row = {"expected": [label.quote] if label.quote else None, "document": list(label.documents)}
            row = {key: value for key, value in row.items() if value}
            for judge, grade in filter(None, [label.overrides, (label.judge, label.grade)]):
                yield about | row | {"grade": grade, "judge": judge}
