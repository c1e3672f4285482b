"""What in a dataset would make a gate lie."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from rankgate.data.candidates import Candidates
from rankgate.data.questions import normalized_question
from rankgate.data.quote_finder import QuoteFinder
from rankgate.metrics.measures import NDCG_10
from rankgate.runs import Run
from rankgate.stats.scorecards import floor_and_ceiling
from rankgate.words import queries, some

_TOO_BROAD, _SATURATED, _UNJUDGED = 0.5, 0.02, 0.1


class Problem(NamedTuple):
    rule: str
    what: str
    remedy: str
    queries: list[str] = []


def lint(
    candidates: Candidates, max_chars: int | None, margin: float, runs: Mapping[str, Run]
) -> Iterator[Problem]:
    """`runs` are the rerankers' stored results, if there are any."""
    lists = candidates.lists
    by_text = defaultdict(list)
    for name, each in lists.items():
        by_text[normalized_question(each.query.text)].append(name)
    per_query = {
        "unmatched-label": (
            "a label that matches no passage, so it can never be met",
            "Quote whole words of the named file; if the quote spans two passages, shorten it or raise chunk_overlap.",
            [name for name, each in lists.items() if each.query.unmatched],
        ),
        "broad-label": (
            "labels that match most passages, so any order is right",
            "Use a longer quote.",
            [
                n
                for n, each in lists.items()
                if candidates.corpus_size
                and len(each.query.labels.relevant()) > max(2, _TOO_BROAD * candidates.corpus_size)
            ],
        ),
        "duplicate-query": (
            "the same text as another, so they count twice",
            "Merge them.",
            [name for names in by_text.values() if len(names) > 1 for name in names],
        ),
        "cut-evidence": (
            f"evidence that the cut at {max_chars or 0:,} characters keeps from the reranker",
            "Raise max_chars, or lower chunk_chars.",
            [name for name in lists if max_chars and _is_cut_off(candidates, name, max_chars)],
        ),
    }
    for rule, (what, remedy, names) in per_query.items():
        if names:
            yield Problem(rule, f"{queries(len(names))} with {what}: {some(names, 10)}.", remedy, names)

    floor, ceiling = (each.evaluation.mean(NDCG_10) for each in floor_and_ceiling(candidates, [NDCG_10]))
    if floor > 0.5 and ceiling - floor < max(_SATURATED, margin):
        what = f"No reranker can show a gain: the first stage gives {floor:.4f}, and the best order {ceiling:.4f}."
        yield Problem(
            "saturated", what, "Add harder queries, and passages that look like answers but are not."
        )
    # Where only relevant passages are labelled, no label means not relevant; only a stated 0 shows that someone looked.
    judges_all = any(grade <= 0 for labels in candidates.labels.values() for grade in labels.grades.values())
    for scorer, run in ({"the first stage": candidates.floor} | dict(runs)).items():
        tops = {name: run[name].ids[0] for name in lists if name in run and run[name].ids}
        unseen = [
            n
            for n, doc in tops.items()
            if not lists[n].query.labels.targets and doc not in candidates.labels[n].grades
        ]
        if len(unseen) > (_UNJUDGED if judges_all else 0.5) * len(lists):
            what = f"Nobody judged the top result of {scorer} for {queries(len(unseen))}: {some(unseen, 10)}."
            yield Problem(
                "unjudged-top", what, "Those count as wrong, though some may be answers: judge them.", unseen
            )
    if margin and len(lists) < (needed := math.ceil(3 / margin)):
        what = f"It takes {needed} queries to show that equal rankings are within {margin:g}; there are {len(lists)}."
        yield Problem(
            "few-queries",
            what,
            "The regression gates still work. For decisions, add queries or widen the margin.",
        )


def shared_queries(datasets: Mapping[str, Candidates]) -> Iterator[tuple[str, Problem]]:
    """Each dataset that asks what an earlier one does, by name."""
    for (first, earlier), (name, candidates) in combinations(datasets.items(), 2):
        asked = {normalized_question(each.query.text) for each in earlier.lists.values()}
        if names := [
            n for n, each in candidates.lists.items() if normalized_question(each.query.text) in asked
        ]:
            what = f"{queries(len(names))} that {first} has too: {some(names, 10)}."
            yield (
                name,
                Problem("shared-query", what, "They are no new evidence: keep each in one dataset.", names),
            )


def _is_cut_off(candidates: Candidates, name: str, max_chars: int) -> bool:
    """For strings, exactly. For qrels, when the cut drops most of every relevant candidate."""
    each = candidates.lists[name]
    texts = candidates.texts(each.query.labels.relevant().intersection(each.ids))
    if not each.query.strings:
        return bool(texts) and all(len(text) > 2 * max_chars for text in texts)
    whole, cut = (
        QuoteFinder({str(n): text[:end] for n, text in enumerate(texts)}) for end in (None, max_chars)
    )
    return any(whole.passages_with(quote) and not cut.passages_with(quote) for quote in each.query.strings)
