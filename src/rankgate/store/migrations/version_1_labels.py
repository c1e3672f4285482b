"""Format version 1 stored a query's figures but not its labels, and it matched quotes more loosely."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rankgate.data.candidates import Candidates
from rankgate.data.labels import Labels
from rankgate.data.strings import fold
from rankgate.metrics.evaluate import Evaluation, evaluate
from rankgate.metrics.measures import Metric
from rankgate.runs import Ranking
from rankgate.store.baseline_file import Probed, Ranked
from rankgate.store.label_changes import LabelPair, with_targets, without

_UNKNOWN = Labels({})
"""Stands for labels that cannot be recovered. The stored figures are then taken as they are."""


def lacks_labels(line: Ranked) -> bool:
    return line.labels is None


def recover_labels(name: str, line: Ranked, candidates: Candidates, sources: Mapping[str, str]) -> LabelPair:
    """Return the labels for a stored line and for today's. Today's stand in if they give the stored figures.

    `sources` are the hashes of the dataset's files when the line was recorded.
    """
    labels = candidates.labels[name]
    same = LabelPair(labels, labels, weakened=False)
    if sources == candidates.sources or _reproduces(line, labels):
        return same

    if candidates.labels_hash not in sources.values():  # The file of labels has been edited.
        one_was_added = any(_reproduces(line, without(labels, {label.key})) for label in labels.all_labels())
        return same if one_was_added else LabelPair(_UNKNOWN, labels, weakened=True)

    # It let more passages meet a quote. Where each label was first met is still known.
    if labels.targets and _reproduces(line, labels, ("mrr", "recall")):
        return same
    reciprocal_rank = max((value for key, value in line.metrics.items() if key.startswith("mrr")), default=0)
    if reciprocal_rank and len(labels.targets) == 1:
        met_by = line.ids[round(1 / reciprocal_rank) - 1]
        then = with_targets(labels, [labels.targets[0]._replace(passages=[met_by])])
        return LabelPair(then, labels, weakened=False)
    return LabelPair(_UNKNOWN, labels, weakened=False)


def with_unknown_labels(pairs: Mapping[str, LabelPair]) -> set[str]:
    return {name for name, pair in pairs.items() if pair.then is _UNKNOWN}


def use_stored_figures(
    lines: Mapping[str, Ranked], names: set[str], before: Evaluation, today: Sequence[Evaluation]
) -> None:
    """Put these queries' stored figures in `before`, and in `today` theirs as that version worked them out."""
    for row, name in enumerate(before.queries):
        if name not in names:
            continue
        for metric in before.values:
            for now in today:
                ranking = now.run.get(name, Ranking([], []))
                now.values[metric][row] = _figure(metric, ranking, now.labels[name])
            before.values[metric][row] = lines[name].metrics.get(metric.key, today[0].values[metric][row])


def _figure(metric: Metric, ranking: Ranking, labels: Labels) -> float:
    """Except in recall, it counted every passage that met a label."""
    counted = labels if metric.measure == "recall" else Labels(labels.grades)
    return round(evaluate({"": ranking}, {"": counted}, [metric]).mean(metric), 6)


def _reproduces(line: Ranked, labels: Labels, measures: tuple[str, ...] = ("",)) -> bool:
    """Whether these labels give the stored ranking its stored figures, on these measures or else on all."""
    stored = {Metric.parse(key): value for key, value in line.metrics.items() if key.startswith(measures)}
    if not stored:
        return False
    return all(_figure(metric, line.ranking, labels) == value for metric, value in stored.items())


def as_probed(stored: Probed, by_query: dict[str, Labels], candidates: Candidates) -> dict[str, Labels]:
    """Return the labels as they were matched when the probe was stored."""
    if not stored.migrated:
        return by_query
    return {name: _as_substrings(labels, name, candidates) for name, labels in by_query.items()}


def _as_substrings(labels: Labels, name: str, candidates: Candidates) -> Labels:
    """It found a quote wherever its letters stood, even inside a longer word or number."""
    listed = candidates.lists[name]
    stated = listed.query.stated
    quotes = [fold(label.quote) for label in stated if label.quote and not label.documents]
    if not quotes or len(quotes) != len(stated):
        return labels
    texts = {doc: fold(candidates.passages[doc]) for doc in listed.ids + listed.spares}
    return Labels({doc: 1.0 for doc, text in texts.items() if any(quote in text for quote in quotes)})
