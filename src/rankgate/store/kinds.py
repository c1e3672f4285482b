"""The kinds of baseline. A gate that stores a new one adds it here, and the store needs to know no more."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class BaselineKind:
    """By default, a ranking for each labelled query of each gated system."""

    of_first_stage: bool = False
    """Whether there is one for each first stage, and not for each system."""
    unlabelled: bool = False
    """Whether its queries have no labels. Nothing in it is then known to be a loss, so nothing takes a reason."""
    named_lines: bool = False
    """Whether the suite names each of its lines, which a test of its own then reads and writes."""
    readings: bool = False
    """Whether its lines are probes' figures, and not rankings."""
    follows: tuple[str, ...] = ()
    """The kinds in which a query with no line here may have its last result, the better one first."""
    guards_queries: bool = False
    """Whether it answers for the dataset's queries, so that none can go unnoticed along with its line."""
    sample_priority: int = 0
    """How strong a claim its queries have to stay in a dataset's sample."""


KINDS = {
    # A query that gets its first label must not push one that has had labels all along out of a sample.
    "quality": BaselineKind(follows=("quality", "drift"), guards_queries=True, sample_priority=2),
    "drift": BaselineKind(unlabelled=True, follows=("drift",), sample_priority=1),
    "recall": BaselineKind(of_first_stage=True, follows=("recall",)),
    "pins": BaselineKind(named_lines=True),
    "probes": BaselineKind(named_lines=True, readings=True),
}
"""By the part of the file's name that tells them apart."""
