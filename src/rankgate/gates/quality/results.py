"""What the summary, JUnit and the report show of a subject's quality, whether or not its gates pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rankgate.decisions import standings
from rankgate.gates.common.moved import moved
from rankgate.gates.quality.context import context_of
from rankgate.record import scorecard_facts
from rankgate.record.attention import LabelsRemoved, WiderAllowance
from rankgate.record.details import CodePathsDiffer, SwapsForgivenAtNoCost
from rankgate.record.fact import Fact
from rankgate.record.notes import CostPer1000, SwapsForgiven, UnrecordedGain
from rankgate.record.results import QualityResult, WorstQuery
from rankgate.record.saved_output import SavedBaseline, SavedOutput
from rankgate.stats.comparison import EPSILON
from rankgate.stats.scorecards import Scorecard
from rankgate.store.baseline_file import Baseline, Header, Key
from rankgate.store.baseline_store import BaselineStore
from rankgate.store.compared import Compared
from rankgate.store.measurement import BaselineCheck
from rankgate.store.migrations import version_1
from rankgate.store.rankings import Rankings
from rankgate.suite.last_run import LastRun
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite
from rankgate.systems.cache.keys import responses_key

_WORST_SHOWN = 3


class ShownChange(NamedTuple):
    """The comparison that a reviewer needs."""

    compared: Compared | None
    base: str
    """Empty where it is against the suite's own baseline."""


def log_results(
    suite: Suite,
    subject: Subject,
    today: Rankings,
    checked: BaselineCheck[Compared],
    at_base: Callable[[Key], Baseline | None],
    floor: Scorecard,
    ceiling: Scorecard,
) -> dict[str, float]:
    """Log what the summary and the report show, and return the figures for JUnit."""
    log = suite.log
    name = str(subject)
    output = today.output
    primary = today.metrics[0]
    card = Scorecard.from_evaluation(name, today.evaluation)
    shown, base = _shown_change(suite.store, suite.options.base, today, checked, at_base)
    if shown and base and (shown.removed or shown.weakened):
        source = str(subject.source)
        log.note(LabelsRemoved(source=source, base=base, removed=shown.removed, weakened=shown.weakened))
    if shown and not shown.lines:
        shown = None

    # A pipeline has no candidates, so nothing bounds it from above either.
    has_candidates = output.made_by != "pipeline"
    log.note(
        QualityResult(
            scorer=subject.scorer,
            source=str(subject.source),
            metric=str(primary),
            now=today.evaluation.mean(primary),
            change=shown.real.mean(primary).delta if shown else None,
            against=base,
            floor=floor.evaluation.mean(primary) if output.has_floor else None,
            ceiling=ceiling.evaluation.mean(primary) if has_candidates else None,
            answerable=today.evaluation.mean(primary, output.candidates.answerable)
            if has_candidates
            else None,
        )
    )
    if shown:
        worst = shown.settled.worse(primary)[:_WORST_SHOWN]
        for query in moved(shown.real, primary, worst, output, show_text=suite.show_text):
            log.note(WorstQuery(subject=name, moved=query))
    log.note(*scorecard_facts.caveats(card))
    if output.has_lift:
        log.note(scorecard_facts.lift(card, floor, primary))
    if checked.stored:
        own = checked.results[0].held
        log.note(*_forgiven(name, own))
        if not suite.options.update:
            log.note(*_awaiting_an_update(name, own, checked.stored.header, today.header))
    _log_system(suite, subject, today, shown)

    sides = {"": today.evaluation}
    if has_candidates:
        sides |= {" floor": floor.evaluation, " ceiling": ceiling.evaluation}
    if shown:
        sides[" baseline"] = shown.real.before
    figures = {}
    for metric in today.metrics:
        for suffix, evaluation in sides.items():
            figures[f"{metric.key}{suffix}"] = round(evaluation.mean(metric), 6)
    if output.cuts:
        context = context_of(name, output)
        log.note(context)
        figures |= context.model_dump(exclude={"name"})
    return figures


def _shown_change(
    store: BaselineStore,
    base: str | None,
    today: Rankings,
    checked: BaselineCheck[Compared],
    at_base: Callable[[Key], Baseline | None],
) -> ShownChange:
    """Return the change against the base if there is one, whatever the reasons allow."""
    snapshot = store.history.at(base) if base else None
    key_at_base = store.origins(snapshot).get(today.key) if snapshot else None
    if base and snapshot and key_at_base:
        if as_it_runs := at_base(key_at_base):
            baseline = today.align(store.without_departed(snapshot, as_it_runs))
            return ShownChange(today.against(baseline), base)
        for result in checked.results:
            if result.reference.commit == base:
                return ShownChange(today.against(result.reference.baseline), base)
    return ShownChange(checked.results[0].held if checked.stored else None, "")


def _forgiven(subject: str, compared: Compared) -> list[Fact]:
    """Return a fact on the swaps within noise, if there were any."""
    real = compared.real.now.run
    swapped = sum(ranking is not real[query] for query, ranking in compared.settled.now.run.items())
    if not swapped:
        return []
    means = [figure for figure in compared.figures if figure.kind == "mean"]
    sizes = [(mean.measure, -mean.forgiven) for mean in means if abs(mean.forgiven) > EPSILON]
    kind = SwapsForgiven if sizes else SwapsForgivenAtNoCost
    return [kind(subject=subject, queries=swapped, sizes=sizes)]


def _awaiting_an_update(subject: str, compared: Compared, stored: Header, today: Header) -> list[Fact]:
    facts: list[Fact] = []
    for figure in compared.figures:
        if figure.kind == "mean" and figure.change.delta > EPSILON:
            facts.append(UnrecordedGain(subject=subject, metric=figure.measure, gain=figure.change.delta))
            break
    if (
        today.allowance
        and not version_1.lacks_allowance(stored)
        and today.allowance > (stored.allowance or 0)
    ):
        facts.append(WiderAllowance(subject=subject, now=today.allowance))
    return facts


def _log_system(suite: Suite, subject: Subject, today: Rankings, shown: Compared | None) -> None:
    """Log its cost, its code paths and its entry on the leaderboard, and save its rankings for the report."""
    log = suite.log
    output = today.output
    if output.cost_per_1000 or suite.runs.system(subject.scorer).may_charge:
        log.note(CostPer1000(name=str(subject), dollars=output.cost_per_1000))
    live = suite.runs.live(subject.scorer)
    if live and live.code_path != live.as_shipped().code_path:
        log.note(
            CodePathsDiffer(scorer=live.name, quality=live.code_path, shipped=live.as_shipped().code_path)
        )
    standings.log_entries(suite, subject)

    saved = SavedOutput.of(
        output,
        suite.lists.of(subject.source),
        before=SavedBaseline.of(shown.real, today.metrics) if shown else None,
        responses=responses_key(live, suite.cache) if live else None,
    )
    log.note(LastRun(suite.root).save_output(str(subject), saved))
