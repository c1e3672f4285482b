"""A system's output as plain data, kept with the run's record so that a report needs no model."""

from __future__ import annotations

from typing import Any

from pydantic import TypeAdapter

from rankgate.backends.calls import ScoreResult
from rankgate.data.candidates import Candidates
from rankgate.runs import Ranking
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite
from rankgate.systems.system import Output


def pack(suite: Suite, subject: Subject) -> dict[str, Any]:
    output, lists = suite.runs.output(subject), suite.lists.of(subject.source)
    own = output.candidates
    return {
        "rankings": {query: [list(each.ids), list(each.scores)] for query, each in output.run.items()},
        "candidates": lists.hash,
        "own": None if own is lists else TypeAdapter(Candidates).dump_python(own, mode="json"),
        "cost": output.cost_per_1000,
        "has_floor": output.has_floor,
        "signals": [dict(result.signals or {}) for result in output.results],
    }


def unpack(data: dict[str, Any], lists: Candidates) -> Output | None:
    """None if the dataset has changed since. Its results hold only what a judge said of each list."""
    if data.get("candidates") != lists.hash:
        return None
    return Output(
        {query: Ranking(*each) for query, each in data["rankings"].items()},
        TypeAdapter(Candidates).validate_python(data["own"]) if data.get("own") else lists,
        cost_per_1000=data["cost"],
        has_floor=data["has_floor"],
        results=[ScoreResult(n, [], signals=each or None) for n, each in enumerate(data.get("signals", []))],
    )
