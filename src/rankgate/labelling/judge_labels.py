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
    """Return each system's top passages, once each, in an order that does not tell who ranked them."""
    pairs = {}
    for output in outputs:
        for name in output.candidates.lists:
            for pair in top_pairs(output, name, depth):
                pairs[pair.id] = pair
    return sorted(pairs.values(), key=lambda pair: (pair.query.id, pair.id))


def outputs_of(suite: Suite, subject: Subject) -> list[Output]:
    """Return the subject's output for the labelled queries, and for the unlabelled ones, where there are any."""
    require_text(suite, subject.scorer)
    outputs = []
    if suite.lists.of(subject.source).lists:
        outputs.append(suite.runs.output(subject))
    unlabelled = suite.runs.unlabelled(subject)
    if unlabelled:
        outputs.append(unlabelled)
    return outputs


def outputs_on(
    candidates: Candidates, systems: Sequence[System], cache: Cache, progress: Progress
) -> list[Output]:
    """Return each system's outputs for the labelled and unlabelled queries, outside a suite."""

    def score(scorer: LiveSystem, requests: list[Request]) -> list[ScoreResult]:
        return Runner(scorer, cache, progress).score(requests)

    parts = [part for part in (candidates, candidates.unlabelled) if part and part.lists]
    outputs = []
    for system in systems:
        for part in parts:
            outputs.append(system.rank_lists(part, score))
    return outputs


def require_text(suite: Suite, name: str) -> None:
    system = suite.runs.system(name)
    if system.settings.recorded and not system.takes_candidates:
        remedy = "Set `recorded: false` in its file while you label."
        raise RankgateError(f"the recording of pipeline '{name}' holds no text to grade", remedy)


def journal_of(suite: Suite, source: Source) -> Journal:
    return Journal(judgments_file(suite.settings.datasets[source.dataset], suite.root), suite.cache)


def label_suite(suite: Suite, more: Sequence[str], annotator: Annotator, depth: int) -> Iterator[Labelled]:
    """Grade each dataset's pool in turn. `more` names systems to pool beside the suite's own."""
    journals = {source.dataset: journal_of(suite, source) for source in suite.plan.sources}
    subjects = _subjects_to_pool(suite, more)
    for dataset, journal in journals.items():
        outputs = []
        for subject in subjects:
            if subject.source.dataset == dataset:
                outputs += outputs_of(suite, subject)
        yield judge_pairs(pooled(outputs, depth), annotator, journal, suite.cache, suite.progress)


def _subjects_to_pool(suite: Suite, more: Sequence[str]) -> list[Subject]:
    """Return the gated systems, the first stage (which lifts are over), `more`, and the profiles' defaults."""
    sources = suite.plan.sources
    subjects = list(suite.plan.subjects)
    subjects += [Subject(FIRST_STAGE, source) for source in sources if suite.lists.has_stage(source)]
    for name in more:
        subjects += [Subject(name, source) for source in sources]
    for name, profile in suite.settings.profiles.items():
        default = defaults.configured(suite, name).name
        subjects += [Subject(default, source) for source in suite.plan.scope(profile)]
    return list(dict.fromkeys(subjects))


def label_into(
    journal: Journal,
    outputs: Sequence[Output],
    annotator: Annotator,
    depth: int,
    cache: Cache,
    progress: Progress,
) -> Labelled:
    """Grade a pool into a file, which becomes a dataset: it also gets the queries and the labels that they had."""
    written = read_judgments(journal.path)
    candidates_by_query = {}
    for output in outputs:
        for name in output.candidates.lists:
            candidates_by_query[name] = output.candidates
    rows: list[dict[str, Any]] = []
    for name, candidates in candidates_by_query.items():
        rows += _missing_rows(candidates, name, written)
    journal.add(*rows)

    relabelled = [_with_written_labels(output, written) for output in outputs]
    return judge_pairs(pooled(relabelled, depth), annotator, journal, cache, progress, with_ids=True)


def quotes_in(written: dict[str, Any]) -> list[str]:
    """Return the quotes of all the labels that `read_judgments` found."""
    quotes = []
    for labels in written.values():
        quotes += [label.quote for label in labels if label.quote]
    return quotes


def _with_written_labels(output: Output, written: dict[str, Any]) -> Output:
    """Return the output with the file's labels added to its queries."""
    candidates = output.candidates
    passages = Passages(candidates.passages, candidates.metadata)
    passages.finder.expect(set(quotes_in(written)))
    lists = {}
    for name, listed in candidates.lists.items():
        added = written.get(normalized_question(listed.query.text), [])
        lists[name] = replace(listed, query=with_added_labels(listed.query, added, passages))
    return replace(output, candidates=replace(candidates, lists=lists))


def judge_pairs(
    pairs: Sequence[Pair],
    annotator: Annotator,
    journal: Journal,
    cache: Cache,
    progress: Progress,
    *,
    with_ids: bool = False,
) -> Labelled:
    """Have the judge grade the pairs that have no label, and write each grade to the journal."""
    fruitless = FruitlessCalls(cache, journal.path, annotator)
    lock = Lock()
    unjudged = [pair for pair in pairs if not pair.is_judged]
    waiting = [pair for pair in unjudged if pair.id not in fruitless.made]
    fruitless_before = len(unjudged) - len(waiting)
    result = Labelled(journal.path, len(pairs) - len(unjudged), Counter({None: fruitless_before}))
    if not waiting:
        fruitless.end()
        return result
    cost = annotator.forecast([pair.query.text + pair.text for pair in waiting])
    progress.say(f"{annotator.name} will grade {count(len(waiting), 'pair')}.{cost}")
    batches = groupby(waiting, lambda pair: pair.query.id if annotator.takes_lists else pair.id)
    calls = [list(batch) for _, batch in batches]

    def is_hopeless() -> bool:
        unreadable = result.grades[None]
        return unreadable == result.grades.total() and unreadable >= min(_UNREADABLE, len(pairs))

    def grade_call(call: list[Pair]) -> None:
        if is_hopeless():
            return
        query = call[0].query
        grades = annotator.grade(Request(query.text, [pair.text for pair in call], query.id))
        graded = list(zip(call, grades, strict=True))
        named = {"id": query.id} if with_ids else {}
        rows = [named | pair.row(grade, annotator.name) for pair, grade in graded if grade is not None]
        journal.add(*rows)
        for pair, grade in graded:
            if grade is None:
                fruitless.add(pair.id)
        with lock:
            result.grades.update(grades)
            advance(len(call))

    with progress.task(f"grading with {annotator.name}", len(waiting), "pairs") as advance:
        raise_if_calls_failed(annotator, annotator.each(grade_call, calls))
    fruitless.end()
    if is_hopeless() and not result.had_labels:
        cause = (
            f"none of {count(result.grades[None], 'answer')} from {annotator.name} was a grade from 0 to 3"
        )
        raise RankgateError(cause, "Use another judge. A model that reasons first needs `thinking: true`.")
    return result


def raise_if_calls_failed(annotator: Annotator, failed: Sequence[QueryFailedError]) -> None:
    if failed:
        cause = f"{count(len(failed), 'call')} to {annotator.name} failed: {failed[0].what}"
        raise RankgateError(
            cause, "The labels so far are kept. Run it again for the rest.", detail=failed[0].detail
        )


def _missing_rows(candidates: Candidates, name: str, written: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the rows that the file lacks for one query: the query itself, and then its labels."""
    query: Query = candidates.lists[name].query
    about: dict[str, Any] = {"id": name, "query": query.text}
    known = written.get(normalized_question(query.text))
    if known is None:
        yield about | _query_fields(candidates, name)

    in_file = {label.key if label.quote else label.documents for label in known or ()}
    for label in stated_labels(query):
        identity = label.key if label.quote else label.documents
        if identity in in_file:
            continue
        row = dict(about)
        if label.quote:
            row["expected"] = [label.quote]
        if label.documents:
            row["document"] = list(label.documents)
        if label.overrides:
            judge, grade = label.overrides
            yield row | {"grade": grade, "judge": judge}
        yield row | {"grade": label.grade, "judge": label.judge}


def _query_fields(candidates: Candidates, name: str) -> dict[str, Any]:
    """Return those of a query's optional fields that it has."""
    listed = candidates.lists[name]
    query = listed.query
    fields: dict[str, Any] = {}
    if query.slices:
        fields["dimensions"] = dict(slice_name.split("=", 1) for slice_name in query.slices)
    if query.labels.match_all:
        fields["match"] = "all"
    if query.pool and listed.ids:
        fields["candidates"] = [{"id": doc, "text": candidates.passages[doc]} for doc in listed.ids]
    return fields
