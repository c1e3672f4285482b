"""A fact in words."""

from __future__ import annotations

from pathlib import Path

from rankgate.layout import pytest_command
from rankgate.record import advice, attention, clues, details, faults, notes, results, updates
from rankgate.record.fact import Fact
from rankgate.reports.prose import failure_lines, summary_lines


def sentence(fact: Fact, root: Path = Path()) -> str:
    """Return a fact's words. `root` is the suite that any command in them should name."""
    pytest = pytest_command(root)
    match fact:
        case attention.Attention():
            words = summary_lines.attention_line(fact, pytest)
        case updates.Update():
            words = summary_lines.update_line(fact)
        case results.Result():
            words = summary_lines.result_line(fact)
        case notes.Note():
            words = summary_lines.note_line(fact, pytest)
        case details.Detail():
            words = summary_lines.detail_line(fact)
        case faults.GateFault():
            words = failure_lines.fault_line(fact)
        case clues.Clue():
            words = failure_lines.clue_line(fact)
        case advice.Advice():
            words = failure_lines.advice_lines(fact, pytest)
        case _:
            words = None
    if words is None:
        raise TypeError(f"there are no words for {type(fact).__name__}")
    return words
