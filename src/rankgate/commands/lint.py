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

_TOO_BROAD = 0.5
"""The share of the corpus that one query's labels may match."""
_SATURATED = 0.02
"""The least room between the first stage and the best order."""
_UNJUDGED = 0.1
"""The share of top results that may lack a label, where irrelevant passages are labelled too."""


class Problem(NamedTuple):
    rule: str
    what: str
    remedy: str
    queries: list[str] = []


def lint(
    candidates: Candidates, max_chars: int | None, margin: float, runs: Mapping[str, Run]
) -> Iterator[Problem]:
    """Yield the dataset's problems. `runs` are the rerankers' stored results, if there are any."""
    yield from _query_problems(candidates, max_chars)
    yield from _saturation(candidates, margin)
    yield from _unjudged_tops(candidates, runs)
    yield from _too_few_queries(len(candidates.lists), margin)


def _query_problems(candidates: Candidates, max_chars: int | None) -> Iterator[Problem]:
    unmatched = []
    broad = []
    cut_off = []
    by_text = defaultdict(list)
    most_relevant = max(2, _TOO_BROAD * (candidates.corpus_size or 0))
    for name, candidate_list in candidates.lists.items():
        query = candidate_list.query
        by_text[normalized_question(query.text)].append(name)
        if query.unmatched:
            unmatched.append(name)
        if candidates.corpus_size and len(query.labels.relevant()) > most_relevant:
            broad.append(name)
        if max_chars and _is_cut_off(candidates, name, max_chars):
            cut_off.append(name)
    duplicates = []
    for names in by_text.values():
        if len(names) > 1:
            duplicates += names

    rules = {
        "unmatched-label": (
            "a label that matches no passage, so it can never be met",
            "Quote whole words of the named file; if the quote spans two passages, shorten it or raise chunk_overlap.",
            unmatched,
        ),
        "broad-label": (
            "labels that match most passages, so any order is right",
            "Use a longer quote.",
            broad,
        ),
        "duplicate-query": (
            "the same text as another, so they count twice",
            "Merge them.",
            duplicates,
        ),
        "cut-evidence": (
            f"evidence that the cut at {max_chars or 0:,} characters keeps from the reranker",
            "Raise max_chars, or lower chunk_chars.",
            cut_off,
        ),
    }
    for rule, (what, remedy, names) in rules.items():
        if names:
            yield Problem(rule, f"{queries(len(names))} with {what}: {some(names, 10)}.", remedy, names)


def _saturation(candidates: Candidates, margin: float) -> Iterator[Problem]:
    floor_card, ceiling_card = floor_and_ceiling(candidates, [NDCG_10])
    floor = floor_card.evaluation.mean(NDCG_10)
    ceiling = ceiling_card.evaluation.mean(NDCG_10)
    if floor > 0.5 and ceiling - floor < max(_SATURATED, margin):
        what = f"No reranker can show a gain: the first stage gives {floor:.4f}, and the best order {ceiling:.4f}."
        remedy = "Add harder queries, and passages that look like answers but are not."
        yield Problem("saturated", what, remedy)


def _unjudged_tops(candidates: Candidates, runs: Mapping[str, Run]) -> Iterator[Problem]:
    # Where only relevant passages are labelled, no label means not relevant; only a stated 0 shows that someone looked.
    allowed_share = 0.5
    for labels in candidates.labels.values():
        if any(grade <= 0 for grade in labels.grades.values()):
            allowed_share = _UNJUDGED

    for scorer, run in {"the first stage": candidates.floor, **runs}.items():
        unseen = []
        for name, candidate_list in candidates.lists.items():
            if name not in run or not run[name].ids or candidate_list.query.labels.targets:
                continue
            if run[name].ids[0] not in candidates.labels[name].grades:
                unseen.append(name)
        if len(unseen) > allowed_share * len(candidates.lists):
            what = f"Nobody judged the top result of {scorer} for {queries(len(unseen))}: {some(unseen, 10)}."
            remedy = "Those count as wrong, though some may be answers: judge them."
            yield Problem("unjudged-top", what, remedy, unseen)


def _too_few_queries(size: int, margin: float) -> Iterator[Problem]:
    if not margin:
        return
    needed = math.ceil(3 / margin)
    if size < needed:
        what = (
            f"It takes {needed} queries to show that equal rankings are within {margin:g}; there are {size}."
        )
        remedy = "The regression gates still work. For decisions, add queries or widen the margin."
        yield Problem("few-queries", what, remedy)


def shared_queries(datasets: Mapping[str, Candidates]) -> Iterator[tuple[str, Problem]]:
    """Yield the name of each dataset that repeats an earlier one's queries, with the problem."""
    for earlier, later in combinations(datasets, 2):
        asked = {normalized_question(listed.query.text) for listed in datasets[earlier].lists.values()}
        repeated = []
        for name, listed in datasets[later].lists.items():
            if normalized_question(listed.query.text) in asked:
                repeated.append(name)
        if repeated:
            what = f"{queries(len(repeated))} that {earlier} has too: {some(repeated, 10)}."
            remedy = "They are no new evidence: keep each in one dataset."
            yield later, Problem("shared-query", what, remedy, repeated)


def _is_cut_off(candidates: Candidates, name: str, max_chars: int) -> bool:
    """Whether the cut hides a query's evidence.

    With quotes that is exact. With qrels, it is when the cut drops most of every relevant candidate.
    """
    candidate_list = candidates.lists[name]
    query = candidate_list.query
    texts = candidates.texts(query.labels.relevant().intersection(candidate_list.ids))
    if not query.strings:
        return bool(texts) and all(len(text) > 2 * max_chars for text in texts)
    whole = QuoteFinder({str(index): text for index, text in enumerate(texts)})
    cut = QuoteFinder({str(index): text[:max_chars] for index, text in enumerate(texts)})
    return any(whole.passages_with(quote) and not cut.passages_with(quote) for quote in query.strings)
