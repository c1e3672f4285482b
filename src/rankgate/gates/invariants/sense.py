"""Checks that the scores mean something."""

from __future__ import annotations

import math
import random
from functools import cached_property
from itertools import pairwise
from statistics import fmean

import numpy as np

from rankgate.backends.calls import DROPPED, Doc, fields_of, without_dropped
from rankgate.gates.invariants.cases import SenseCases
from rankgate.gates.invariants.harness import Harness
from rankgate.record.invariants import Example, Fault

_BEYOND_CHANCE = 3.72
"""Standard errors above chance that a random scorer reaches once in ten thousand runs."""
_LONG_TRIALS = 16
_LONG_WINS = 14
_FILLER = "Item 4, 17; 0.9 (b) - 52. " * 200


class Sense:
    def __init__(self, harness: Harness, cases: SenseCases) -> None:
        self.harness = harness
        self.trials = cases.trials
        self.private = cases.own

    @cached_property
    def _scored(self) -> tuple[list[list[float]], list[list[float]]]:
        """Each trial's scores as answer, related, unrelated; and the same as they came back, shuffled."""
        rng = random.Random(self.harness.seed)
        orders = []
        cases = []
        for trial in self.trials:
            docs = [trial.answer, trial.related, *trial.unrelated]
            order = rng.sample(range(len(docs)), len(docs))
            orders.append(order)
            cases.append(Example(trial.query, tuple(docs[place] for place in order)))
        returned = [list(result.scores) for result in self.harness.many(cases)]
        rows = []
        for shuffled, order in zip(returned, orders, strict=True):
            rows.append([shuffled[order.index(place)] for place in range(len(shuffled))])
        return rows, returned

    def varied(self) -> Fault | None:
        """Not constant, and not saturated."""
        rows, _ = self._scored
        if not any(without_dropped(row) for row in rows):
            cause = "Its threshold is above every score, or on another scale, such as logits against probabilities."
            return self._fault(f"It dropped every passage in {len(rows)} cases, answers included.", cause, 0)
        if all(min(row) == max(row) for row in rows):
            cause = "The scores are constant: a fallback value after a swallowed error, or a softmax over one logit."
            return self._fault(
                f"Every document of a query scored the same, such as {rows[0][0]:g}.", cause, 0
            )
        return self._saturation(rows)

    def _saturation(self, rows: list[list[float]]) -> Fault | None:
        """Return a fault if different passages pile up at the top score."""
        # A passage that repeats the query draws the highest scores that a model has.
        echoes = [
            Example(trial.query, (f"{trial.query} {trial.answer}", trial.related))
            for trial in self.trials[:8]
        ]
        values: list[float] = []
        for row in rows:
            values += without_dropped(row)
        for result in self.harness.many(echoes):
            values += without_dropped(result.scores)
        top = max(values)
        if top == 1 and values.count(top) > 1 and min(values) >= 0 and _are_half_precision(set(values)):
            cause = "The scores saturate in half precision. Take the sigmoid or softmax in fp32, or return the logit."
            what = f"{values.count(top)} different pairs scored exactly 1, and every score is a 16-bit float."
            return Fault(what, cause)
        stuck = [index for index, row in enumerate(rows) if row[0] == top and top in row[1:]]
        if len(stuck) >= len(rows) / 10:
            what = f"In {len(stuck)} of {len(rows)} cases, a wrong passage tied the answer at the top score, {top:g}."
            cause = "The scores saturate: they are clipped, rounded or squashed too hard. Return the logit."
            return self._fault(what, cause, stuck[0], warning=len(stuck) < len(rows) / 2)
        return None

    def query_matters(self) -> Fault | None:
        cases = []
        for one, other in pairwise(self.trials[:9]):
            answers = (one.answer, other.answer)
            cases += [Example(one.query, answers), Example(other.query, answers)]
        scores = [result.scores for result in self.harness.many(cases)]
        for for_one, for_other in zip(scores[::2], scores[1::2], strict=False):
            if not self.harness.same(for_one, for_other):
                return None
        if not any(without_dropped(row) for row in scores):
            return None
        cause = "The query is ignored: it is missing from the model's input, or a cache is keyed on the passage alone."
        return self._fault("Other queries gave the same passages the same scores.", cause, 0)

    def prefers_answers(self) -> Fault | None:
        """The answer beats a related passage, which beats an unrelated one."""
        rows, returned = self._scored
        wins = [_share_beaten(row[0], row[2:]) for row in rows]
        # For a random scorer, the answer is as likely to get any of its case's scores as any other.
        variance = sum(_chance_variance([row[0], *row[2:]]) for row in rows)
        z_score = (sum(wins) - len(wins) / 2) / math.sqrt(variance) if variance else 0.0
        share, judged = _share_among_kept(rows, 0, slice(2, None))
        what = f"The answer beat unrelated text {share:.0%} of the time in {judged} cases; chance is 50%."
        worst = min(range(len(rows)), key=lambda index: (wins[index], len(self.trials[index].answer)))
        if z_score <= -_BEYOND_CHANCE:
            cause = "The scores are inverted: yes and no are swapped, the wrong label is read, or it is a distance."
            return self._fault(what, cause, worst)
        # A strict threshold can leave too few cases to prove anything, and none that speaks against it.
        unbeaten_in_few = share == 1 and judged < len(rows) / 2
        if z_score < _BEYOND_CHANCE and not unbeaten_in_few:
            if all(row in (sorted(row), sorted(row, reverse=True)) for row in returned):
                return self._fault(
                    what, "Scores come back in sorted order, not in the order of the documents.", worst
                )
            cause = (
                "It is no better than chance: a random, untrained head (the wrong model class for the checkpoint), "
                "the wrong tokenizer or prompt, or a language that the model does not know."
            )
            return self._fault(what, cause, worst)
        over_related = _share_among_kept(rows, 0, slice(1, 2))[0]
        related_over = _share_among_kept(rows, 1, slice(2, None))[0]
        lost = sum(row[0] == DROPPED for row in rows)
        if lost > len(rows) / 2:
            what = f"It dropped the answer in {lost} of {len(rows)} cases."
            return Fault(what, "It works, but its threshold is high for these cases.", warning=True)
        if share < 0.85 or over_related < 0.65:
            what += f" It beat related text {over_related:.0%} of the time, which beat unrelated {related_over:.0%}."
            return Fault(what, "It works, but it is weak on these cases.", warning=True)
        if related_over < 0.55:
            what += f" Related text beat unrelated text only {related_over:.0%} of the time."
            return Fault(what, "It finds the answer, but may order the other passages poorly.", warning=True)
        return None

    def reads_long_text(self) -> Fault | None:
        """An answer followed by filler past the token cap still beats the filler alone."""
        rows, _ = self._scored
        clearest = sorted(range(len(rows)), key=lambda index: max(rows[index][2:]) - rows[index][0])
        size = min(_LONG_TRIALS, len(rows) * 2 // 3)
        cases = []
        for index in clearest[:size]:
            trial = self.trials[index]
            filler_alone = _with_fields_of(trial.answer, _FILLER)
            with_answer = _with_fields_of(trial.answer, f"{trial.answer} {_FILLER}")
            cases.append(Example(trial.query, (filler_alone, with_answer)))
        scores = [self.harness.call(case.query, list(case.docs)).scores for case in cases]
        lost = []
        for case, (alone, answered) in zip(cases, scores, strict=True):
            if alone != DROPPED and alone >= answered:
                lost.append(case)
        if len(lost) <= len(cases) * (1 - _LONG_WINS / _LONG_TRIALS):
            return None
        what = f"An answer followed by long filler did not beat the filler alone in {len(lost)} of {len(cases)} cases."
        cause = (
            "Truncation cuts the prompt's suffix, so the answer is read at the wrong place, or it cuts the "
            "start of the text. Cut only the passage, from its end."
        )
        query, docs = min(lost, key=lambda case: case.size)
        return Fault(what, cause, Example(query, tuple(map(str, docs))), private=self.private)

    def _fault(self, what: str, cause: str, index: int, *, warning: bool = False) -> Fault:
        trial = self.trials[index]
        case = Example(trial.query, (str(trial.answer), str(trial.unrelated[0])))
        return Fault(what, cause, case, warning, self.private)


def _share_beaten(score: float, others: list[float]) -> float:
    """Return the share of `others` that `score` beats. A tie counts as half."""
    wins = sum(score > other for other in others)
    ties = sum(score == other for other in others)
    return (wins + ties / 2) / len(others)


def _share_among_kept(rows: list[list[float]], one: int, others: slice) -> tuple[float, int]:
    """Return how often one passage beat the others, and in how many cases. Two dropped ones are not compared."""
    shares = []
    for row in rows:
        score = row[one]
        rivals = without_dropped(row[others]) if score == DROPPED else row[others]
        if rivals:
            shares.append(_share_beaten(score, rivals))
    return fmean(shares or [1.0]), len(shares)


def _chance_variance(scores: list[float]) -> float:
    """Return the variance of the share beaten, if the answer got any one of these scores at random."""
    shares = [
        _share_beaten(score, scores[:place] + scores[place + 1 :]) for place, score in enumerate(scores)
    ]
    return fmean((share - 0.5) ** 2 for share in shares)


def _with_fields_of(doc: str, text: str) -> str:
    """Return `text` with the id and metadata of `doc`."""
    return Doc.of(text, *fields_of(doc)) if isinstance(doc, Doc) else text


def _are_half_precision(values: set[float]) -> bool:
    """Whether all have at most fp16's 11 significant bits, and are not just simple fractions like quarters."""
    mantissas, _ = np.frexp(np.array(list(values)))
    return bool((mantissas * 2**11 % 1 == 0).all() and (mantissas * 2**5 % 1 != 0).sum() >= 4)
