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
_DUELLISTS, _GROUP = 10, 5


def _labelled(docs: Sequence[str]) -> dict[str, str]:
    return {f"p{number:02}": doc for number, doc in enumerate(docs, 1)}


def _holds(subject: str) -> Question:
    return Question("yes-no", f"Does {subject} hold {_NEEDED}?", YES_NO)


def _best_of(names: Sequence[str], *, or_none: bool = True) -> Question:
    none = {_NONE: f"None of these passages holds {_NEEDED}."} if or_none else {}
    return Question(
        "choice", f"Which of {', '.join(names)} best supplies {_NEEDED}?", dict.fromkeys(names) | none
    )


def _shares(answer: Answer) -> dict[str, float]:
    assert answer.probabilities
    return answer.probabilities


def _pair(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    answers = ask([Prompt(query, doc, {"answer": _holds("the passage")}) for doc in docs])
    return ScoreResult(0, [each["answer"].value for each in answers])


def _each(question: Callable[[str], Question]) -> Callable[[Ask, str, Sequence[str]], ScoreResult]:
    def strategy(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
        passages = _labelled(docs)
        (answers,) = ask([Prompt(query, passages, {name: question(f"passage {name}") for name in passages})])
        return ScoreResult(0, [answers[name].value for name in passages])

    return strategy


_list = _each(_holds)
_rubric = _each(lambda subject: Question("rubric", f"How much of {_NEEDED} does {subject} supply?", RUBRIC))


def _final(
    ask: Ask, query: str, passages: dict[str, str], everyone: list[str]
) -> tuple[dict[str, float], dict[str, float]]:
    """Each passage's chance of being the best, and what the judge says of the list as a whole."""
    (answers,) = ask(
        [Prompt(query, passages, {"best": _best_of(list(passages)), "any": _holds("any of the passages")})]
    )
    shares = _shares(answers["best"])
    pick = max(shares, key=shares.__getitem__)
    signals = {
        "none": shares[_NONE],
        "any": answers["any"].value,
        "confidence": answers["best"].confidence or 0.0,
    }
    return shares, signals | {"pick": -1 if pick == _NONE else everyone.index(pick)}


def _choice(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    passages = _labelled(docs)
    shares, signals = _final(ask, query, passages, list(passages))
    return ScoreResult(0, [shares[name] for name in passages], signals=signals)


def _duel(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    passages = _labelled(docs[:_DUELLISTS])
    duels = {f"{a}_{b}": _best_of([a, b], or_none=False) for a, b in combinations(passages, 2)}
    totals = dict.fromkeys(passages, 0.0)
    for name, answer in ask([Prompt(query, passages, duels)])[0].items() if duels else ():
        first, second = duels[name].options
        totals[first] += _shares(answer)[first]
        totals[second] += 1 - _shares(answer)[first]
    return ScoreResult(
        0, [*totals.values(), *(-float(rank) for rank in range(len(passages) + 1, len(docs) + 1))]
    )


def _tournament(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    passages = _labelled(docs)
    names = list(passages)
    groups = {
        f"group{start // _GROUP + 1}": names[start : start + _GROUP] for start in range(0, len(names), _GROUP)
    }
    (answers,) = ask(
        [Prompt(query, passages, {group: _best_of(members) for group, members in groups.items()})]
    )
    scores = {name: _shares(answers[group])[name] for group, members in groups.items() for name in members}
    winners = [max(members, key=scores.__getitem__) for members in groups.values()]
    shares, signals = _final(ask, query, {name: passages[name] for name in winners}, names)
    return ScoreResult(
        0, [1 + shares[name] if name in winners else scores[name] for name in names], signals=signals
    )


def _cascade(ask: Ask, query: str, docs: Sequence[str]) -> ScoreResult:
    (result,) = cascade(
        lambda asked: [_list(ask, query, asked[0].docs)],
        lambda asked: [_pair(ask, query, asked[0].docs)],
        [Request(query, docs)],
    )
    return result


@dataclass(frozen=True)
class Strategy:
    forward: Callable[[Ask, str, Sequence[str]], ScoreResult]
    forms: frozenset[Form]
    low: float = 0.0
    high: float = 1.0
    reads: int | None = None
    """How many passages the judge sees, if not all."""

    def score(self, ask: Ask, query: str, docs: Sequence[str], *, reverse: bool) -> ScoreResult:
        """Reversed, the same passages are sent last first and labelled afresh; scores come back in input order."""
        if not reverse:
            return self.forward(ask, query, docs)
        read = len(docs[: self.reads])
        order = [*reversed(range(read)), *range(read, len(docs))]
        result = self.forward(ask, query, [docs[index] for index in order])
        signals = dict(result.signals or {})
        if signals.get("pick", -1) >= 0:
            signals["pick"] = order[int(signals["pick"])]
        return result._replace(scores=[result.scores[index] for index in order], signals=signals or None)


STRATEGIES: dict[StrategyName, Strategy] = {
    "pair": Strategy(_pair, frozenset({"yes-no"})),
    "list": Strategy(_list, frozenset({"yes-no"})),
    "rubric": Strategy(_rubric, frozenset({"rubric"})),
    "choice": Strategy(_choice, frozenset({"choice", "yes-no"})),
    "duel": Strategy(_duel, frozenset({"choice"}), -float("inf"), _DUELLISTS - 1, _DUELLISTS),
    "tournament": Strategy(_tournament, frozenset({"choice", "yes-no"}), high=2),
    "cascade": Strategy(_cascade, frozenset({"yes-no"}), high=2),
}
