"""A decision as data: enough to render it, and for the flip gate to check it."""

from __future__ import annotations

from typing import Any

from rankgate.decisions.guardrails import Footprint, Guardrail, Observed
from rankgate.stats.label_evidence import Labelling
from rankgate.stats.verdict import Inference, Verdict
from rankgate.store.migrations import version_1
from rankgate.stored import Record


class Named(Record):
    """A system, and what it is."""

    name: str
    identity: dict[str, Any]
    """The model, revision and settings. A flip is matched on this, never on the name."""
    migrated: bool | None = None
    """Read from version 1, whose identities hold a cut that the scorer's file may not state."""

    def is_same(self, other: Named) -> bool:
        if version_1.wrote(self) or version_1.wrote(other):
            return version_1.without_default_cuts(self.identity) == version_1.without_default_cuts(
                other.identity
            )
        return self.identity == other.identity


class Side(Named):
    libraries: dict[str, str]
    weights: str | None = None
    metrics: dict[str, float]
    answerable_metrics: dict[str, float]
    per_query_metrics: dict[str, float]
    datasets: dict[str, dict[str, float]]
    footprint: Footprint
    caveats: list[str]


class DatasetUsed(Record):
    """One dataset under one first stage."""

    hash: str
    first_stage: dict[str, Any]
    queries: int
    answerable: int
    floor: dict[str, float]
    ceiling: dict[str, float]
    """Both are empty unless both sides rerank this first stage."""
    unlabelled: str | None = None
    """The hash of the queries with no labels, where the verdict rests on them."""


class Decision(Record):
    time: str
    profile: str
    terms: dict[str, Any]
    verdict: Verdict
    overruled: str | None = None
    """The team's reason for flipping without an adopt."""
    incumbent: Side
    challenger: Side
    quality: Inference
    guardrails: list[Guardrail]
    observed: Observed
    labelling: Labelling | None = None
    grounds: dict[str, DatasetUsed]
    hardware: str
    rankgate: str
    command: str

    @property
    def permits_flip(self) -> bool:
        return self.verdict is Verdict.ADOPT or bool(self.overruled)

    def is_about(self, incumbent: Named, challenger: Named) -> bool:
        return self.incumbent.is_same(incumbent) and self.challenger.is_same(challenger)
