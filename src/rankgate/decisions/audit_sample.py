"""The labels under two systems' top 10s: how many there are, who made them, and which to ask people for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from rankgate.data.pairs import Pair
from rankgate.data.strings import fold
from rankgate.decisions.paired_rankings import Weighed, top_pairs, weighed
from rankgate.stats.agreement import Agreement
from rankgate.stats.audit import HIGHEST, Audit
from rankgate.systems.system import Output


class Tops:
    def __init__(self, sides: Sequence[tuple[Output, Output]]) -> None:
        """The incumbent's output and the challenger's, for each dataset. A query counts once."""
        first: dict[str, tuple[int, str]] = {}
        for dataset, (before, _) in enumerate(sides):
            for name, each in before.candidates.lists.items():
                first.setdefault(fold(each.query.text), (dataset, name))
        self.queries = list(first.values())
        by_query = [weighed(*sides[dataset], name) for dataset, name in self.queries]
        self.pairs: list[Weighed] = [each for pairs in by_query for each in pairs]
        self.owners = np.repeat(np.arange(len(by_query)), list(map(len, by_query)))

    @property
    def agreement(self) -> Agreement | None:
        both = [
            (m, p)
            for pair, _ in self.pairs
            if (m := pair.by_model) is not None and (p := pair.by_person) is not None
        ]
        return Agreement.of(both) if both else None

    @cached_property
    def audit(self) -> Audit:
        """The draws follow from the pairs' own ids, so they are the same on every run and in every checkout."""
        pairs = [pair for pair, _ in self.pairs]
        return Audit(
            dataset=np.array([dataset for dataset, _ in self.queries], np.intp),
            query=self.owners,
            weight=np.array([weight for _, weight in self.pairs]).round(12),
            model=np.clip([_before_the_audit(pair) for pair in pairs], 0.0, HIGHEST),
            person=np.clip(np.array([pair.by_person for pair in pairs], float), 0, HIGHEST),
            luck=np.array(
                [np.inf if _is_settled(pair) else (int(pair.id[1:], 16) + 0.5) / 16**13 for pair in pairs]
            ),
        )


def unjudged_share(outputs: Iterable[Output]) -> float:
    """Of the passages in the top 10s."""
    judged = [
        p.is_judged for each in outputs for name in each.candidates.lists for p in top_pairs(each, name)
    ]
    return judged.count(False) / len(judged) if judged else 0.0


def only_begun(before: Output, now: Output) -> set[str]:
    """Queries where some passages were graded 0, none higher, and others in the top 10s not at all.

    Both sides score 0 on them, which is no sign that they are alike. So they count as unlabelled.
    """
    return {
        name
        for name, each in before.candidates.lists.items()
        if each.query.stated
        and all(label.quote and not label.grade for label in each.query.stated)
        and not all(pair.is_judged for side in (before, now) for pair in top_pairs(side, name))
    }


def _is_settled(pair: Pair) -> bool:
    """Whether people graded it by its id, which `review` never does, or it has no text to show them."""
    return pair.is_blank or bool(pair.label and not pair.label.quote and not pair.label.judge)


def _before_the_audit(pair: Pair) -> float:
    if _is_settled(pair):
        return pair.by_person or 0.0
    return pair.inherited if pair.by_model is None else pair.by_model
