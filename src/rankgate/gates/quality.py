"""The quality gates: one system on one dataset, against its baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from rankgate.data.slices import slice_code
from rankgate.decisions import standings
from rankgate.errors import RankgateError
from rankgate.gates import baselined, context
from rankgate.gates.baselined import figure
from rankgate.gates.drift_evidence import DriftEvidence
from rankgate.gates.gate import Gate, GateTest
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import ANSWERED, NDCG_10, Metric
from rankgate.runs import Ranking, Run
from rankgate.stats.comparison import EPSILON, Change, Comparison
from rankgate.stats.figures import Figure, Loss
from rankgate.stats.scorecards import Scorecard, floor_and_ceiling
from rankgate.store.measurement import BaselineCheck
from rankgate.store.rankings import Compared, Rankings
from rankgate.suite import output_json
from rankgate.suite.last_run import LastRun
from rankgate.suite.plan import Subject
from rankgate.suite.record import Finding, fact
from rankgate.suite.suite import Suite
from rankgate.systems.cache.keys import cache_key
from rankgate.words import suggest


def measure(suite: Suite, subject: Subject) -> Rankings:
    output = suite.runs.output(subject)
    metrics = list(dict.fromkeys([*suite.plan.metrics, *([ANSWERED] if output.cuts else [])]))
    # An update still holds a metric that was taken out of suite.yaml, until a reason lets it go.
    former = [m for m in _stored_metrics(suite, subject) if m not in (*metrics, ANSWERED)]
    dropped = former if suite.options.reason else []
    today = baselined.rankings(suite, subject, "quality", output, metrics + former, dropped=dropped)
    today.figures = partial(_figures, suite, subject, today)
    return today


def _stored_metrics(suite: Suite, subject: Subject) -> list[Metric]:
    if not suite.options.update:
        return []
    lines = [line for side in suite.store.known(subject.key()) for line in side.lines.values()]
    shared = (key for line in lines[:1] for key in line.metrics if all(key in each.metrics for each in lines))
    return [Metric.parse(key) for key in shared]


def _held_for_single_queries(suite: Suite, compared: Compared) -> list[Metric]:
    """Return the primary metric. The update that brings another one is still held to the baseline's."""
    primary = suite.plan.metrics[0]
    if not suite.options.update:
        return [primary]
    stored = {next(iter(line.metrics), "") for line in compared.lines.values() if line.labels}
    former = [metric for metric in compared.real.now.values if metric.key in stored and metric != primary]
    return [primary, *former]


def _figures(suite: Suite, subject: Subject, today: Rankings, compared: Compared) -> Iterator[Figure]:
    """All that the quality gates hold to a limit."""
    limits, candidates, primary = (
        suite.settings.quality,
        suite.lists.of(subject.source),
        suite.plan.metrics[0],
    )
    # A slice holds for the queries that it had, too, so that editing a column hides no loss.
    names = {slice_code(label): label for label in candidates.slices}
    slices: dict[str, list[str]] = defaultdict(list)
    former: dict[str, list[str]] = defaultdict(list)
    for query, line in compared.lines.items():
        for label in candidates.lists[query].query.slices:
            slices[slice_code(label)].append(query)
        for code in line.slices:
            former[code].append(query)
    groups = [
        *slices.items(),
        *((code, members) for code, members in former.items() if slices.get(code) != members),
    ]
    scored = sorted(compared.lines.keys() - set(compared.unscored))
    for metric in (
        each for each in compared.real.now.values if each != ANSWERED or each in suite.plan.metrics
    ):
        if scored:
            yield figure("mean", compared, metric, limits.max_mean_drop, scored, account=metric.key)
        for code, members in groups if metric in limits.metrics else ():
            name = names[code] if slices.get(code) is members else f"{names.get(code, code)}, as it was"
            yield figure(
                "slice",
                compared,
                metric,
                limits.max_slice_drop,
                members,
                name=name,
                account=f"{metric.key} {code}",
            )
    for metric in _held_for_single_queries(suite, compared):
        for query, change in compared.settled.changes(metric).items():
            if change.delta < 0 or compared.lines[query].owed:
                account = f"{metric.key} alone"
                yield Figure("query", str(metric), {query: change}, limits.max_query_drop, query, account)
    if compared.unscored:
        left = DriftEvidence(suite, subject, today).unexcused(compared).shifts
        worst_cases = {query: Change(0.0, -left[query].worst_loss) for query in compared.unscored}
        yield Figure("drift", str(NDCG_10), worst_cases, suite.settings.drift.max_worst_loss, sign=-1)
    yield from context.figures(suite.runs.output(subject), compared, limits)
    if not today.output.has_floor:
        return
    floor = evaluate(candidates.floor, candidates.only(compared.lines).labels, [primary]).mean(primary)
    same_labels = all(
        labels is candidates.labels[query] for query, labels in compared.real.now.labels.items()
    )
    if same_labels and (lift := compared.settled.mean(primary).before - floor) >= -EPSILON:
        yield figure("lift", compared, primary, max(lift, 0.0))


class Quality:
    def __init__(self, suite: Suite, subject: Subject) -> None:
        baselined.require_baseline(suite, subject.key(), str(subject))
        self._suite, self._subject, self._primary = suite, subject, suite.plan.metrics[0]
        with baselined.naming_packages(suite, subject.key()):
            self._today = today = measure(suite, subject)
        self._at_base = baselined.base_results(suite, today)
        self._outcome: BaselineCheck[Compared] = baselined.check(suite, subject, today, self._at_base)
        self._floor, self._ceiling = floor_and_ceiling(today.output.candidates, today.metrics)
        self._has_floor = today.output.has_lift
        self._figures = self._report()

    def mean(self, metric: Metric | str) -> Finding:
        """The mean may not fall more than `max_mean_drop`."""
        gated = {each.key: each for each in self._suite.plan.metrics}
        if (key := metric.key if isinstance(metric, Metric) else str(metric).lower()) not in gated:
            raise RankgateError(f"'{key}' is not one of the suite's metrics", suggest(key, gated))
        metric = gated[key]
        return self._finding(lambda loss: (loss.kind, loss.measure) == ("mean", str(metric)))

    def slices(self) -> Finding:
        """No slice's mean may fall more than `max_slice_drop`, on any gated metric."""
        return self._finding(lambda loss: loss.kind == "slice")

    def queries(self) -> Finding:
        """No query may lose `max_query_drop`, whatever the others gain, or be removed, weakened or unrecorded.

        Nor may less reach the LLM, from a system that returns only some passages.
        """
        found = self._finding(lambda loss: loss.kind not in ("mean", "slice", "lift"))
        if stale := self._answered_by_stale_text(found):
            found = found.model_copy(update={"details": [*found.details, fact("stale index", queries=stale)]})
        if not (found.losses or self._today.output.candidates.answerable):
            update = {
                "faults": [fact("nothing answerable", subject=found.subject)],
                "advice": fact("fix labels"),
            }
            return baselined.blame(found.model_copy(update=update), self._subject, "labels")
        if self._suite.options.update or not (added := self._outcome.unrecorded):
            return found
        found = found.model_copy(
            update={"faults": [fact("queries added", subject=found.subject, queries=added)]}
        )
        if found.losses:
            return found
        return baselined.blame(found.model_copy(update={"advice": fact("record")}), self._subject, "labels")

    def lift(self) -> Finding:
        """A scorer that beat the first stage must still beat it. One that never did is only reported."""
        found = self._finding(
            lambda loss: loss.kind in ("lift", "mean") and loss.measure == str(self._primary)
        )
        wanted = self._suite.settings.quality.min_lift
        lift = self._today.evaluation.mean(self._primary) - self._floor.evaluation.mean(self._primary)
        if wanted is None or not self._has_floor or lift >= wanted - EPSILON:
            return found
        short = fact(
            "too little lift", subject=found.subject, metric=str(self._primary), lift=lift, limit=wanted
        )
        advice = None if found.losses else fact("change limit", marker="quality")
        return found.model_copy(update={"faults": [short], "advice": advice})

    def _answered_by_stale_text(self, found: Finding) -> list[str]:
        """Return the weakened queries for which the system still returns a quote that the documents lack."""
        stale = []
        for name in (name for loss in found.losses if loss.kind == "weakened" for name in loss.names):
            query = self._today.output.candidates.lists[name].query
            met = [label.key for label in query.labels.targets if label.passages]
            if any(key in query.sightings and not query.sightings[key].files for key in met):
                stale.append(name)
        return stale

    def _finding(self, chosen: Callable[[Loss], bool]) -> Finding:
        found = baselined.ranking_finding(self._suite, self._subject, self._today, self._outcome, chosen)
        return found.model_copy(update={"figures": self._figures})

    def _shown(self) -> tuple[Compared | None, str]:
        """What a reviewer needs: the change against the base if there is one, whatever the reasons allow."""
        suite, today, results = self._suite, self._today, self._outcome.results
        ref = suite.options.base or ""
        snapshot = suite.store.history.at(ref) if ref else None
        if snapshot and (old := suite.store.origins(snapshot).get(today.key)):
            stored = (each.reference.baseline for each in results if each.reference.commit == ref)
            if live := self._at_base(old):
                return today.against(today.align(suite.store.without_departed(snapshot, live))), ref
            if baseline := next(stored, None):
                return today.against(baseline), ref
        return (results[0].held if self._outcome.stored else None), ""

    def _report(self) -> dict[str, float]:
        """Logs what the summary and the report show, and returns the figures for JUnit."""
        suite, today, primary, log = self._suite, self._today, self._primary, self._suite.log
        output, system, name = today.output, suite.runs.system(self._subject.scorer), str(self._subject)
        card = Scorecard.of(name, output.run, output.candidates.labels, today.metrics)
        shown, ref = self._shown()
        compared = shown.real if shown and shown.lines else None
        log.note(
            "quality",
            scorer=self._subject.scorer,
            source=str(self._subject.source),
            metric=str(primary),
            now=card.evaluation.mean(primary),
            change=compared and compared.mean(primary).delta,
            against=ref,
            floor=self._floor.evaluation.mean(primary) if output.has_floor else None,
            ceiling=self._ceiling.evaluation.mean(primary),
            answerable=card.evaluation.mean(primary, output.candidates.answerable),
        )
        if ref and shown and (shown.removed or shown.weakened):
            source = str(self._subject.source)
            log.note(
                "labels removed", source=source, base=ref, removed=shown.removed, weakened=shown.weakened
            )
        if compared and shown:
            worst = baselined.moved(
                compared, primary, shown.settled.worse(primary)[:3], output, show_text=suite.show_text
            )
            log.facts.extend(fact("worst", subject=name, moved=each.model_dump()) for each in worst)
        log.facts.extend(fact(kind, **values) for kind, values in card.caveats())
        if self._has_floor:
            kind, values = card.lift(self._floor, primary)
            log.note(kind, **values)
        if output.cost_per_1000 or system.may_charge:
            log.note("cost", name=name, cost=output.cost_per_1000)
        if (live := suite.runs.live(self._subject.scorer)) and live.code_path != live.as_shipped().code_path:
            log.note(
                "code paths", scorer=live.name, quality=live.code_path, shipped=live.as_shipped().code_path
            )
        reached = context.context(output) if output.cuts else {}
        if reached:
            log.note("context", name=name, **reached)
        self._note_own_baseline()
        self._attach(compared, ref)
        standings.note(suite, self._subject)
        sides = {"": card.evaluation, " floor": self._floor.evaluation, " ceiling": self._ceiling.evaluation}
        sides |= {" baseline": compared.before} if compared else {}
        return {
            f"{m.key}{suffix}": round(side.mean(m), 6)
            for m in today.metrics
            for suffix, side in sides.items()
        } | reached

    def _note_own_baseline(self) -> None:
        log, name, stored = self._suite.log, str(self._subject), self._outcome.stored
        if not stored:
            return
        held = self._outcome.results[0].held
        means = [each for each in held.figures if each.kind == "mean"]
        if swapped := [
            query
            for query, ranking in held.settled.now.run.items()
            if ranking is not held.real.now.run[query]
        ]:
            sizes = [(each.measure, -each.forgiven) for each in means if abs(each.forgiven) > EPSILON]
            log.note(
                "forgiven" if sizes else "forgiven at no cost",
                subject=name,
                queries=len(swapped),
                sizes=sizes,
            )
        if self._suite.options.update:
            return
        if gain := next((each for each in means if each.change.delta > EPSILON), None):
            log.note("gain", subject=name, metric=gain.measure, gain=gain.change.delta)
        if not stored.header.migrated and (self._today.header.allowance or 0) > (
            stored.header.allowance or 0
        ):
            log.note(
                "wider allowance",
                subject=name,
                before=stored.header.allowance,
                now=self._today.header.allowance,
            )

    def _attach(self, compared: Comparison | None, ref: str) -> None:
        """The rankings, for the report's query explorer."""
        suite, output = self._suite, self._today.output
        live = suite.runs.live(self._subject.scorer)
        dependencies = live.dependencies() if live and live.may_charge else None
        before = compared and {
            "rankings": {query: [each.ids, each.scores] for query, each in _stored_part(compared.before.run)},
            "values": {
                m.key: {query: each.before for query, each in compared.changes(m).items()}
                for m in self._today.metrics
            },
            "moved": any(
                list(each.ids) != list(output.run[query].ids[: len(each.ids)])
                for query, each in _stored_part(compared.before.run)
                if query in output.run
            ),
            "against": ref,
            "change": compared.mean(self._primary).delta,
        }
        responses = cache_key(live, dependencies, suite.cache) if live and dependencies else None
        data = output_json.pack(suite, self._subject) | {"before": before, "responses": responses}
        LastRun(suite.root).attach(suite.log, str(self._subject), data)


def _stored_part(run: Run) -> Iterator[tuple[str, Ranking]]:
    """Each ranking down to the first place that its baseline does not hold."""
    for query, ranking in run.items():
        end = ranking.ids.index("") if "" in ranking.ids else None
        yield query, ranking._replace(ids=ranking.ids[:end], scores=ranking.scores[:end])


GATE = Gate(
    "rankgate_quality",
    "quality",
    "ranking quality against its baseline",
    lambda suite: (GateTest(subject.id, subject) for subject in suite.subjects),
    Quality,
    stores="quality",
)
