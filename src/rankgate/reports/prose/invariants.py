"""What an invariant found, in words."""

from __future__ import annotations

import reprlib

from rankgate.record.invariants import CheckOutcome
from rankgate.reports.prose.text import wrap

_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlist = 64, 4


def status(outcome: CheckOutcome) -> str:
    if outcome.blocked_by:
        return "not run"
    return "FAILED" if outcome.failed else "warning" if outcome.fault else "ok"


def explanation(outcome: CheckOutcome) -> list[str]:
    if not (fault := outcome.fault):
        return [f"It cannot be judged until {outcome.blocked_by} passes."] if outcome.blocked_by else []
    lines = [wrap(f"{fault.what} {fault.detail}".strip(), "  ")]
    if fault.case:
        docs = fault.case.docs
        lines += ["  Smallest input found:", f"    query = {_SHORT.repr(fault.case.query)}"]
        lines += [f"    docs[{index}] = {_SHORT.repr(doc)}" for index, doc in enumerate(docs[:4])] or [
            "    docs = []"
        ]
        lines += [f"    ... {len(docs)} documents in all"] if len(docs) > 4 else []
    return [*lines, wrap(f"Likely cause: {fault.cause}", "  ")]
