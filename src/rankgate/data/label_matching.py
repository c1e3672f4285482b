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
from rankgate.data.labels import Label, Labels, Sighting, Stated
from rankgate.data.quote_finder import Finder, readings
from rankgate.data.strings import fold


class Passages:
    """Texts by id, and the metadata of those that have any. It builds each index when first asked."""

    def __init__(
        self, texts: Mapping[str, str], metadata: Mapping[str, Mapping[str, Any]] | None = None
    ) -> None:
        self.texts, self._metadata, self.finder = texts, metadata or {}, Finder(texts)

    def source(self, passage: str) -> str:
        return str(self._metadata.get(passage, {}).get("source") or "")

    @cached_property
    def by_source(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for passage in self._metadata:
            if passage in self.texts and (source := self.source(passage)):
                found[source].append(passage)
        return dict(found)

    def files(self, name: str) -> list[str]:
        """The sources that a full path, a file's name or its stem stands for: those that fit it best."""
        if name in self.by_source:
            return [name]
        parts = path_parts(name)
        fits: dict[str, tuple[int, bool]] = {}
        for source, folders in self._by_name.get(parts[-1], ()):
            shared = min(len(folders), len(parts) - 1)
            if folders[len(folders) - shared :] == parts[len(parts) - 1 - shared : -1]:
                fits[source] = (shared, len(folders) == shared)
        best = max(fits.values(), default=None)
        return [source for source, fit in fits.items() if fit == best]

    def named(self, name: str) -> list[str]:
        """The passage with this id, or else those of this file."""
        if name in self.texts:
            return [name]
        return [passage for source in self.files(name) for passage in self.by_source[source]]

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, list[str]]]]:
        found = defaultdict(list)
        for source in self.by_source:
            *folders, name = path_parts(source)
            for spelling in {name, name.rpartition(".")[0] or name}:
                found[spelling].append((source, folders))
        return found


def path_parts(name: str) -> list[str]:
    parts = re.split(r"[/\\]", normalize("NFC", name).casefold())
    return [part for part in parts if part.strip(".")] or [name]


def stated_by(query: Query) -> list[Stated]:
    """Its labels as rows, also where it came from qrels."""
    return query.stated or [
        Stated(doc, grade, documents=(doc,), by_id=True) for doc, grade in query.labels.grades.items()
    ]


def apply_labels(query: Query, passages: Passages) -> Query:
    """The query with `labels` and `unmatched` as they are among these passages. Keys and grades stay."""
    stated = stated_by(query)
    met = [(each, _meeting(each, passages)) for each in stated]
    judges = {each.key: each.judge for each in stated if each.judge}
    if all(
        not each.quote and each.documents == (each.key,) and docs in ([], [each.key]) for each, docs in met
    ):
        labels = Labels({each.key: each.grade for each in stated}, judges=judges)
        return replace(query, labels=labels, unmatched=[e.key for e, docs in met if e.grade > 0 and not docs])

    grades: dict[str, float] = {}
    targets: dict[str, Label] = {}
    shown: dict[str, str] = {}
    for each, docs in met:
        grades |= {doc: max(each.grade, grades.get(doc, each.grade)) for doc in docs}
        if each.grade > 0:
            before = targets.get(each.key, Label(each.key, each.grade, []))
            together = list(dict.fromkeys([*before.passages, *docs]))
            targets[each.key] = Label(each.key, max(each.grade, before.grade), together)
            shown[each.key] = each.quote or each.documents[0]
    labels = Labels(grades, list(targets.values()), query.labels.match_all, judges)
    unmatched = [shown[key] for key, label in targets.items() if not label.passages]
    sightings = {key: _sighting(label, shown[key], passages) for key, label in targets.items()}
    return replace(query, labels=labels, unmatched=unmatched, sightings=sightings if passages.texts else {})


def _sighting(label: Label, quote: str, passages: Passages) -> Sighting:
    files = sorted({passages.source(doc) or doc for doc in label.passages})
    typed = fold(quote)
    texts = (reading for doc in label.passages for reading in readings(passages.texts[doc]))
    return Sighting(files, label.key.startswith("quote:") and any(typed in text for text in texts))


def _meeting(label: Stated, passages: Passages) -> list[str]:
    named = [passage for name in label.documents for passage in passages.named(name)]
    if not label.quote:
        return list(dict.fromkeys(named + passages.finder.holding(label.text))) if label.text else named
    holding, within = passages.finder.holding(label.quote), set(named)
    if not label.documents:
        return holding
    # A passage that does not say where it is from may be from the named file.
    return [doc for doc in holding if doc in within or not (label.by_id or passages.source(doc))]
