"""The labels under two systems' top 10s: how many there are, who made them, and which to ask people for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from rankgate.data.pairs import Pair
from rankgate.data.strings import fold
from rankgate.decisions.paired_rankings import WeightedPair, top_pairs, weighed
from rankgate.stats.agreement import Agreement
from rankgate.stats.audit import HIGHEST_GRADE, Audit
from rankgate.systems.system import Output


class TopPairs:
    """The query-passage pairs in either side's top 10. A query that is in several datasets counts once."""

    def __init__(self, sides: Sequence[tuple[Output, Output]]) -> None:
        """`sides` has the incumbent's output and the challenger's, for each dataset."""
        first_seen: dict[str, tuple[int, str]] = {}
        for dataset, (before, _) in enumerate(sides):
            for name, candidate_list in before.candidates.lists.items():
                first_seen.setdefault(fold(candidate_list.query.text), (dataset, name))
        self.queries = list(first_seen.values())
        """Each query's dataset, as an index into `sides`, and its id."""

        self.pairs: list[WeightedPair] = []
        sizes = []
        for dataset, name in self.queries:
            before, now = sides[dataset]
            pairs = weighed(before, now, name)
            self.pairs += pairs
            sizes.append(len(pairs))
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        """Each pair's query, as an index into `queries`."""

    @property
    def agreement(self) -> Agreement | None:
        graded_by_both = []
        for pair, _ in self.pairs:
            if pair.by_model is not None and pair.by_person is not None:
                graded_by_both.append((pair.by_model, pair.by_person))
        return Agreement.of(graded_by_both) if graded_by_both else None

    @cached_property
    def audit(self) -> Audit:
        pairs = [pair for pair, _ in self.pairs]
        return Audit(
            dataset=np.array([dataset for dataset, _ in self.queries], np.intp),
            query=self.owners,
            weight=np.array([weight for _, weight in self.pairs]).round(12),
            model=np.clip([_grade_before_audit(pair) for pair in pairs], 0.0, HIGHEST_GRADE),
            person=np.clip(np.array([pair.by_person for pair in pairs], float), 0, HIGHEST_GRADE),
            luck=np.array([_random_draw(pair) for pair in pairs]),
        )


def unjudged_share(outputs: Iterable[Output]) -> float:
    """Return the share of the passages in the top 10s that have no label."""
    judged: list[bool] = []
    for output in outputs:
        for name in output.candidates.lists:
            judged += [pair.is_judged for pair in top_pairs(output, name)]
    return judged.count(False) / len(judged) if judged else 0.0


def partly_labelled(before: Output, now: Output) -> set[str]:
    """Return the queries where some passages were graded 0, none higher, and others in the top 10s not at all.

    Both sides score 0 on them, which is no sign that they are alike. So they count as unlabelled.
    """
    begun = set()
    for name, candidate_list in before.candidates.lists.items():
        stated = candidate_list.query.stated
        if stated and all(label.quote and not label.grade for label in stated):
            pairs = [*top_pairs(before, name), *top_pairs(now, name)]
            if not all(pair.is_judged for pair in pairs):
                begun.add(name)
    return begun


def _random_draw(pair: Pair) -> float:
    """Return a number between 0 and 1, or infinity for a pair that is never drawn.

    It follows from the pair's own id, so the draws are the same on every run and in every checkout.
    """
    if _is_settled(pair):
        return np.inf
    return (int(pair.id[1:], 16) + 0.5) / 16**13


def _is_settled(pair: Pair) -> bool:
    """Whether people graded it by its id, which `review` never does, or it has no text to show them."""
    return pair.is_blank or bool(pair.label and not pair.label.quote and not pair.label.judge)


def _grade_before_audit(pair: Pair) -> float:
    if _is_settled(pair):
        return pair.by_person or 0.0
    return pair.inherited if pair.by_model is None else pair.by_model
