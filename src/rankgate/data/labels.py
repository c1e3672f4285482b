"""What counts as a right answer to one query."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from rankgate.data.strings import fold
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.words import some

if TYPE_CHECKING:
    from pathlib import Path


class Label(NamedTuple):
    """One thing that a good answer holds: a quote, a file or a passage id."""

    key: str
    """The same in every chunking, and free of text: an id, `file:NAME` or `quote:HASH`. Baselines store it."""
    grade: float
    passages: Sequence[str]
    """The passages that meet it."""


class StatedLabel(NamedTuple):
    """A label as a row states it, before it is looked for in any passages."""

    key: str
    grade: float
    quote: str = ""
    documents: tuple[str, ...] = ()
    """Passage ids or files: the one that is the label, or those in which the quote is sought."""
    judge: str = ""
    by_id: bool = False
    """Whether the documents are known to be passage ids."""
    text: str = ""
    """The text behind a passage id, where the file gives it, by which other chunks can meet the label."""
    overrides: tuple[str, float] | None = None
    """For a person's label: the model that had graded it, and its grade."""


class Sighting(NamedTuple):
    """Where the corpus meets a label."""

    files: list[str]
    """A passage with no source counts as a file of its own. Empty if nothing meets the label."""
    verbatim: bool
    """Whether it is a quote that a passage holds as it was typed."""


def quote_key(quote: str) -> str:
    return f"quote:{digest(fold(quote))[:10]}"


class Labels(NamedTuple):
    grades: dict[str, float]
    """Each judged passage's grade: its own, or the highest among the labels that it meets."""
    targets: Sequence[Label] = ()
    """Where any label is a quote or a file: all labels with a grade above zero, found or not."""
    match_all: bool = False
    judges: Mapping[str, str] = {}
    """The model that made a label, by its key. The others are people's."""

    def all_labels(self) -> Sequence[Label]:
        """Return the targets, or if there are none, a label for each judged passage."""
        return self.targets or [Label(doc, grade, (doc,)) for doc, grade in self.grades.items()]

    def by_passage(self) -> list[object]:
        """Return plain data for a hash. Decisions store that hash, so this may not change."""
        return [self.grades, [label.passages for label in self.targets], self.match_all]

    def relevant(self, threshold: float | None = None) -> set[str]:
        """Return the passages with a grade above zero, or at least `threshold`."""
        if threshold is None:
            return {doc for doc, grade in self.grades.items() if grade > 0}
        return {doc for doc, grade in self.grades.items() if grade >= threshold}


def require_shared_ids(kind: str, judged: Collection[str], found: Collection[str], path: Path) -> None:
    """Raise if two files have no id in common. They would score 0.0, which reads like a result."""
    if not any(name in found for name in judged):
        raise RankgateError(
            f"it shares no {kind} id with the labels",
            f"The labels have ids like {_sample(judged)}; this file has {_sample(found)}.\n"
            "Check that they belong together, and that ids are spelled the same way.",
            path=path,
        )


def _sample(ids: Collection[str]) -> str:
    return some(map(repr, islice(ids, 3))) or "none"
