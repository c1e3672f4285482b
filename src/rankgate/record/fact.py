"""A fact: one thing that a run saw. Each kind is a class, and `reports/prose/facts.py` has its words."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any, ClassVar, TypeAlias

from pydantic import ConfigDict, PlainSerializer, PlainValidator

from rankgate.stored import Record

FACT_TYPES: dict[str, type[Fact]] = {}
"""Every kind by its name, in the order of definition. A section of the summary shows them in that order."""


class Section(StrEnum):
    """The parts of the summary, in the order shown: what a reviewer must not miss comes first."""

    ATTENTION = "Needs a reviewer's attention"
    UPDATED = "Updated"
    QUALITY = "Quality"
    LATENCY = "Latency"
    PROBES = "Probes"
    VERDICTS = "Verdicts"
    WORST = "Worst queries"
    NOTES = "Notes"
    DETAILS = "Details"
    LEFT_OUT = "Not run"


class Fact(Record):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=True)

    section: ClassVar[Section | None] = None
    """Where the summary gives it a line, if anywhere."""
    is_part_of_update: ClassVar[bool] = False
    """Whether it is only true once the update has been written."""
    may_quote_data: ClassVar[bool] = False
    """Whether it may hold the text of queries or passages."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        FACT_TYPES[cls.__name__] = cls


def _with_its_kind(fact: Fact) -> dict[str, Any]:
    return {"kind": type(fact).__name__, "values": fact.model_dump()}


def _of_its_kind(value: Fact | dict[str, Any]) -> Fact:
    if isinstance(value, Fact):
        return value
    if value["kind"] not in FACT_TYPES:  # The cache may hold a record that another release saved.
        raise ValueError(f"unknown kind of fact '{value['kind']}'")
    return FACT_TYPES[value["kind"]].model_validate(value["values"])


AnyFact: TypeAlias = Annotated[Fact, PlainValidator(_of_its_kind), PlainSerializer(_with_its_kind)]
"""A field that holds a fact of any kind, and keeps that kind on its way through JSON."""
