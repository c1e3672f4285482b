"""Checks that a scorer answers properly, whatever it is given."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from hypothesis import strategies as st

from rankgate.backends.calls import without_dropped
from rankgate.gates.invariants import inputs
from rankgate.gates.invariants.harness import Harness
from rankgate.gates.invariants.inputs import LONG, QUERY, SHORT
from rankgate.record.invariants import Example, Fault
from rankgate.systems.live import ScoringError

_LONG_CHARS = 40_000


def shape(harness: Harness) -> Fault | None:
    """Lists of many sizes, including one past each usual batch size."""
    known = [
        Example(QUERY, (SHORT,)),
        Example(QUERY, (SHORT, SHORT)),
        *[inputs.numbered(size) for size in (2, 3, 5, 9, 17, 33, 65)],
    ]
    return harness.search(partial(_well_formed, harness, ""), inputs.cases(), 8, known)


def inputs_unchanged(harness: Harness) -> Fault | None:
    def test(case: Example) -> Fault | None:
        docs = list(case.docs)
        harness.call(case.query, docs)
        if tuple(docs) == case.docs:
            return None
        cause = "It sorts, cuts or edits the caller's list in place. Work on a copy."
        return Fault("The list of documents was different after the call.", cause, case)

    known = [inputs.numbered(5), Example(QUERY, (" The River\n", SHORT)), Example(QUERY, (LONG * 4, SHORT))]
    return harness.search(test, inputs.cases(least=2), 4, known)


def no_documents(harness: Harness) -> Fault | None:
    """Only a warning, because rankgate itself never calls a scorer with nothing."""
    cause = "An empty list is not handled. Your application may pass one when retrieval finds nothing."
    fault = _well_formed(harness, cause, Example(QUERY, ()))
    return fault and replace(fault, warning=True)


def empty_text(harness: Harness) -> Fault | None:
    cause = "Empty text is not handled: it is dropped, or a mean or a norm over no tokens divides by zero."
    known = [
        Example(QUERY, ("",)),
        Example(QUERY, (SHORT, "", LONG)),
        Example(QUERY, (" \n",)),
        Example(QUERY, ("?!",)),
    ]
    return harness.search(
        partial(_well_formed, harness, cause), inputs.cases(st.just("") | inputs.text(3)), 4, known
    )


def unicode(harness: Harness) -> Fault | None:
    cause = "Some characters are not handled: an encoding narrower than UTF-8, or text used as a pattern or template."
    test = partial(_well_formed, harness, cause)
    return harness.search(test, inputs.unicode_cases(), 12, inputs.cases_containing(inputs.UNICODE))


def special_tokens(harness: Harness) -> Fault | None:
    cause = "The model's special tokens are not handled when they appear in ordinary text."
    known = inputs.cases_containing(inputs.SPECIAL_TOKENS + harness.scorer.special_tokens())
    return _first_fault(harness, cause, known)


def long_text(harness: Harness) -> Fault | None:
    cause = "Text past the model's token cap is not truncated."
    # The first is short but has many tokens, so that it passes the cap even after the passage cut.
    known = [Example(QUERY, ("7, " * 660,)), Example(QUERY, (SHORT, f"{LONG} " * (_LONG_CHARS // len(LONG))))]
    return _first_fault(harness, cause, known)


def _first_fault(harness: Harness, cause: str, cases: list[Example]) -> Fault | None:
    for case in cases:
        fault = _well_formed(harness, cause, case)
        if fault:
            return fault
    return None


def _well_formed(harness: Harness, cause: str, case: Example) -> Fault | None:
    """Return a fault unless each document gets None or one finite score in the declared range.

    `cause` explains a failure. If it is empty, the usual cause of that failure is given.
    """
    try:
        result = harness.call(case.query, list(case.docs))
    except ScoringError as error:
        return Fault(f"The {error.cause}.", cause or "It fails on ordinary input.", case, detail=error.detail)
    scores = result.reported
    traits = harness.traits
    if len(scores) != len(case.docs):
        what = f"It returned {len(scores)} scores for {len(case.docs)} documents."
        return Fault(what, cause or _cause_of_wrong_count(case, len(scores)), case)
    scores = without_dropped(scores)
    not_finite = [score for score in scores if not math.isfinite(score)]
    if not_finite:
        what = f"It returned {not_finite[0]}."
        return Fault(what, cause or "An overflow in half precision, or a division by zero.", case)
    outside = [score for score in scores if not traits.low - 1e-6 <= score <= traits.high + 1e-6]
    if outside:
        what = (
            f"It returned {outside[0]:.4g}, outside its declared range of {traits.low:g} to {traits.high:g}."
        )
        return Fault(
            what, "It returns logits where probabilities are claimed, or the declared range is wrong.", case
        )
    return None


def _cause_of_wrong_count(case: Example, returned: int) -> str:
    if returned > len(case.docs):
        return "It returns several numbers for a document, or the scores of padding rows."
    if returned == len(set(case.docs)):
        return "Duplicate documents are merged, as by a dict or a set keyed on their text."
    return (
        "The last batch is dropped when it is not full, or only the top few scores are returned. "
        "To drop a passage on purpose, return None in its place."
    )
