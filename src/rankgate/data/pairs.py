"""A query with one passage: what a judge or a person grades."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rankgate.data.candidates import Candidates
from rankgate.data.dataset import Query
from rankgate.data.label_files.cells import is_blank
from rankgate.data.label_matching import stated_labels
from rankgate.data.labels import StatedLabel, quote_key
from rankgate.data.quote_finder import LONG_QUOTE, QuoteFinder
from rankgate.data.strings import fold
from rankgate.files import digest_texts

GRADES = (0, 1, 2, 3)
_MOST_OF_IT = 0.8
"""The share of a passage that an irrelevant quote must cover for the passage to count as judged."""


def pair_id(query: str, passage: str) -> str:
    """Return a pair's id. It says nothing of who ranked the passage, and changes with its text."""
    return "p" + digest_texts([fold(query), fold(passage)])[:13]


@dataclass(frozen=True)
class Pair:
    query: Query
    doc: str
    text: str
    source: str = ""

    @classmethod
    def of(cls, candidates: Candidates, query: str, doc: str) -> Pair:
        source = str(candidates.metadata.get(doc, {}).get("source") or "")
        return cls(candidates.lists[query].query, doc, candidates.passages.get(doc, ""), source)

    @cached_property
    def id(self) -> str:
        return pair_id(self.query.text, self.text)

    @property
    def is_blank(self) -> bool:
        """With no text, there is nothing to grade and nothing to quote."""
        return is_blank(self.text)

    @cached_property
    def label(self) -> StatedLabel | None:
        """The label of exactly this passage: by its whole text, or else by its id."""
        stated = {label.key: label for label in stated_labels(self.query)}
        return stated.get(quote_key(self.text)) or stated.get(self.doc)

    @property
    def by_person(self) -> float | None:
        """A person's grade of exactly this passage."""
        return self.label.grade if self.label and not self.label.judge else None

    @property
    def by_model(self) -> float | None:
        """The model's grade of exactly this passage, even where a person has overridden it."""
        if self.label is None:
            return None
        if self.label.judge:
            return self.label.grade
        if self.label.overrides:
            _, grade = self.label.overrides
            return grade
        return None

    @property
    def inherited(self) -> float:
        """The grade that it has from models' labels of other chunks."""
        labels = self.query.labels
        by_models = [target for target in labels.targets if target.key in labels.judges]
        return max((target.grade for target in by_models if self.doc in target.passages), default=0)

    @property
    def is_judged(self) -> bool:
        """Whether the labels already settle this passage.

        A relevant part makes a passage relevant, but an irrelevant part says little of the rest.
        """
        grade = self.query.labels.grades.get(self.doc)
        if grade or self.is_blank:
            return True
        if not self.query.stated:
            return grade is not None
        if self.label:
            return True
        if grade is None:
            return False
        finder = QuoteFinder({self.doc: self.text})
        for label in self.query.stated:
            if not label.quote:
                return True
            if len(label.quote) >= _MOST_OF_IT * len(self.text) and finder.passages_with(label.quote):
                return True
        return False

    def row(self, grade: int, judge: str = "") -> dict[str, Any]:
        """Return the row that records this grade in a file of labels.

        The label is the passage's text, which survives re-chunking and no edit. A short one needs its file.
        """
        row = {"query": self.query.text, "expected": [self.text], "grade": grade}
        if self.source and len(fold(self.text)) < LONG_QUOTE:
            row["document"] = self.source
        if judge:
            row["judge"] = judge
        return row
