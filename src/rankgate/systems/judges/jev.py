"""TypeSafe Jev (System One) as a judge."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from rankgate.backends.questions import YES_NO, Answer, Prompt, Question, to_unit_interval
from rankgate.systems.remote import Call, Post

_QUESTION_TYPES = {"yes-no": "noul", "rubric": "score", "choice": "choice"}
"""Jev's name for each form of question."""


def ask(post: Post, model: str | None, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
    """Make one call for each prompt, which answers all of its questions."""
    calls = []
    for prompt in prompts:
        key = "passage" if isinstance(prompt.passages, str) else "passages"
        state = {"query": prompt.query, key: prompt.passages}
        calls.append(_call(model, state, prompt.questions))
    return post(calls)


def ask_together(
    post: Post, model: str | None, queries: Sequence[str], docs: Sequence[str]
) -> dict[str, Answer]:
    """Ask about several queries over one set of passages, in a single call. The answers have names like q1_p02."""
    named_queries = {f"q{number}": query for number, query in enumerate(queries, 1)}
    passages = {f"p{number:02}": doc for number, doc in enumerate(docs, 1)}
    questions = {}
    for query_name in named_queries:
        for passage_name in passages:
            text = f"Does passage {passage_name} hold what is needed to answer query {query_name}?"
            questions[f"{query_name}_{passage_name}"] = Question("yes-no", text, YES_NO)
    call = _call(model, {"queries": named_queries, "passages": passages}, questions)
    answers = post([call])[0]
    return dict(answers)


def _call(model: str | None, state: dict[str, Any], questions: dict[str, Question]) -> Call:
    """Return a call's body, and what reads its reply. `state` is Jev's word for what the judge reads."""
    sent = {name: _question_fields(question) for name, question in questions.items()}
    body = {"model": model, "state": state, "questions": sent}
    return body, partial(_read_answers, questions)


def _question_fields(question: Question) -> dict[str, Any]:
    criteria = list(question.options.values()) if question.form == "rubric" else question.options
    return {"type": _QUESTION_TYPES[question.form], "instructions": question.text, "criteria": criteria}


def _read_answers(questions: dict[str, Question], reply: Any) -> dict[str, Answer]:
    return {name: _read_answer(question, reply["answers"][name]) for name, question in questions.items()}


def _read_answer(question: Question, given: dict[str, Any]) -> Answer:
    if given["type"] != _QUESTION_TYPES[question.form]:
        raise ValueError(f"the judge answered with '{given['type']}'")
    if question.form == "yes-no":
        return Answer(to_unit_interval(given["noul"]))
    if question.form == "choice":
        return Answer.of(question, given["probabilities"], given.get("confidence"))
    if not (given.get("legend") and given.get("probabilities")):
        return Answer(
            to_unit_interval(given["score"], len(question.options) - 1)
        )  # It is a level, not a share.

    # The reply has keys of its own for the levels, and its legend gives the meaning of each.
    option_of_meaning = {meaning: option for option, meaning in question.options.items()}
    probabilities = {}
    for key, probability in given["probabilities"].items():
        meaning = given["legend"][key]
        probabilities[option_of_meaning[meaning]] = probability
    return Answer.of(question, probabilities)
