"""What `decide` adds to a verdict: the worst case of unlabelled queries, and people's audit of a model's labels."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rankgate.cache import Cache
from rankgate.decisions.audit_sample import TopPairs, partly_labelled, unjudged_share
from rankgate.decisions.contest import Contest, query_keys
from rankgate.decisions.paired_rankings import shifts
from rankgate.files import digest, write_text
from rankgate.metrics.measures import Metric
from rankgate.stats.drift import Drift, Shift
from rankgate.stats.label_evidence import Labelling, audited, with_judges, with_unlabelled, without_labels
from rankgate.stats.statistics import Difference
from rankgate.stats.verdict import Inference
from rankgate.suite.plan import Source, Subject
from rankgate.suite.settings import Profile
from rankgate.suite.suite import Suite
from rankgate.systems.system import Output


def has_labels(suite: Suite, profile: Profile) -> bool:
    return any(suite.lists.of(source).lists for source in suite.plan.scope(profile))


def unlabelled_contest(suite: Suite, profile: Profile, metrics: Sequence[Metric]) -> Contest:
    """Return a contest for a profile with no labels. Every metric is 0, but time, cost and size can be measured."""

    def output(subject: Subject) -> Output:
        return suite.runs.unlabelled(subject) or suite.runs.output(subject)

    lists = {source: suite.lists.of(source).or_unlabelled for source in suite.plan.scope(profile)}
    return Contest(lists, output, metrics)


def allow_for_labels(
    suite: Suite, contest: Contest, profile: Profile, quality: Inference
) -> tuple[Inference, Labelling | None]:
    """Return the verdict after allowing for missing labels and a model's labels, and what is known of them."""
    if not has_labels(suite, profile):
        return _with_unlabelled(suite, None, profile, without_labels(quality)), None
    quality = _with_unlabelled(suite, contest, profile, quality)
    quality = with_judges(
        quality, quality.judges, contest.models(quality.incumbent), contest.models(quality.challenger)
    )
    before = contest.outputs(quality.incumbent)
    now = contest.outputs(quality.challenger)
    labelling = Labelling(
        unjudged={
            quality.incumbent: unjudged_share(before.values()),
            quality.challenger: unjudged_share(now.values()),
        },
        # Only a pool has grades of 0, or several labels from a model for one query.
        pooled=any(0 in labels.grades.values() or len(labels.judges) > 1 for labels in contest.labels),
    )
    if quality.judges:
        tops = TopPairs([(before[source], now[source]) for source in before])
        if tops.pairs:
            corrected = None
            if len(tops.audit.order):
                corrected = tops.audit.corrected(profile.margin, profile.goal, quality.challengers)
            labelling = labelling.model_copy(update={"agreement": tops.agreement, "corrected": corrected})
    return audited(quality, labelling, required=bool(profile.guardrails.require_audit)), labelling


def remember(suite: Suite, profile: str, quality: Inference) -> None:
    """Save the decision that `review` takes up when it is not told which."""
    incumbent = None if quality.incumbent in suite.runs.unnamed else quality.incumbent
    write_text(_pending_file(suite.cache, suite.root), json.dumps([quality.challenger, incumbent, profile]))


def remembered(suite: Suite) -> tuple[str | None, str | None, str | None]:
    """Return the challenger, incumbent and profile that `remember` saved."""
    with suppress(OSError, ValueError):
        challenger, incumbent, profile = json.loads(_pending_file(suite.cache, suite.root).read_bytes())
        if profile in suite.settings.profiles:
            return challenger, incumbent, profile
    return None, None, None


def _pending_file(cache: Cache, root: Path) -> Path:
    return cache.folder("labelling") / f"pending-{digest(str(root))}.json"


def _with_unlabelled(
    suite: Suite, contest: Contest | None, profile: Profile, quality: Inference
) -> Inference:
    """Return the verdict with each unlabelled query taken at its worst, and at its best."""
    sources = suite.plan.scope(profile)
    # By dataset and query key, the least and the most that the challenger can have gained.
    bounds: dict[Source, dict[str, tuple[float, float]]] = {source: {} for source in sources}
    unlabelled: list[tuple[Source, Output, Output]] = []
    labelled_keys = set()
    if contest:
        theirs = contest.outputs(quality.incumbent)
        ours = contest.outputs(quality.challenger)
        for source, comparison in contest.comparisons(quality.challenger, quality.incumbent).items():
            begun = partly_labelled(theirs[source], ours[source])
            for name, change in comparison.changes(profile.metric).items():
                if name not in begun:
                    key = contest.keys[source][name]
                    bounds[source][key] = (change.delta, change.delta)
                    labelled_keys.add(key)
            theirs_on_begun = theirs[source].on(theirs[source].candidates.only(begun))
            unlabelled.append((source, theirs_on_begun, ours[source]))
    for source in sources:
        before = suite.runs.unlabelled(Subject(quality.incumbent, source))
        now = suite.runs.unlabelled(Subject(quality.challenger, source))
        if before and now:
            unlabelled.append((source, before, now))

    moved: dict[str, Shift] = {}
    for source, before, now in unlabelled:
        found = shifts(before, now, profile.metric)
        keys = query_keys(before.candidates.lists[name].query.text for name in found)
        for key, (name, shift) in zip(keys, found.items(), strict=True):
            if key not in labelled_keys:
                shown_name = f"{source.dataset}: {name}" if len(sources) > 1 else name
                moved[shown_name] = shift
                bounds[source][key] = (-shift.worst_loss, shift.best_gain)
    if not moved:
        return quality
    worst, best = _worst_and_best([by_key for by_key in bounds.values() if by_key])
    return with_unlabelled(quality, worst, best, Drift.of(moved))


def _worst_and_best(datasets: Sequence[dict[str, tuple[float, float]]]) -> tuple[Difference, Difference]:
    """Return the difference with every query at its lower bound, and with every query at its upper bound."""
    keys = [list(bounds) for bounds in datasets]
    tables = [np.array(list(bounds.values())) for bounds in datasets]
    worst = Difference([table[:, 0] for table in tables], keys)
    best = Difference([table[:, 1] for table in tables], keys)
    return worst, best
