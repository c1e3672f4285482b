"""Pairs of passages that differ by a negation, in NevIR's layout. The built-in ones are model-labelled."""

from __future__ import annotations

from pathlib import Path

from rankgate.backends.calls import Request
from rankgate.data.formats.rows import read_table

BUILT_IN = Path(__file__).with_name("negation.jsonl")


def read_pairs(path: Path) -> list[Request]:
    """Return two requests for each pair. The first is answered by the first passage, the second by the second."""
    requests = []
    for number, row in enumerate(read_table(path, ("q1", "doc1")), 1):
        docs = [row.text("doc1"), row.text("doc2")]
        requests += [Request(row.query_text(key), docs, f"pair {number} {key}") for key in ("q1", "q2")]
    return requests
