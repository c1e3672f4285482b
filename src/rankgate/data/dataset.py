"""A dataset in memory, and the settings that say where it is."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from rankgate.config import Settings
from rankgate.data.label_files.layouts import ROLES, column_name, role_name
from rankgate.data.labels import Labels, Sighting, StatedLabel
from rankgate.words import suggest


class DatasetSettings(Settings):
    path: str
    corpus: str | None = None
    split: str = "test"
    limit: PositiveInt | None = None
    sample: PositiveInt | None = None
    seed: int = 0
    language: str | None = None
    """For BM25. By default English, or a named dataset's own."""
    attribution: str | None = None
    chunk_chars: PositiveInt = 1200
    chunk_overlap: NonNegativeInt = 200
    columns: dict[str, str] = {}
    """Which column to read as what, like `evidence: references`."""
    grades: dict[str, float] = {}
    """The grade that each word stands for, like `Exact: 2`."""
    only_queries_of: str | None = None
    """A run file. Queries that it lacks are left out."""

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: dict[str, str]) -> dict[str, str]:
        known = [*ROLES, "unused"]
        for name in columns:
            if role_name(name) not in known:
                raise ValueError(f"no column can be read as '{name}'. {suggest(column_name(name), known)}")
        return columns

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if self.chunk_overlap >= self.chunk_chars:
            raise ValueError(f"chunk_overlap ({self.chunk_overlap}) must be less than chunk_chars")
        return self


@dataclass(frozen=True)
class Query:
    id: str
    text: str
    labels: Labels
    slices: list[str] = field(default_factory=list)
    """Like `difficulty=hard`."""
    unmatched: list[str] = field(default_factory=list)
    """Labels that point at nothing: ids that the corpus lacks, or strings that no passage holds."""
    strings: list[str] = field(default_factory=list)
    """The quotes among its labels that have a grade above zero."""
    pool: list[str] | None = None
    """If given, the only passages that may be candidates."""
    excluded: list[str] = field(default_factory=list)
    stated: list[StatedLabel] = field(default_factory=list)
    """What its rows say, for `apply_labels`. Empty where `labels.grades` says it all, as for qrels."""
    sightings: dict[str, Sighting] = field(default_factory=dict)
    """By key, where there is a corpus and any label is a quote or a file. A pipeline's output keeps the corpus's."""


@dataclass(frozen=True)
class Dataset:
    queries: list[Query]
    """The queries that have labels."""
    passages: dict[str, str]
    sources: dict[str, str]
    """A hash of each file's parsed content, so that line ends and compression do not count as changes."""
    unjudged: int = 0
    skipped_files: list[str] = field(default_factory=list)
    language: str = "english"
    ranked: bool = False
    """Whether the pools are in the order that the user's own retriever gave them."""
    labels_hash: str = ""
    """The value in `sources` of the file that holds the labels."""
    metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By passage id, for the passages that have any: `source`, `title` and the like."""
    unlabelled: list[Query] = field(default_factory=list)
    """The queries with no labels in a list or a file of labels, each text once."""
    notes: list[str] = field(default_factory=list, compare=False)
    """How the files were read. They name columns, and hold no query or passage."""
    slices_declared: bool = False
    """Whether the user said which columns are slices, so that their values may be shown anywhere."""
