"""Looking for a query's labels in passages: a corpus, or whatever a pipeline returned."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

from rankgate.data.dataset import Query
from rankgate.data.labels import Label, Labels, Sighting, StatedLabel
from rankgate.data.quote_finder import QuoteFinder, readings
from rankgate.data.strings import fold


class Passages:
    """Texts by id, and the metadata of those that have any. It builds each index when first asked."""

    def __init__(
        self, texts: Mapping[str, str], metadata: Mapping[str, Mapping[str, Any]] | None = None
    ) -> None:
        self.texts = texts
        self.finder = QuoteFinder(texts)
        self._metadata = metadata or {}

    def source(self, passage: str) -> str:
        return str(self._metadata.get(passage, {}).get("source") or "")

    @cached_property
    def by_source(self) -> dict[str, list[str]]:
        """The ids of each file's passages."""
        by_source = defaultdict(list)
        for passage in self._metadata:
            if passage not in self.texts:
                continue
            source = self.source(passage)
            if source:
                by_source[source].append(passage)
        return dict(by_source)

    def files(self, name: str) -> list[str]:
        """Return the sources that a full path, a file's name or its stem stands for: those that fit it best."""
        if name in self.by_source:
            return [name]
        *wanted_folders, file_name = path_parts(name)
        # A source fits better if it shares more folders with the name, and then if it has no others.
        fits: dict[str, tuple[int, bool]] = {}
        for source, folders in self._by_file_name.get(file_name, ()):
            if one_ends_the_other(folders, wanted_folders):
                shared = min(len(folders), len(wanted_folders))
                fits[source] = (shared, len(folders) == shared)
        best = max(fits.values(), default=None)
        return [source for source, fit in fits.items() if fit == best]

    def named(self, name: str) -> list[str]:
        """Return the passage with this id, or else those of this file."""
        if name in self.texts:
            return [name]
        passages = []
        for source in self.files(name):
            passages += self.by_source[source]
        return passages

    @cached_property
    def _by_file_name(self) -> dict[str, list[tuple[str, list[str]]]]:
        """Each source with its folders, under its file's name and under its stem."""
        index = defaultdict(list)
        for source in self.by_source:
            *folders, name = path_parts(source)
            stem = name.rpartition(".")[0] or name
            for spelling in {name, stem}:
                index[spelling].append((source, folders))
        return index


def path_parts(name: str) -> list[str]:
    """Return a path's folders and its file, with case folded, and without `.` and `..`."""
    parts = re.split(r"[/\\]", normalize("NFC", name).casefold())
    return [part for part in parts if part.strip(".")] or [name]


def one_ends_the_other(folders: list[str], others: list[str]) -> bool:
    """Return whether two paths may be of one folder, as `docs/hr` and `hr` may."""
    shared = min(len(folders), len(others))
    return folders[len(folders) - shared :] == others[len(others) - shared :]


def stated_labels(query: Query) -> list[StatedLabel]:
    """Return the query's stated labels. Qrels state each of their grades by passage id."""
    if query.stated:
        return query.stated
    return [
        StatedLabel(doc, grade, documents=(doc,), by_id=True) for doc, grade in query.labels.grades.items()
    ]


def apply_labels(query: Query, passages: Passages) -> Query:
    """Return the query with `labels` and `unmatched` as they are among these passages. Keys and grades stay."""
    stated = stated_labels(query)
    matches = [(label, _passages_meeting(label, passages)) for label in stated]
    judges = {label.key: label.judge for label in stated if label.judge}
    if all(_is_plain_id(label, docs) for label, docs in matches):
        labels = Labels({label.key: label.grade for label in stated}, judges=judges)
        unmatched = [label.key for label, docs in matches if label.grade > 0 and not docs]
        return replace(query, labels=labels, unmatched=unmatched)

    grades: dict[str, float] = {}
    targets: dict[str, Label] = {}
    as_written: dict[str, str] = {}
    for label, docs in matches:
        for doc in docs:
            grades[doc] = max(label.grade, grades.get(doc, label.grade))
        if label.grade > 0:
            earlier = targets.get(label.key, Label(label.key, label.grade, []))
            together = list(dict.fromkeys([*earlier.passages, *docs]))
            targets[label.key] = Label(label.key, max(label.grade, earlier.grade), together)
            as_written[label.key] = label.quote or label.documents[0]

    labels = Labels(grades, list(targets.values()), query.labels.match_all, judges)
    unmatched = [as_written[key] for key, target in targets.items() if not target.passages]
    sightings = {}
    if passages.texts:
        sightings = {key: _sighting(target, as_written[key], passages) for key, target in targets.items()}
    return replace(query, labels=labels, unmatched=unmatched, sightings=sightings)


def _is_plain_id(label: StatedLabel, docs: list[str]) -> bool:
    """Return whether the label is a passage's id, and no other passage meets it."""
    return not label.quote and label.documents == (label.key,) and docs in ([], [label.key])


def _sighting(label: Label, quote: str, passages: Passages) -> Sighting:
    files = sorted({passages.source(doc) or doc for doc in label.passages})
    if label.key.startswith("quote:"):
        typed = fold(quote)
        for doc in label.passages:
            if any(typed in reading for reading in readings(passages.texts[doc])):
                return Sighting(files, verbatim=True)
    return Sighting(files, verbatim=False)


def _passages_meeting(label: StatedLabel, passages: Passages) -> list[str]:
    named = []
    for name in label.documents:
        named += passages.named(name)
    if not label.quote:
        if label.text:
            return list(dict.fromkeys(named + passages.finder.passages_with(label.text)))
        return named

    holding = passages.finder.passages_with(label.quote)
    if not label.documents:
        return holding
    within = set(named)
    if label.by_id:
        return [doc for doc in holding if doc in within]
    # A passage that does not say where it is from may be from the named file.
    return [doc for doc in holding if doc in within or not passages.source(doc)]
