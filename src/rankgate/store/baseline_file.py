"""What a baseline file holds. No line depends on another, so branches that touch different ones merge."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from rankgate.data.quote_traces import Trace
from rankgate.files import digest
from rankgate.runs import Ranking
from rankgate.stats.figures import Loss
from rankgate.stats.readings import Reading
from rankgate.store.kinds import KINDS, BaselineKind
from rankgate.stored import Format, Record

_NAME = re.compile(rf"baselines/([^/]+)/([^/]+)/([^/]+)\.({'|'.join(KINDS)})\.jsonl")


class Key(NamedTuple):
    """Which baseline. `part` names its kind."""

    dataset: str
    stage: str
    scorer: str
    part: str

    @classmethod
    def parse(cls, name: str) -> Key | None:
        match = _NAME.fullmatch(name)
        return cls(*match.groups()) if match else None

    @property
    def kind(self) -> BaselineKind:
        return KINDS[self.part]

    def __str__(self) -> str:
        return f"baselines/{self.dataset}/{self.stage}/{self.scorer}.{self.part}.jsonl"


class EarlyReason(Record):
    date: str
    reason: str
    lowered: list[str]


class Header(Record):
    settings: dict[str, Any] = {}
    weights: str | None = None
    packages: dict[str, str] | None = None
    """The versions of those that the system imported. They explain a failure, and cause none."""
    first_stage: str | None = None
    documents: str | None = None
    """For drift: with `first_stage`, hashes of what the lists were made from."""
    corpus: str | None = None
    """For drift, where a passage may be new to a ranking though its document is not: each passage's hash."""
    allowance: float | None = None
    """The gap between scores that counts as noise, where it is stated or was measured."""
    formerly: list[str] | None = None
    """The files that this one continues."""
    reasons: list[EarlyReason] | None = None
    """Version 1 kept its reasons here. Later ones have files of their own."""
    migrated: bool | None = None
    """Read from version 1, which recorded no allowance, and a cut that the scorer's file may not state."""
    from_version: int | None = None
    """Set where it is read from an earlier version, which kept `first_stage` and `documents` with the lists."""

    @property
    def basis(self) -> tuple[object, ...]:
        """What later runs rely on. A change of anything else is no cause to write the file again."""
        if self.documents is None:
            return (self.allowance,)
        return self.allowance, self.first_stage, self.documents, self.corpus, self.settings, self.weights


class Quote(NamedTuple):
    """What is kept of a quote, to tell later whether a new one has taken its place."""

    trace: Trace
    files: list[str]
    """Hashes of the files that held it word for word."""
    within: list[str]
    """Hashes of the files or passages that its rows say it must be in. With none, any will do."""


class Ranked(Record):
    """One query's ranking: its top, and further down the passages that meet a label, or nearly tie with one."""

    query: str
    metrics: dict[str, float]
    """As they were when this was recorded, the primary one first."""
    ids: list[str]
    scores: list[float]
    deeper: list[int] = []
    """The ranks of the last passages, where they do not follow on from the top."""
    size: int
    characters: int | None = None
    """How much text was returned, for a system that returns less than it was given."""
    texts: str = ""
    """A short hash of each passage's text."""
    homes: str = ""
    """For a pipeline's drift: for each passage, the hashes of the corpus's passages that it overlaps."""
    text: str = ""
    """A hash of the query's text."""
    slices: list[str] = []
    labels: dict[str, float] | None = None
    """The grade of each relevant label, by its key. Version 1 did not record them."""
    met: dict[str, list[int]] = {}
    """For quotes and files: the ranks of the passages that meet each."""
    quotes: dict[str, Quote] = {}
    absent: list[str] = []
    """Quotes and files that the documents did not hold."""
    by_model: list[str] = []
    match_all: bool = False
    noise: tuple[float, tuple[float, ...], float] | None = None
    """The scale of the scorer's scores, as a `Tolerance` has it."""
    owed: dict[str, float] = {}
    """The accumulated drop: for each figure that has fallen within its limit, this query's part of the fall."""
    moved_from: str = ""
    """The baseline that had this query before."""
    hash: str = ""
    """Version 1's hash of the query, its labels and its candidates."""

    @property
    def name(self) -> str:
        return self.query

    @property
    def query_ids(self) -> list[str]:
        return [self.query]

    @property
    def primary_metric(self) -> str:
        return next(iter(self.metrics), "")

    @property
    def ranks(self) -> list[int]:
        return [*range(1, len(self.ids) - len(self.deeper) + 1), *self.deeper]

    @property
    def ranking(self) -> Ranking:
        """With an empty id in each place that was not stored."""
        ids = [""] * self.size
        scores = [0.0] * self.size
        for rank, doc, score in zip(self.ranks, self.ids, self.scores, strict=True):
            ids[rank - 1] = doc
            scores[rank - 1] = score
        return Ranking(ids, scores)

    @property
    def level(self) -> tuple[str, float]:
        """What its primary figure was measured under, and the figure with its accumulated drop added back."""
        metric = self.primary_metric
        value = self.metrics.get(metric, 0.0) + self.owed.get(f"{metric} alone", 0.0)
        return digest([metric, self.labels])[:6], round(value, 6)


class Probed(Reading):
    """A probe's figures, and the queries and labels that they were measured on."""

    queries: dict[str, list[str]] | None = None
    migrated: bool = False
    """Measured by version 1, which matched quotes otherwise."""
    owed: dict[str, float] = {}

    @property
    def name(self) -> str:
        return self.probe

    @property
    def query_ids(self) -> list[str]:
        return list(self.queries or ())

    @property
    def level(self) -> tuple[str, float]:
        return "", 0.0


Line: TypeAlias = Ranked | Probed
LimitValue: TypeAlias = bool | int | float | str


@dataclass(frozen=True)
class Baseline:
    key: Key
    header: Header
    lines: dict[str, Any]
    """`Ranked` or `Probed`, by name."""
    sources: dict[str, str] = field(default_factory=dict)
    """For version 1: the hashes of the dataset's files when it was recorded, if they are known."""


class AcceptedLoss(Record):
    """What one reason allows of one baseline."""

    baselines: list[str]
    """Its name, and any that it had before."""
    losses: list[Loss]
    lines: dict[str, tuple[str, float]] = {}
    """The lines that fell or went, each with the level that it had."""
    limits: dict[str, dict[str, LimitValue | None] | None] = {}
    """By section, the limits that were loosened, with their new values. None stands for one that was removed."""

    @property
    def unguards(self) -> bool:
        return any(loss.kind == "unguarded" for loss in self.losses)

    def lets_go(self, line: str) -> bool:
        """Whether the line's query was taken out of the gates."""
        if self.unguards:
            return line in self.lines
        return any(loss.kind == "removed" and line in loss.names for loss in self.losses)


class Reason(Record):
    time: str
    reason: str


REASONS = Format("rankgate reason", Reason, AcceptedLoss)
