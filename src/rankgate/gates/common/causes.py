"""What made a ranking worse: the scorer or pipeline, the first stage, the documents or the labels."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from rankgate.metrics.measures import Metric
from rankgate.record.clues import NoLongerCut, PackagesDiffer, SettingsDiffer, WeightsDiffer
from rankgate.record.fact import Fact
from rankgate.stats.comparison import Move
from rankgate.store.baseline_file import Header, Ranked
from rankgate.store.compared import Compared
from rankgate.store.migrations import version_1, version_1_labels
from rankgate.store.rankings import Rankings
from rankgate.systems.packages import changed_versions
from rankgate.systems.system import Output
from rankgate.words import differences


def first_suspect(output: Output) -> str:
    """Return the cause to assume before any query has been looked at."""
    if output.made_by == "pipeline":
        return "pipeline"
    return output.candidates.changed or "scorer"


def costliest(today: Rankings, compared: Compared, worse: Sequence[str], metric: Metric) -> str:
    """Return the cause that accounts for most of these queries' loss."""
    output = today.output
    if output.made_by == "pipeline":
        return "pipeline"  # Its stages cannot be told apart from outside.
    on_a_tie = "scorer" if output.made_by == "scorer" else output.candidates.changed or "first stage"
    costs = {on_a_tie: 0.0}
    for name in worse:
        cause = _cause_for(name, today, compared)
        costs[cause] = costs.get(cause, 0.0) - compared.settled.of(metric, name).delta
    return max(costs, key=lambda cause: costs[cause])


def _cause_for(name: str, today: Rankings, compared: Compared) -> str:
    """Return why one query lost, taking the strongest evidence first."""
    output = today.output
    candidates = output.candidates
    has_scorer = output.made_by == "scorer"
    line = compared.lines[name]
    unchanged = set(today.same_passages(line))
    still_candidates = unchanged.intersection(candidates.lists[name].ids)

    if has_scorer and _reorders_unchanged(compared.real.fall(name), line, still_candidates):
        return "scorer"
    if version_1_labels.lacks_labels(line) and name in compared.weakened:
        return "labels"
    if has_scorer and output.pointwise and _scores_moved(output, line, still_candidates):
        return "scorer"
    if candidates.changed:
        return candidates.changed
    if any(doc in candidates.passages and doc not in unchanged for doc in line.ids):
        return "documents"
    if has_scorer and len(still_candidates) == len(line.ids):
        return "scorer"
    return "first stage"


def _reorders_unchanged(moves: Sequence[Move], line: Ranked, unchanged: Collection[str]) -> bool:
    """Whether an unchanged passage was dropped, or was overtaken by another unchanged one."""
    if not moves or moves[0].doc not in unchanged:
        return False
    fallen = moves[0]
    if fallen.now is None:
        return True
    if len(moves) < 2 or moves[1].doc not in unchanged:
        return False
    # Two that were tied stood in the first stage's order.
    scores = dict(zip(line.ids, line.scores, strict=True))
    return scores[fallen.doc] != scores[moves[1].doc]


def _scores_moved(output: Output, line: Ranked, unchanged: Collection[str]) -> bool:
    """Whether any of these passages now has another score."""
    ranking = output.run.get(line.query)
    todays_scores = dict(zip(ranking.ids, ranking.scores, strict=True)) if ranking else {}
    before = []
    now = []
    for doc, score in zip(line.ids, line.scores, strict=True):
        if doc in unchanged and doc in todays_scores:
            before.append(score)
            now.append(todays_scores[doc])
    return not output.tolerance.covers_all(before, now)


def differences_from(today: Rankings, stored: Header) -> list[Fact]:
    """Return how the system differs from the one that was recorded."""
    now = today.header
    clues: list[Fact] = []
    if version_1.cut_what_is_whole_now(stored, now.settings, today.output.candidates.passages.values()):
        clues.append(NoLongerCut())
    if changes := differences(version_1.settings_to_compare(stored, now.settings), now.settings):
        clues.append(SettingsDiffer(changes=changes))
    elif stored.weights and now.weights and stored.weights != now.weights:
        clues.append(WeightsDiffer(before=stored.weights, now=now.weights))
    return clues


def changed_packages(stored: Header) -> list[Fact]:
    changes = changed_versions(stored.packages or {})
    return [PackagesDiffer(changes=changes)] if changes else []
