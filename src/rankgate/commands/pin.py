"""`rankgate pin`: making a query a test of its own."""

from __future__ import annotations

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankgate.commands.appending import with_label, with_pin
from rankgate.errors import RankgateError
from rankgate.files import write_bytes
from rankgate.gates import first_stage
from rankgate.gates.common import baselines
from rankgate.gates.common.moved import moved
from rankgate.gates.quality import gate as quality
from rankgate.layout import relative
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import Metric
from rankgate.record.finding import Moved
from rankgate.stats.comparison import Comparison
from rankgate.store.update import apply, combine
from rankgate.suite.plan import PINS_FILE, Plan, Subject
from rankgate.suite.suite import Options, Suite
from rankgate.systems.recording.recording import MissingScoresError
from rankgate.words import suggest


def choose(suite: Suite, scorer: str | None, dataset: str | None, query: str | None) -> Subject:
    """Return the subject that these options mean. By default it is the first scorer on the first dataset."""
    for name, known in ((scorer, suite.settings.scorers), (dataset, suite.settings.datasets)):
        if name is not None and name not in known:
            raise RankgateError(f"'{name}' is not in suite.yaml", suggest(name, known))
    sources = [source for source in suite.plan.sources if dataset in (None, source.dataset)]
    holding = [source for source in sources if query in suite.lists.of(source).lists] or sources
    if query and len({source.dataset for source in holding}) > 1:
        raise RankgateError(
            f"it is not clear which dataset's query '{query}' is meant", "Name one with --dataset."
        )
    return Subject(scorer or suite.settings.scorers[0], holding[0])


def against_first_stage(
    suite: Suite, subject: Subject, metric: Metric, only: str | None = None
) -> list[Moved]:
    """Return the query `only`, or else those that the scorer ranks worse than the first stage, the worst first."""
    output = suite.runs.output(subject, [only] if only else None)
    lists = suite.lists.of(subject.source).only(output.candidates.lists)
    compared = Comparison(
        evaluate(lists.floor, lists.labels, [metric]),
        evaluate(output.run, output.candidates.labels, [metric]),
    )
    names = [only] if only else compared.worse(metric)
    return moved(compared, metric, names, output, show_text=suite.show_text)


def pin_for(
    suite: Suite,
    subject: Subject,
    query: str,
    metric: Metric,
    floor: float | None,
    note: str | None,
    *,
    complaint: bool = False,
) -> dict[str, Any]:
    """Return a new pin's settings. A query below its floor is pinned as a known failure.

    The floor is by default the better of today's result and the first stage's; for a complaint, today's
    result, or else the least that finding the answer gives.
    """
    lists = suite.lists.of(subject.source).lists
    if query not in lists:
        raise RankgateError(
            f"'{query}' is not a judged query of {subject.source}",
            f"{suggest(query, lists)} To add it, give its --answer.",
        )
    if any((pin.query, pin.metric) == (query, metric) for pin in suite.plan.pins(subject)):
        raise RankgateError(
            f"'{query}' is already pinned", "Edit it there.", path=relative(suite.root / PINS_FILE)
        )
    (found,) = against_first_stage(suite, subject, metric, query)
    if floor is None:
        wanted = (found.now or _least_for_an_answer(metric)) if complaint else max(found.before, found.now)
        floor = math.floor(wanted * 1e4 + 1e-6) / 1e4  # Down to four decimals.
    if not floor:
        raise RankgateError(
            f"'{query}' scores 0, so its pin could never fail", "Give the --floor that it should reach."
        )
    several_stages = sum(source.dataset == subject.source.dataset for source in suite.plan.sources) > 1
    pin: dict[str, Any] = {"query": query, "dataset": subject.source.dataset}
    if several_stages:
        pin["first_stage"] = subject.source.stage
    pin |= {"scorers": subject.scorer, "metric": metric.key, "floor": floor}
    if found.now < floor:
        stage = "" if complaint else f", and the first stage's is {found.before:.4f}"
        pin["known_failure"] = note or f"{metric} is {found.now:.4f}{stage}"
    elif note:
        pin["note"] = note
    return pin


def add_pin(suite: Suite, pin: dict[str, Any]) -> None:
    """Write the pin, together with any baselines that the suite has worked out meanwhile."""
    baseline_edits = combine(suite.log.edits)
    pins_text = with_pin(suite.root / PINS_FILE, pin)
    apply(suite.root, baseline_edits | {PINS_FILE.as_posix(): pins_text})


def add_complaint(
    suite: Suite,
    subject: Subject,
    question: str,
    answer: str,
    metric: Metric,
    floor: float | None,
    note: str | None,
) -> dict[str, Any]:
    """Add the label, the pin and the new query's baselines, so that the next run of the gates is green."""
    settings = suite.settings.datasets[subject.source.dataset]
    path = suite.root / Path(settings.path).expanduser()
    with tempfile.TemporaryDirectory() as scratch:
        query, content = with_label(path, settings, question, answer, Path(scratch))
    is_new = query not in suite.lists.of(subject.source).lists
    before = path.read_bytes()
    write_bytes(path, content)
    try:
        plan = Plan(suite.root)
        plan.being_pinned.append(query)
        suite = Suite(plan, Options(update=True), suite.progress)
        candidate_list = suite.lists.of(subject.source).lists.get(query)
        if candidate_list and answer.strip() in candidate_list.query.unmatched:
            raise RankgateError("the answer is in none of the documents", "Quote them exactly.")
        pin = pin_for(suite, subject, query, metric, floor, note, complaint=True)
        if is_new:
            _add_to_baselines(suite, subject.source.dataset, query)
        add_pin(suite, pin)
    except MissingScoresError as error:
        cause = f"the label was added as query {query}, but is not pinned yet: {error.cause}"
        raise RankgateError(
            cause, f"{error.remedy} Then: rankgate pin {query} --metric {metric.key}"
        ) from None
    except BaseException:
        write_bytes(path, before)
        raise
    return pin


def _add_to_baselines(suite: Suite, dataset: str, query: str) -> None:
    """Stage a line for this one query in each quality and recall baseline that the dataset has."""
    measures = {"quality": quality.measure, "recall": first_stage.measure}
    for key, (owner, _) in suite.plan.baselines.items():
        if key.part not in measures or key.dataset != dataset:
            continue
        if key in suite.store.wanted and suite.store.known(key):
            today = measures[key.part](suite, owner)
            output = today.output.on(today.output.candidates.only([query]))
            baselines.check(suite, owner, replace(today, output=output, only=query))


def _least_for_an_answer(metric: Metric) -> float:
    return 1.0 if metric.measure in ("top", "recall", "answered") else 0.01
