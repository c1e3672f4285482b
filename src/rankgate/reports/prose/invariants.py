"""What an invariant found, in words."""

from __future__ import annotations

import reprlib

from rankgate.record.invariants import CheckOutcome
from rankgate.reports.prose.text import wrap

_SHORT = reprlib.Repr()
_SHORT.maxstring = 64
_SHORT.maxlist = 4
_MOST_DOCS = 4


def status(outcome: CheckOutcome) -> str:
    if outcome.blocked_by:
        return "not run"
    if outcome.failed:
        return "FAILED"
    return "warning" if outcome.fault else "ok"


def explanation(outcome: CheckOutcome) -> list[str]:
    fault = outcome.fault
    if not fault:
        return [f"It cannot be judged until {outcome.blocked_by} passes."] if outcome.blocked_by else []
    lines = [wrap(f"{fault.what} {fault.detail}".strip(), "  ")]
    if fault.case:
        docs = fault.case.docs
        lines += ["  Smallest input found:", f"    query = {_SHORT.repr(fault.case.query)}"]
        for index, doc in enumerate(docs[:_MOST_DOCS]):
            lines.append(f"    docs[{index}] = {_SHORT.repr(doc)}")
        if not docs:
            lines.append("    docs = []")
        elif len(docs) > _MOST_DOCS:
            lines.append(f"    ... {len(docs)} documents in all")
    return [*lines, wrap(f"Likely cause: {fault.cause}", "  ")]
