"""What `decide` adds to a verdict: the worst case of unlabelled queries, and people's audit of a model's labels."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rankgate.decisions.audit_sample import Tops, only_begun, unjudged_share
from rankgate.decisions.contest import Contest, query_keys
from rankgate.decisions.paired_rankings import shifts
from rankgate.files import digest, write_text
from rankgate.metrics.measures import Metric
from rankgate.stats.drift import Drift, Shift
from rankgate.stats.label_evidence import Labelling, audited, on_labels_of, with_unlabelled, without_labels
from rankgate.stats.statistics import Difference
from rankgate.stats.verdict import Inference
from rankgate.suite.plan import Source, Subject
from rankgate.suite.settings import Profile
from rankgate.suite.suite import Suite
from rankgate.systems.system import Output


def has_labels(suite: Suite, profile: Profile) -> bool:
    return any(suite.lists.of(source).lists for source in suite.plan.scope(profile))


def unlabelled_contest(suite: Suite, profile: Profile, metrics: Sequence[Metric]) -> Contest:
    """For a profile with no labels at all. Every metric is 0 in it, but time, cost and size can be measured."""

    def output(subject: Subject) -> Output:
        return suite.runs.unlabelled(subject) or suite.runs.output(subject)

    return Contest({s: suite.lists.of(s).or_unlabelled for s in suite.plan.scope(profile)}, output, metrics)


def weigh(
    suite: Suite, contest: Contest, profile: Profile, quality: Inference
) -> tuple[Inference, Labelling | None]:
    names = quality.incumbent, quality.challenger
    if not has_labels(suite, profile):
        return _with_unlabelled(suite, None, profile, without_labels(quality)), None
    quality = _with_unlabelled(suite, contest, profile, quality)
    quality = on_labels_of(
        quality, quality.judges, contest.models(quality.incumbent), contest.models(quality.challenger)
    )
    before = contest.outputs(quality.incumbent)
    now = contest.outputs(quality.challenger)
    labels = [each for lists in contest.candidates.values() for each in lists.labels.values()]
    labelling = Labelling(
        unjudged={
            name: unjudged_share(each.values()) for name, each in zip(names, (before, now), strict=True)
        },
        # Only a pool has grades of 0, or several labels from a model for one query.
        pooled=any(0 in each.grades.values() or len(each.judges) > 1 for each in labels),
    )
    if quality.judges and (tops := Tops([(before[source], now[source]) for source in before])).pairs:
        audit = tops.audit
        corrected = (
            audit.corrected(profile.margin, profile.goal, quality.challengers) if len(audit.order) else None
        )
        labelling = labelling.model_copy(update={"agreement": tops.agreement, "corrected": corrected})
    return audited(quality, labelling, required=bool(profile.guardrails.require_audit)), labelling


def remember(suite: Suite, profile: str, quality: Inference) -> None:
    """The decision that `review` takes up when it is not told which."""
    incumbent = None if quality.incumbent in suite.runs.unnamed else quality.incumbent
    write_text(
        suite.cache.folder("labelling") / _pending(suite),
        json.dumps([quality.challenger, incumbent, profile]),
    )


def remembered(suite: Suite) -> tuple[str | None, str | None, str | None]:
    """Its challenger, incumbent and profile."""
    with suppress(OSError, ValueError):
        challenger, incumbent, profile = json.loads(
            (suite.cache.folder("labelling") / _pending(suite)).read_bytes()
        )
        if profile in suite.settings.profiles:
            return challenger, incumbent, profile
    return None, None, None


def _pending(suite: Suite) -> str:
    return f"pending-{digest(str(suite.root))}.json"


def _with_unlabelled(
    suite: Suite, contest: Contest | None, profile: Profile, quality: Inference
) -> Inference:
    names, sources = (quality.incumbent, quality.challenger), suite.plan.scope(profile)
    rows: dict[Source, dict[str, tuple[float, float]]] = {source: {} for source in sources}
    sides: list[tuple[Source, Output, Output]] = []
    if contest:
        theirs = contest.outputs(quality.incumbent)
        ours = contest.outputs(quality.challenger)
        for source, comparison in contest.comparisons(*names[::-1]).items():
            begun = only_begun(theirs[source], ours[source])
            changes = comparison.changes(profile.metric).items()
            rows[source] = {contest.keys[source][n]: (c.delta, c.delta) for n, c in changes if n not in begun}
            sides.append((source, theirs[source].on(theirs[source].candidates.only(begun)), ours[source]))
    for source in sources:
        before, now = (suite.runs.unlabelled(Subject(name, source)) for name in names)
        sides += [(source, before, now)] if before and now else []
    labelled = {key for each in rows.values() for key in each}
    moved: dict[str, Shift] = {}
    for source, before, now in sides:
        found = shifts(before, now, profile.metric)
        keys = query_keys(before.candidates.lists[name].query.text for name in found)
        for key, (name, shift) in zip(keys, found.items(), strict=True):
            if key not in labelled:
                moved[f"{source.dataset}: {name}" if len(sources) > 1 else name] = shift
                rows[source][key] = -shift.worst_loss, shift.best_gain
    if not moved:
        return quality
    datasets = list(filter(None, rows.values()))
    worst, best = (
        Difference([np.array(list(each.values()))[:, end] for each in datasets], list(map(list, datasets)))
        for end in (0, 1)
    )
    return with_unlabelled(quality, worst, best, Drift.of(moved))
