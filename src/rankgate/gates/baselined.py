"""What the gates that have a baseline share: handing a measurement to the store, and reading its outcome."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from operator import sub
from typing import Any, TypeVar

from rankgate.errors import RankgateError
from rankgate.gates import shifts
from rankgate.layout import pytest_command, relative
from rankgate.metrics.measures import Metric
from rankgate.stats.comparison import Comparison
from rankgate.stats.figures import Figure, Loss, LossKind
from rankgate.store.baseline_file import OLD_CUT, Baseline, Header, Key, Ranked
from rankgate.store.measurement import BaselineCheck, BaselineDiff, Measurement
from rankgate.store.rankings import Compared, Rankings
from rankgate.suite.plan import Subject
from rankgate.suite.record import Fact, Finding, Moved, fact
from rankgate.suite.suite import Suite
from rankgate.systems.cache.keys import weights_identity
from rankgate.systems.packages import MOST_PACKAGES, changed_versions, packages_of, providers_of
from rankgate.systems.system import Output, requests_for
from rankgate.words import differences, some

H = TypeVar("H", bound=BaselineDiff)
_REPEATED_QUERIES, _REPEATS = 10, 2
_SHOWN = 5


def check(
    suite: Suite,
    subject: Subject,
    today: Measurement[H],
    at_base: Callable[[Key], Baseline | None] = lambda _: None,
) -> BaselineCheck[H]:
    """Hold a measurement to its baselines, and log the update if there is one."""
    if suite.options.base:
        _ = suite.base  # A base that does not exist is an error, never a pass.
    outcome = suite.store.check(today, at_base)
    suite.log.edits.extend(outcome.edits)
    file, about = relative(suite.root / str(today.key)), {"subject": str(subject), "part": today.key.part}
    if excuse := outcome.excuse:
        suite.log.excuses.append(excuse)
        losses = [loss.model_dump() for loss in excuse.losses]
        suite.log.note("updated lower", **about, losses=losses, reason=suite.options.reason)
    if outcome.edits:
        held = outcome.results[0].held if outcome.stored else BaselineDiff([])
        means = [(each.measure, *each.change) for each in held.figures if each.kind == "mean"]
        if not outcome.stored and isinstance(today, Rankings):
            means = [(str(metric), None, today.evaluation.mean(metric)) for metric in today.metrics[:1]]
        changed = today.only or len(outcome.edits[0].changed)
        suite.log.note("updated baseline", file=file, new=not outcome.stored, means=means, changed=changed)
    elif moved_in := [name for name, key in outcome.followed.items() if key.part == today.key.part]:
        suite.log.note("lines elsewhere", **about, queries=moved_in)
    elif outcome.stored and suite.store.origins(suite.store.disk).get(today.key) != today.key:
        suite.log.note("baseline elsewhere", **about, file=str(outcome.stored.key))
    return outcome


def require_baseline(suite: Suite, key: Key, what: str) -> None:
    """Before any scoring, since that can take long."""
    if not suite.options.update and not suite.store.stored(key):
        raise no_baseline(suite, key, what)


def no_baseline(suite: Suite, key: Key, what: str) -> RankgateError:
    remedy = f"Record it, and commit it: {pytest_command(suite.root, '--rankgate-update')}"
    return RankgateError(f"no baseline for {what}", remedy, path=relative(suite.root / str(key)))


def rankings(
    suite: Suite, subject: Subject, part: str, output: Output, metrics: Sequence[Metric], **rest: Any
) -> Rankings:
    """A system's output, with what a baseline says of the system."""

    def header() -> Header:
        system = suite.runs.system(subject.scorer)
        scorer, weights = system.live, None
        if scorer and scorer.settings.recorded and not suite.options.record:
            weights = suite.scoring.recording(subject, scorer).weights
        elif scorer:
            weights = weights_identity(scorer, suite.cache)
        allowance = _allowance(suite, subject, output)
        return Header(
            settings=system.settings.identity(),
            weights=weights,
            allowance=allowance,
            packages=packages(suite, subject),
        )

    about = suite.once((Header, subject), header)
    output = replace(output, allowance=about.allowance)
    corpus = partial(suite.lists.corpus, subject.source)
    return Rankings(subject.key(part), about, output, metrics, corpus=corpus, **rest)


def packages(suite: Suite, subject: Subject) -> dict[str, str] | None:
    """Return the versions that an update stores. A recording is replayed by none of those installed here."""
    if not suite.options.update:
        return None
    versions = providers_of(suite.lists.stage(subject.source).imported_modules)
    if scorer := suite.runs.live(subject.scorer):
        versions |= packages_of(scorer)
    return dict(sorted(versions.items())) or None


def changed_packages(stored: Header) -> list[Fact]:
    changes = changed_versions(stored.packages or {})
    return [fact("packages differ", changes=changes)] if changes else []


@contextmanager
def naming_packages(suite: Suite, key: Key) -> Iterator[None]:
    """If the system cannot run, say which of its packages have changed since it could."""
    try:
        yield
    except RankgateError as error:
        changes = [
            each
            for side in suite.store.known(key)[:1]
            for each in changed_versions(side.header.packages or {})
        ]
        if not changes:
            raise
        remedy = f"{error.remedy}\nPackages that differ from the baseline's: {some(changes, MOST_PACKAGES)}."
        raise RankgateError(
            error.cause, remedy, path=error.path, line=error.line, detail=error.detail
        ) from None


def base_results(suite: Suite, today: Rankings, *, strict: bool = False) -> Callable[[Key], Baseline | None]:
    """What the base commit gives when it is run: a gain that it never recorded holds all the same."""

    def measure(key: Key) -> Baseline | None:
        if not ((base := suite.base) and (subject := base.subject(key))):
            return None
        try:
            output = base.runs.output(subject)
        except RankgateError as error:
            if strict:
                raise
            # Or the change that repairs a broken commit could never pass.
            suite.log.note("base cannot run", subject=str(subject), base=base.ref, cause=error.cause)
            return None
        output = output.only(today.only) if today.only else output
        header = today.header.model_copy(
            update={"settings": base.runs.system(subject.scorer).settings.identity()}
        )
        return replace(today, key=key, header=header, output=output).as_baseline()

    return cache(measure)


def figure(
    kind: LossKind,
    compared: Compared,
    metric: Metric,
    limit: float,
    among: Sequence[str] | None = None,
    **rest: str,
) -> Figure:
    """A metric's mean over some queries."""
    changes = compared.settled.changes(metric)
    forgiven = compared.settled.mean(metric, among).now - compared.real.mean(metric, among).now
    chosen = changes if among is None else {name: changes[name] for name in among}
    return Figure(kind, str(metric), chosen, limit, rest.get("name", ""), rest.get("account", ""), forgiven)


def finding(
    suite: Suite, subject: Subject, outcome: BaselineCheck[Any], chosen: Callable[[Loss], bool]
) -> Finding:
    """The chosen losses, against the first baseline that has any. A refused update fails every gate on it."""
    found = ((result, [loss for loss in result.losses if chosen(loss)]) for result in outcome.results)
    result, losses = next((each for each in found if each[1]), (None, []))
    if outcome.refused and not result:
        result = next((each for each in outcome.results if each.losses), None)
        losses = result.losses if result else [Loss(kind="unknown")]
    details = [fact("git cannot tell", why=str(outcome.unknown))] if outcome.unknown and losses else []
    labels = bool(losses) and all(loss.kind in ("removed", "weakened") for loss in losses)
    if outcome.stored and losses and not labels:
        details += changed_packages(outcome.stored.header)
    retrieves = not suite.runs.system(subject.scorer).takes_candidates
    cause = (
        "labels"
        if labels
        else "pipeline"
        if retrieves
        else suite.lists.of(subject.source).changed or "scorer"
    )
    return blame(
        Finding(
            subject=str(subject),
            losses=losses,
            against=result.reference.commit if result else "",
            details=details,
            refused=outcome.refused,
            advice=fact("restore or give a reason")
            if [loss.kind for loss in losses] == ["unknown"]
            else None,
        ),
        subject,
        cause,
    )


def blame(found: Finding, subject: Subject, cause: str) -> Finding:
    topic = f"{cause} {subject.scorer if cause in ('scorer', 'pipeline') else subject.source}"
    return found.model_copy(update={"cause": cause, "topic": topic})


def ranking_finding(
    suite: Suite,
    subject: Subject,
    today: Rankings,
    outcome: BaselineCheck[Compared],
    chosen: Callable[[Loss], bool],
) -> Finding:
    """A finding with the queries that moved most, and what moved them."""
    found = finding(suite, subject, outcome, chosen)
    falls = [loss for loss in found.losses if loss.measure]
    if not falls:
        return found
    result = next(each for each in outcome.results if falls[0] in each.losses)
    if falls[0].kind == "drift":
        return _with_unscored(found, today, result.held, show_text=suite.show_text)
    by_size = falls[0].kind in ("empty", "context")
    compared, metric = result.held, today.metrics[0] if by_size else Metric.parse(falls[0].measure)
    worse = compared.settled.worse(metric)
    if by_size:
        changes = next(each.changes for each in compared.figures if each.kind == falls[0].kind)
        worse = sorted(
            (name for name in changes if changes[name].delta < 0), key=lambda name: changes[name].delta
        )
    if falls[0].kind == "slice":
        members = next(
            each.changes
            for each in compared.figures
            if each.kind == "slice" and [each.name] == falls[0].names
        )
        worse = [name for name in worse if name in members]
    elif falls[0].names:
        worse = falls[0].names
    retrieves = today.output.made_by == "pipeline"
    cause = "pipeline" if retrieves else _cause(suite, subject, today, compared, worse, metric)
    details = differences_from(today, result.held.header) if cause in ("scorer", "pipeline") else []
    details += found.details
    if not retrieves and today.output.candidates.changes:
        details.append(fact("stage differs", changes=today.output.candidates.changes))
    answerable = any(today.output.candidates.lists[name].answerable for name in worse)
    if cause == "documents" and answerable and today.output.made_by == "scorer":
        details.append(fact("or the scorer"))
    if any(result.reference.baseline.lines[name].owed for name in compared.lines):
        details.append(fact("falls add up"))
    shown = {
        "moved": moved(compared.real, metric, worse[:_SHOWN], today.output, show_text=suite.show_text),
        "worse": worse,
        "better": len(compared.settled.better(metric)),
        "details": details,
    }
    return blame(found.model_copy(update=shown), subject, cause)


def _with_unscored(found: Finding, today: Rankings, compared: Compared, *, show_text: bool) -> Finding:
    """Return the finding with the queries that drifted most, of those that their first labels cannot score."""
    losses = {name: shift.worst_loss for name, shift in shifts.shifts(compared, compared.unscored).items()}
    worse = sorted((name for name in losses if losses[name]), key=lambda name: -losses[name])
    worst = {name: losses[name] for name in worse[:_SHOWN]}
    return found.model_copy(
        update={"moved": shifts.moved(today, compared, worst, show_text=show_text), "worse": worse}
    )


def moved(
    comparison: Comparison, metric: Metric, names: Sequence[str], now: Output, *, show_text: bool
) -> list[Moved]:
    found = []
    for name in names:
        each, moves = now.candidates.lists[name], comparison.fall(name)
        texts = [
            _from_the_quote(now.candidates.passages.get(move.doc, ""), each.query.strings) for move in moves
        ]
        found.append(
            Moved(
                query=name,
                metric=str(metric),
                **comparison.of(metric, name)._asdict(),
                moves=moves,
                text=each.query.text[:200] if show_text else "",
                passages=texts if show_text else [],
                answerable=each.answerable,
                in_run=name in now.run,
            )
        )
    return found


def _from_the_quote(text: str, quotes: Sequence[str]) -> str:
    folded = " ".join(text.split())
    start = max((folded.lower().find(" ".join(quote.lower().split())) for quote in quotes), default=0)
    return ("..." + folded[start:] if start > 20 else folded)[:200]


def _cause(
    suite: Suite, subject: Subject, today: Rankings, compared: Compared, worse: list[str], metric: Metric
) -> str:
    """What cost most. It is the scorer where an unchanged passage overtook another unchanged one."""
    candidates, reranks = today.output.candidates, today.output.made_by == "scorer"
    scorer = suite.runs.system(subject.scorer).scorer
    costs = {"scorer" if reranks else candidates.changed or "first stage": 0.0}
    for name in worse:
        line, moves = compared.lines[name], compared.real.fall(name)
        same = set(today.same_passages(line))
        listed = same.intersection(candidates.lists[name].ids)
        scores = dict(zip(line.ids, line.scores, strict=True))
        overtaken = len(moves) == 2 and listed >= {move.doc for move in moves}
        dropped = bool(moves) and moves[0].doc in listed and moves[0].now is None
        if reranks and (dropped or (overtaken and scores[moves[0].doc] != scores[moves[1].doc])):
            cause = "scorer"
        elif line.labels is None and name in compared.weakened:
            cause = "labels"
        elif reranks and scorer and scorer.traits.pointwise and _scores_moved(today, line, listed):
            cause = "scorer"
        elif candidates.changed:
            cause = candidates.changed
        elif any(doc in candidates.passages and doc not in same for doc in line.ids):
            cause = "documents"
        else:
            cause = "scorer" if reranks and len(listed) == len(line.ids) else "first stage"
        costs[cause] = costs.get(cause, 0.0) - compared.settled.of(metric, name).delta
    return max(costs, key=costs.__getitem__)


def _scores_moved(today: Rankings, line: Ranked, same: Collection[str]) -> bool:
    """Whether a scorer that takes each pair by itself now gives an unchanged passage another score."""
    now, output = today.output.run.get(line.query), today.output
    scores = dict(zip(now.ids, now.scores, strict=True)) if now else {}
    pairs = [
        (then, scores[doc])
        for doc, then in zip(line.ids, line.scores, strict=True)
        if doc in same and doc in scores
    ]
    return not output.tolerance.covers_all([then for then, _ in pairs], [now for _, now in pairs])


def differences_from(today: Rankings, then: Header) -> list[Fact]:
    """How the scorer differs from the one that was recorded."""
    now, facts = today.header, []
    settings = dict(then.settings)
    if then.migrated and settings.get("max_chars") == OLD_CUT and "max_chars" not in now.settings:
        del settings["max_chars"]
        facts += (
            [fact("uncut")]
            if any(len(text) > OLD_CUT for text in today.output.candidates.passages.values())
            else []
        )
    if changed := differences(settings, now.settings):
        facts.append(fact("settings differ", changes=changed))
    elif then.weights and now.weights and then.weights != now.weights:
        facts.append(fact("weights differ", before=then.weights, now=now.weights))
    return facts


def _allowance(suite: Suite, subject: Subject, output: Output) -> float | None:
    """A server's is measured with its baseline, by repeating some calls. Others state theirs."""
    system = suite.runs.system(subject.scorer)
    if not system.noise_is_measured:
        return output.allowance
    stored = next(
        (
            side.header
            for side in (suite.store.known(subject.key()) or suite.store.known(subject.key("pins")))
        ),
        None,
    )
    known = stored and not stored.migrated and stored.settings == system.settings.identity()
    scorer = suite.runs.live(subject.scorer)
    if not (scorer and suite.options.update and (suite.options.reason or not known)):
        return stored.allowance if stored and not stored.migrated else output.allowance
    pairs = [
        pair for pair in zip(requests_for(output.candidates), output.results, strict=True) if pair[0].docs
    ]
    sample, drift = pairs[:: math.ceil(len(pairs) / _REPEATED_QUERIES) or 1], 0.0
    for _ in range(_REPEATS):
        for (_, first), again in zip(
            sample, suite.scoring.again(scorer, [ask for ask, _ in sample]), strict=True
        ):
            drift = max([drift, *filter(math.isfinite, map(abs, map(sub, first.scores, again.scores)))])
    return float(f"{2 * drift:.2g}") or None  # Two scores can each move that far, towards each other.
