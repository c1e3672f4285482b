"""Candidate lists with their texts and labels: all that scoring and measuring need of a dataset."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rankgate.data.dataset import Dataset, Query
from rankgate.data.labels import Labels
from rankgate.data.questions import default_id, spellings
from rankgate.data.slices import without_value
from rankgate.files import digest, digest_texts
from rankgate.runs import Ranking, Run

_MORE_SPARES = 3
"""Spares beyond those needed today, so that a list still has enough when labels are added."""


@dataclass(frozen=True)
class CandidateList:
    query: Query
    ids: list[str]
    spares: list[str] = field(default_factory=list)
    """The next passages down, which can stand in for the relevant ones in the list."""

    @classmethod
    def of(cls, query: Query, found: Sequence[str], top_k: int) -> CandidateList:
        ids = list(found[:top_k])
        relevant = query.labels.relevant()
        spares = [doc for doc in found[top_k:] if doc not in relevant]
        wanted = len(relevant.intersection(ids)) + _MORE_SPARES
        return cls(query, ids, spares[:wanted])

    @property
    def answerable(self) -> bool:
        return not self.query.labels.relevant().isdisjoint(self.ids)


@dataclass(frozen=True)
class Candidates:
    lists: dict[str, CandidateList]
    passages: dict[str, str]
    """Only the passages that a list names."""
    sources: dict[str, str]
    corpus_size: int
    unjudged: int
    skipped_files: list[str]
    labels_hash: str = ""
    notes: list[str] = field(default_factory=list)
    """How the dataset's files were read."""
    metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    changed: str = ""
    """If these are not the frozen lists, what changed: `documents` or `first stage`."""
    changes: list[str] = field(default_factory=list)
    """The first stage's settings that differ from the frozen lists'."""
    documents: str = ""
    """In a suite, a hash of every passage of the corpus."""
    first_stage: str = ""
    """In a suite, a hash of the first stage's settings, and of how the documents are cut."""
    dropped: list[str] = field(default_factory=list)
    """The queries that have frozen lists, and that the dataset no longer has."""
    slices_declared: bool = False

    unlabelled: Candidates | None = None
    """The lists of the dataset's queries that have no labels. `lists` holds only those that have."""

    @classmethod
    def of(cls, dataset: Dataset, lists: Iterable[CandidateList], sources: dict[str, str]) -> Candidates:
        unlabelled_ids = {query.id for query in dataset.unlabelled}
        labelled = []
        unlabelled = []
        for candidates in sorted(lists, key=lambda candidates: candidates.query.id):
            if candidates.query.id in unlabelled_ids:
                unlabelled.append(candidates)
            else:
                labelled.append(candidates)
        return replace(
            cls._with_texts(dataset, labelled, sources),
            unlabelled=cls._with_texts(dataset, unlabelled, sources) if unlabelled else None,
        )

    @classmethod
    def _with_texts(cls, dataset: Dataset, lists: list[CandidateList], sources: dict[str, str]) -> Candidates:
        """Return these lists with the passages that they name."""
        passages = {}
        for candidates in lists:
            for doc in candidates.ids + candidates.spares:
                passages[doc] = dataset.passages[doc]
        return cls(
            lists={candidates.query.id: candidates for candidates in lists},
            passages=passages,
            sources=sources,
            corpus_size=len(dataset.passages),
            unjudged=dataset.unjudged,
            skipped_files=dataset.skipped_files,
            labels_hash=dataset.labels_hash,
            notes=dataset.notes,
            metadata={doc: dataset.metadata[doc] for doc in passages if doc in dataset.metadata},
            slices_declared=dataset.slices_declared,
        )

    @property
    def or_unlabelled(self) -> Candidates:
        """These lists or, if there are none, the unlabelled ones: for work that needs queries, but no labels."""
        if self.lists or self.unlabelled is None:
            return self
        return self.unlabelled

    def only(self, queries: Iterable[str]) -> Candidates:
        return replace(self, lists={name: self.lists[name] for name in sorted(queries) if name in self.lists})

    def todays_id(self, name: str) -> str:
        """Return the id that a query has now. A default id changes with the query's final punctuation."""
        return name if name in self.lists else self._by_former_id.get(name, name)

    @cached_property
    def _by_former_id(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, candidates in self.lists.items():
            if name == default_id(candidates.query.text):
                found |= {default_id(text): name for text in spellings(candidates.query.text)}
        return found

    def without_slice_values(self) -> Candidates:
        """Return the lists with a code in place of each slice's value, unless the user declared the slices."""
        if self.slices_declared:
            return self
        lists = {}
        for name, candidates in self.lists.items():
            slices = [without_value(label) for label in candidates.query.slices]
            lists[name] = replace(candidates, query=replace(candidates.query, slices=slices))
        unlabelled = self.unlabelled and self.unlabelled.without_slice_values()
        return replace(self, lists=lists, unlabelled=unlabelled)

    def to_depth(self, top_k: int) -> Candidates:
        lists = {
            name: CandidateList(candidates.query, candidates.ids[:top_k])
            for name, candidates in self.lists.items()
        }
        return replace(self, lists=lists)

    def with_labels(self, labels: dict[str, Labels]) -> Candidates:
        """Return the same lists under other labels, for the queries that have any."""
        lists = {}
        for name, candidates in self.lists.items():
            if name in labels:
                lists[name] = replace(candidates, query=replace(candidates.query, labels=labels[name]))
        return replace(self, lists=lists)

    def texts(self, ids: Iterable[str]) -> list[str]:
        return [self.passages[doc] for doc in ids]

    @cached_property
    def hash(self) -> str:
        """A hash of the queries, labels and passages that a decision rests on. Decisions store it."""
        hashes = {}
        for name, candidates in self.lists.items():
            labels_and_ids = digest([candidates.query.labels.by_passage(), candidates.ids])
            parts = [candidates.query.text, labels_and_ids, *self.texts(candidates.ids)]
            hashes[name] = digest_texts(parts)[:16]
        return digest(hashes)

    @cached_property
    def labels(self) -> dict[str, Labels]:
        return {name: candidates.query.labels for name, candidates in self.lists.items()}

    @cached_property
    def misses(self) -> list[str]:
        """Queries that no reranker can answer, because the first stage found nothing relevant."""
        return [name for name, candidates in self.lists.items() if not candidates.answerable]

    @cached_property
    def answerable(self) -> list[str]:
        return sorted(self.lists.keys() - set(self.misses))

    @cached_property
    def slices(self) -> dict[str, list[str]]:
        """The queries in each slice, by its label."""
        members = defaultdict(list)
        for name, candidates in self.lists.items():
            for label in candidates.query.slices:
                members[label].append(name)
        return dict(sorted(members.items()))

    @cached_property
    def floor(self) -> Run:
        """The first stage's own order."""
        longest = max((len(candidates.ids) for candidates in self.lists.values()), default=0)
        scores = [float(score) for score in range(longest, 0, -1)]
        return {
            name: Ranking(candidates.ids, scores[longest - len(candidates.ids) :])
            for name, candidates in self.lists.items()
        }


def with_unlabelled(dataset: Dataset) -> Dataset:
    """Return the dataset for a first stage, which searches for every query."""
    return replace(dataset, queries=dataset.queries + dataset.unlabelled)
