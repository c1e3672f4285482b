"""Checks that a scorer agrees with itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from rankgate.backends.calls import DROPPED
from rankgate.gates.invariants import inputs
from rankgate.gates.invariants.harness import Harness
from rankgate.gates.invariants.inputs import LONG, QUERY, SHORT
from rankgate.record.invariants import Example, Fault

_DECLARE = "If that is by design, put `pointwise: false` in its YAML file; your own code counts as pointwise."


def repeatable(harness: Harness) -> Fault | None:
    def test(case: Example) -> Fault | None:
        first = harness.scores(*case)
        second = harness.scores(*case)
        if harness.same(first, second):
            return None
        cause = (
            "Dropout is on (call model.eval()), it samples, or it keeps state between calls. "
            "If it is noisy by nature, set `noise` in its YAML file."
        )
        return Fault(
            f"The same call gave {format_scores(first)}, and then {format_scores(second)}.", cause, case
        )

    return harness.search(test, inputs.cases(), 5, [inputs.numbered(9)])


def independent(harness: Harness) -> Fault | None:
    """A pointwise score depends on no neighbour, order, batch size or padding."""
    traces: dict[Example, tuple[list[float], list[float]]] = {}
    remembered: dict[tuple[str, str], float] = {}

    def alone(query: str, doc: str) -> float:
        if (query, doc) not in remembered:
            (remembered[query, doc],) = harness.scores(query, [doc])
        return remembered[query, doc]

    def test(case: Example) -> Fault | None:
        together = harness.scores(*case)
        # In a long list, the documents at both ends stand for the rest; reversing it tests them all.
        places = range(len(together)) if len(together) <= 9 else (0, len(together) - 2, len(together) - 1)
        apart = [alone(case.query, case.docs[place]) for place in places]
        listed = [together[place] for place in places]
        if not harness.agree(listed, apart):
            what = f"In one list the documents scored {format_scores(listed)}, but each alone {format_scores(apart)}."
            traces[case] = together, apart
            return Fault(what, "", case)
        backward = harness.scores(case.query, case.docs[::-1])
        if not harness.agree(together, backward[::-1]):
            cause = f"Scores depend on position or on the batch, or come back out of order. {_DECLARE}"
            return Fault("Reversing the list changed the documents' scores.", cause, case)
        return None

    if not harness.traits.pointwise:
        return None
    known = [Example(QUERY, docs) for docs in [(SHORT, LONG), (LONG, SHORT), (SHORT, SHORT)]]
    known += [inputs.numbered(size) for size in (5, 9, 33, 65)]
    fault = harness.search(test, inputs.cases(least=2, most=4), 6, known)
    # Finding the cause takes calls, so it is done only for the smallest case.
    if fault and fault.case and fault.case in traces:
        together, apart = traces[fault.case]
        return replace(fault, cause=_cause_of_dependence(harness, fault.case, together, apart))
    return fault


def ranking(harness: Harness) -> Fault | None:
    """`rank` is `score` sorted, stably; `top_k` is its start; `rerank` keeps each dict's fields."""

    def test(case: Example) -> Fault | None:
        broken = _broken_ranking_rule(harness, case)
        if not broken:
            return None
        return Fault(
            f"{broken}.", "The scorer replaces rank or rerank, or its scores drift between calls.", case
        )

    return harness.search(test, inputs.cases(least=2), 3, [Example(QUERY, (LONG, SHORT, "stone", SHORT))])


def _broken_ranking_rule(harness: Harness, case: Example) -> str | None:
    """Return the first way in which `score`, `rank` and `rerank` disagree on this case."""
    scorer = harness.scorer
    docs = harness.with_fields(case.docs)
    rows = [{"text": doc, "id": index} for index, doc in enumerate(docs)]
    harness.spend(4)
    scores = scorer.score(case.query, docs)
    ranked = scorer.rank(case.query, docs)
    top = scorer.rank(case.query, docs, top_k=2)
    reranked = scorer.rerank(case.query, rows)

    values = [score for score, _ in ranked]
    order = [index for _, index in ranked]
    kept = {index: score for index, score in enumerate(scores) if score is not None}
    if sorted(order) != list(kept):
        return "rank does not return each document once"
    if values != sorted(values, reverse=True) or _has_tie_out_of_order(ranked):
        return "rank is not sorted from the best down, with ties in input order"
    if not harness.agree(values, [kept[index] for index in order]):
        return "rank and score disagree"
    if len(top) != len(values[:2]) or not harness.agree([score for score, _ in top], values[:2]):
        return "top_k is not the start of the full ranking"

    def is_returned_whole(index: int) -> bool:
        return any(rows[index].items() <= returned.items() for returned in reranked)

    if len(reranked) != len(kept) or not all(is_returned_whole(index) for index in kept):
        return "rerank loses documents or their fields"
    return None


def _has_tie_out_of_order(ranked: Sequence[tuple[float, int]]) -> bool:
    for (score, index), (next_score, next_index) in pairwise(ranked):
        # Ranking goes by the logit, so probabilities that have saturated may tie out of order.
        if score == next_score and score not in (0, 1) and index > next_index:
            return True
    return False


def format_scores(scores: Sequence[float]) -> str:
    """Return the first nine scores, written as a list."""
    shown = ["None" if score == DROPPED else f"{score:.6g}" for score in scores[:9]]
    if len(scores) > 9:
        shown.append("...")
    return f"[{', '.join(shown)}]"


def _cause_of_dependence(harness: Harness, case: Example, together: list[float], apart: list[float]) -> str:
    """Return why scores in a list differ from scores alone. Each usual mistake leaves its own trace."""
    spread = harness.scores(*inputs.numbered(5))
    first, second = harness.scores(case.query, [case.docs[0]] * 2)
    is_sorted = spread in (sorted(spread), sorted(spread, reverse=True))
    if len(set(spread)) > 1 and is_sorted and harness.agree([first], [second]):
        return "Scores come back in sorted order, not in the order of the documents."
    if all(abs(score - 1) < 1e-3 for score in apart) and abs(first + second - 1) < 1e-2:
        return f"A softmax is taken over the batch, so a score says nothing on its own. {_DECLARE}"
    # In a list one past a batch size, a dropped batch leaves only the last document without a score.
    *batched, last = harness.scores(*inputs.numbered(65))
    unscored_alone = len(set(spread + apart)) == 1 and apart[0] == last
    unscored_at_the_end = len(together) > 2 and last == together[-1] != apart[-1]
    if len(set(batched)) > 1 and (unscored_alone or unscored_at_the_end):
        return (
            "The end of the list is not scored: a last batch is dropped, and a filler value takes its place."
        )
    if not harness.agree([first], [second]):
        return f"Duplicates score differently, so the score depends on position in the list. {_DECLARE}"
    short, long = harness.scores(QUERY, [SHORT, LONG])
    short_alone = harness.scores(QUERY, [SHORT])[0]
    long_alone = harness.scores(QUERY, [LONG])[0]
    if (
        harness.agree([long, first], [long_alone, apart[0]])
        and not harness.agree([short], [short_alone])
        and len({short_alone, long_alone}) > 1
        and harness.agree([short_alone], harness.scores(QUERY, [SHORT, "north"])[:1])
    ):
        return (
            "Padding changes the score of the shorter text. With last-token pooling, pad on the left; "
            f"otherwise pass the attention mask, and leave padding out of any mean. {_DECLARE}"
        )
    return f"Scores are normalised over the list, or depend on the other documents in it. {_DECLARE}"
