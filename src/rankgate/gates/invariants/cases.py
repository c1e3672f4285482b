"""Cases with a known right answer, drawn from a dataset's labels."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rankgate.data.candidates import Candidates
from rankgate.data.dataset import DatasetSettings
from rankgate.data.load import load_dataset
from rankgate.layout import BUILT_IN, starter_suite
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.first_stages.stage import FirstStage, build_candidates
from rankgate.systems.system import doc_of

_MOST_CASES = 64
_FEWEST_CASES = 12
_COMPARISONS = 192


@dataclass(frozen=True)
class Trial:
    query: str
    answer: str
    related: str
    unrelated: list[str]


@dataclass(frozen=True)
class SenseCases:
    trials: list[Trial]
    own: bool
    """Whether they come from the user's datasets, and not the built-in English one."""
    fields: list[tuple[str, dict[str, Any]]]
    """The ids and metadata of some real passages, which made-up ones borrow."""

    @classmethod
    def of(cls, datasets: Sequence[Candidates], seed: int) -> SenseCases:
        """Too few cases would let a random scorer through, so then the built-in ones are used."""
        fields = []
        for candidates in datasets:
            for doc in islice(candidates.passages, 500):
                fields.append((doc, candidates.metadata.get(doc, {})))
        trials = _draw_trials(datasets, seed)
        if len(trials) >= _FEWEST_CASES:
            return cls(trials, True, fields)
        plain = [_without_fields(trial) for trial in _draw_trials([built_in()], seed)]
        return cls(plain, False, fields)


def built_in() -> Candidates:
    root = starter_suite()
    dataset = load_dataset(DatasetSettings(path=BUILT_IN), root)
    return build_candidates(dataset, FirstStage(StageSettings(), root))


def _without_fields(trial: Trial) -> Trial:
    """Return the trial with plain text for passages, which has no id or metadata."""
    unrelated = [str(doc) for doc in trial.unrelated]
    return Trial(trial.query, str(trial.answer), str(trial.related), unrelated)


def _draw_trials(datasets: Sequence[Candidates], seed: int) -> list[Trial]:
    rng = random.Random(seed)
    answered = []
    for candidates in datasets:
        lists = [listed for listed in candidates.lists.values() if listed.answerable]
        answers = {listed.query.id: _best_graded(listed.ids, listed.query.labels.grades) for listed in lists}
        pool = sorted(set(answers.values()))
        answered += [(candidates, listed, answers[listed.query.id], pool) for listed in lists]
    chosen = rng.sample(answered, min(_MOST_CASES, len(answered)))
    unrelated_per_trial = min(9, max(3, _COMPARISONS // max(1, len(chosen))))
    trials = []
    for candidates, listed, answer, pool in chosen:
        relevant = listed.query.labels.relevant()
        near = [doc for doc in listed.ids if doc not in relevant][:10]
        # Other queries' answers: whatever makes a passage look like an answer in general cancels out.
        far = [doc for doc in pool if doc not in relevant and doc not in near]
        if not near or len(far) < 3:
            continue
        unrelated = rng.sample(far, min(unrelated_per_trial, len(far)))
        related = rng.choice(near)
        trial = Trial(
            query=listed.query.text,
            answer=doc_of(candidates, answer),
            related=doc_of(candidates, related),
            unrelated=[doc_of(candidates, doc) for doc in unrelated],
        )
        trials.append(trial)
    return trials


def _best_graded(ids: Sequence[str], grades: Mapping[str, float]) -> str:
    return max(ids, key=lambda doc: grades.get(doc, 0))
