"""A query's stored labels beside today's: which to measure each ranking under, and whether they got weaker."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rankgate.data.dataset import Query
from rankgate.data.labels import Label, Labels, StatedLabel
from rankgate.data.quote_traces import Trace
from rankgate.files import short_hash
from rankgate.store.baseline_file import Quote, Ranked

_MOST_FILES = 10


class LabelPair(NamedTuple):
    """The same labels, as the stored ranking met them and as today's passages do."""

    then: Labels
    now: Labels
    weakened: bool


def added_labels(line: Ranked, query: Query) -> list[Label]:
    """Return today's relevant labels that the line was not recorded with."""
    return [label for label in relevant_labels(query.labels) if label.key not in (line.labels or {})]


def as_both_met(line: Ranked, labels: Labels) -> tuple[Labels, Labels]:
    """Return these labels as the stored ranking met them, and as today's passages do."""
    if not (labels.targets or line.met):  # Passage ids mean the same on both sides.
        return labels, labels
    doc_at = dict(zip(line.ranks, line.ids, strict=True))
    relevant = relevant_labels(labels)
    then = []
    for label in relevant:
        if label.key in line.met:
            then.append(label._replace(passages=[doc_at[rank] for rank in line.met[label.key]]))
        elif label.key in (line.labels or {}):
            then.append(label._replace(passages=[label.key]))
        else:
            then.append(label)
    now = labels if labels.targets else with_targets(labels, relevant)
    return with_targets(now, then), now


def is_weakened(line: Ranked, query: Query, *, documents_changed: bool) -> bool:
    """Whether today's labels ask for less than the stored ones did."""
    return (
        _needs_fewer(line, query)
        or _lost_or_lowered(line, query)
        or (documents_changed and _lost_from_corpus(line, query))
        or _is_sought_more_widely(line, query)
    )


def _needs_fewer(line: Ranked, query: Query) -> bool:
    """Whether any one label will now do, where all were needed."""
    return line.match_all and not query.labels.match_all and len(line.labels or {}) > 1


def _lost_or_lowered(line: Ranked, query: Query) -> bool:
    today = {label.key: label.grade for label in query.labels.all_labels()}
    by_people = {label.key for label in query.stated if not label.judge}
    for key, grade in (line.labels or {}).items():
        is_overruled = key in line.by_model and key in by_people  # A person may always correct a model.
        if (key not in today or today[key] < grade) and not is_overruled:
            return True
    return False


def _lost_from_corpus(line: Ranked, query: Query) -> bool:
    """Whether the documents no longer meet a label that they did. A stale index may still return it."""
    return any(key in (line.labels or {}) and key not in line.absent for key in absent_labels(query))


def _is_sought_more_widely(line: Ranked, query: Query) -> bool:
    """Whether a person's quote that had to be in certain files may now be in others."""
    if not any(quote.within for quote in line.quotes.values()):
        return False
    today = quotes_to_store(query)
    passages = {label.key: label.passages for label in query.labels.all_labels()}
    for key in (today.keys() & line.quotes.keys()) - set(line.by_model):
        before = set(line.quotes[key].within)
        now = set(today[key].within)
        if not before or (now and now <= before):
            continue
        # A file was only renamed if the label is still met by the very passages that met it.
        met = [rank for rank, doc in zip(line.ranks, line.ids, strict=True) if doc in passages[key]]
        if len(now) != len(before) or not met or met != line.met.get(key):
            return True
    return False


def absent_labels(query: Query) -> list[str]:
    """Return the keys of the quotes and files that no document holds."""
    return sorted(key for key, sighting in query.sightings.items() if not sighting.files)


def quotes_to_store(query: Query) -> dict[str, Quote]:
    rows: dict[str, list[StatedLabel]] = {}
    for label in query.stated:
        if label.quote and label.grade > 0:
            rows.setdefault(label.key, []).append(label)
    quotes = {}
    for key, labels in sorted(rows.items()):
        sighting = query.sightings.get(key)
        files = sighting.files[:_MOST_FILES] if sighting and sighting.verbatim else []
        is_anywhere = any(not label.documents for label in labels)
        within = set() if is_anywhere else {short_hash(name) for label in labels for name in label.documents}
        quotes[key] = Quote(Trace.of(labels[0].quote), [short_hash(file) for file in files], sorted(within))
    return quotes


def relevant_labels(labels: Labels) -> list[Label]:
    return [label for label in labels.all_labels() if label.grade > 0]


def without(labels: Labels, keys: Collection[str]) -> Labels:
    if labels.targets:
        return with_targets(labels, [label for label in labels.targets if label.key not in keys])
    return labels._replace(grades={doc: grade for doc, grade in labels.grades.items() if doc not in keys})


def with_targets(labels: Labels, targets: Sequence[Label]) -> Labels:
    """Return the labels with these targets. A passage that meets several gets the highest grade."""
    grades: dict[str, float] = {}
    for label in sorted(targets, key=lambda label: label.grade):
        grades |= dict.fromkeys(label.passages, label.grade)
    return labels._replace(grades=grades, targets=targets)
