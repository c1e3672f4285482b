"""Ways of turning a judge's answers into one score for each passage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from rankgate.backends.calls import Request, ScoreResult
from rankgate.backends.questions import RUBRIC, YES_NO, Answer, Ask, Form, Prompt, Question
from rankgate.systems.judges.cascade import cascade

StrategyName = Literal["pair", "list", "rubric", "choice", "duel", "tournament", "cascade"]

_NEEDED = "what is needed to answer or verify the query"
_NONE = "none"
_DUELLISTS = 10
"""How many of the first passages take part in duels."""
_GROUP_SIZE = 5
"""How many passages meet in each group of a tournament."""


def _by_name(docs: Sequence[str]) -> dict[str, str]:
    """Return the passages under the names that the judge knows them by: p01, p02 and so on."""
    return {f"p{number:02}": doc for number, doc in enumerate(docs, 1)}


def _yes_no_question(subject: str) -> Question:
    return Question("yes-no", f"Does {subject} hold {_NEEDED}?", YES_NO)


def _rubric_question(subject: str) -> Question:
    return Question("rubric", f"How much of {_NEEDED} does {subject} supply?", RUBRIC)


def _choice_question(names: Sequence[str], *, or_none: bool = True) -> Question:
    options: dict[str, str | None] = dict.fromkeys(names)
    if or_none:
        options[_NONE] = f"None of these passages holds {_NEEDED}."
    return Question("choice", f"Which of {', '.join(names)} best supplies {_NEEDED}?", options)


def _probabilities(answer: Answer) -> dict[str, float]:
    assert answer.probabilities
    return answer.probabilities


def _pair(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    """Ask yes or no about each passage, in a prompt of its own."""
    prompts = [Prompt(query, doc, {"answer": _yes_no_question("the passage")}) for doc in docs]
    return ScoreResult(0, [answers["answer"].value for answers in ask(prompts)])


def _list(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    """Ask yes or no about each passage, all in one prompt."""
    return _ask_about_each(ask, query, docs, _yes_no_question)


def _rubric(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    """Ask for each passage's level on the rubric, all in one prompt."""
    return _ask_about_each(ask, query, docs, _rubric_question)


def _ask_about_each(
    ask: Ask, query: str, docs: Sequence[str], question_about: Callable[[str], Question]
) -> ScoreResult:
    passages = _by_name(docs)
    questions = {name: question_about(f"passage {name}") for name in passages}
    (answers,) = ask([Prompt(query, passages, questions)])
    return ScoreResult(0, [answers[name].value for name in passages])


def _ask_for_best(
    ask: Ask, query: str, passages: dict[str, str], all_names: list[str]
) -> tuple[dict[str, float], dict[str, float]]:
    """Return each passage's chance of being the best, and the signals: what the judge says of the whole list.

    The signal `pick` is the best passage's position in `all_names`, or -1 if the judge picks none.
    """
    questions = {"best": _choice_question(list(passages)), "any": _yes_no_question("any of the passages")}
    (answers,) = ask([Prompt(query, passages, questions)])
    chances = _probabilities(answers["best"])
    pick = max(chances, key=lambda name: chances[name])
    signals = {
        "none": chances[_NONE],
        "any": answers["any"].value,
        "confidence": answers["best"].confidence or 0.0,
        "pick": -1 if pick == _NONE else all_names.index(pick),
    }
    return chances, signals


def _choice(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    """Ask which passage is the best. Each scores its chance of being that one."""
    passages = _by_name(docs)
    chances, signals = _ask_for_best(ask, query, passages, list(passages))
    return ScoreResult(0, [chances[name] for name in passages], signals=signals)


def _duel(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    """Ask which is better of every two of the first passages. Each scores its expected number of wins."""
    passages = _by_name(docs[:_DUELLISTS])
    duels = {}
    for first, second in combinations(passages, 2):
        duels[f"{first}_{second}"] = _choice_question([first, second], or_none=False)

    wins = dict.fromkeys(passages, 0.0)
    if duels:
        answers = ask([Prompt(query, passages, duels)])[0]
        for name, answer in answers.items():
            first, second = duels[name].options
            first_wins = _probabilities(answer)[first]
            wins[first] += first_wins
            wins[second] += 1 - first_wins

    # The other passages keep their order, below every duellist.
    other_scores = [-float(rank) for rank in range(len(passages) + 1, len(docs) + 1)]
    return ScoreResult(0, [*wins.values(), *other_scores])


def _tournament(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    """Ask for the best of each group, and then for the best of the winners.

    A winner scores 1 plus its chance in the final, and any other passage its chance in its group.
    """
    passages = _by_name(docs)
    names = list(passages)
    groups = {}
    for number, start in enumerate(range(0, len(names), _GROUP_SIZE), 1):
        groups[f"group{number}"] = names[start : start + _GROUP_SIZE]
    questions = {group: _choice_question(members) for group, members in groups.items()}
    (answers,) = ask([Prompt(query, passages, questions)])

    scores: dict[str, float] = {}
    winners = {}
    for group, members in groups.items():
        group_chances = _probabilities(answers[group])
        for name in members:
            scores[name] = group_chances[name]
        winner = max(members, key=lambda name: scores[name])
        winners[winner] = passages[winner]

    final_chances, signals = _ask_for_best(ask, query, winners, names)
    for name in winners:
        scores[name] = 1 + final_chances[name]
    return ScoreResult(0, [scores[name] for name in names], signals=signals)


def _cascade(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    """Score every passage by `list`, and the best again by `pair`."""

    def by_list(requests: Sequence[Request]) -> list[ScoreResult]:
        return [_list(ask, query, requests[0].docs)]

    def by_pair(requests: Sequence[Request]) -> list[ScoreResult]:
        return [_pair(ask, query, requests[0].docs)]

    (result,) = cascade(by_list, by_pair, [Request(query, docs)])
    return result


@dataclass(frozen=True)
class Strategy:
    forward: Callable[[Ask, str, Sequence[str]], ScoreResult]
    """Scores the passages in the order given."""
    forms: frozenset[Form]
    """The forms of question that the judge must be able to answer."""
    low: float = 0.0
    high: float = 1.0
    reads: int | None = None
    """How many passages the judge sees, if not all."""

    def score(self, ask: Ask, query: str, docs: Sequence[str], *, reverse: bool) -> ScoreResult:
        """Return the scores in input order. With `reverse`, the passages are sent last first and named afresh."""
        if not reverse:
            return self.forward(ask, query, docs)
        # Only the passages that the judge sees are reversed, so that it sees the same ones.
        seen = len(docs[: self.reads])
        order = [*reversed(range(seen)), *range(seen, len(docs))]
        result = self.forward(ask, query, [docs[index] for index in order])

        # A reversal undoes itself, so the same `order` leads back to the input's.
        scores = [result.scores[index] for index in order]
        signals = dict(result.signals or {})
        if signals.get("pick", -1) >= 0:
            signals["pick"] = order[int(signals["pick"])]
        return result._replace(scores=scores, signals=signals or None)


STRATEGIES: dict[StrategyName, Strategy] = {
    "pair": Strategy(_pair, frozenset({"yes-no"})),
    "list": Strategy(_list, frozenset({"yes-no"})),
    "rubric": Strategy(_rubric, frozenset({"rubric"})),
    "choice": Strategy(_choice, frozenset({"choice", "yes-no"})),
    "duel": Strategy(_duel, frozenset({"choice"}), low=-float("inf"), high=_DUELLISTS - 1, reads=_DUELLISTS),
    "tournament": Strategy(_tournament, frozenset({"choice", "yes-no"}), high=2),
    "cascade": Strategy(_cascade, frozenset({"yes-no"}), high=2),
}
