"""TypeSafe Jev (System One) as a judge."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from rankgate.backends.questions import YES_NO, Answer, Prompt, Question, unit
from rankgate.systems.remote import Call, Post

_TYPES = {"yes-no": "noul", "rubric": "score", "choice": "choice"}


def ask(post: Post, model: str | None, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
    states = (
        {"query": p.query, "passage" if isinstance(p.passages, str) else "passages": p.passages}
        for p in prompts
    )
    return post(
        [_call(model, state, prompt.questions) for state, prompt in zip(states, prompts, strict=True)]
    )


def ask_together(
    post: Post, model: str | None, queries: Sequence[str], docs: Sequence[str]
) -> dict[str, Answer]:
    """Several queries over one set of passages, in a single call."""
    asked = {f"q{number}": query for number, query in enumerate(queries, 1)}
    passages = {f"p{number:02}": doc for number, doc in enumerate(docs, 1)}
    questions = {
        f"{query}_{doc}": Question(
            "yes-no", f"Does passage {doc} hold what is needed to answer query {query}?", YES_NO
        )
        for query in asked
        for doc in passages
    }
    return dict(post([_call(model, {"queries": asked, "passages": passages}, questions)])[0])


def _call(model: str | None, state: dict[str, Any], questions: dict[str, Question]) -> Call:
    sent = {
        name: {
            "type": _TYPES[question.form],
            "instructions": question.text,
            "criteria": list(question.options.values()) if question.form == "rubric" else question.options,
        }
        for name, question in questions.items()
    }
    return {"model": model, "state": state, "questions": sent}, partial(_read, questions)


def _read(questions: dict[str, Question], reply: Any) -> dict[str, Answer]:
    return {name: _answer(question, reply["answers"][name]) for name, question in questions.items()}


def _answer(question: Question, given: dict[str, Any]) -> Answer:
    if given["type"] != _TYPES[question.form]:
        raise ValueError(f"the judge answered with '{given['type']}'")
    if question.form == "yes-no":
        return Answer(unit(given["noul"]))
    if question.form == "choice":
        return Answer.of(question, given["probabilities"], given.get("confidence"))
    if not (given.get("legend") and given.get("probabilities")):
        return Answer(unit(given["score"], len(question.options) - 1))  # It is a level, not a share.
    levels = {text: level for level, text in question.options.items()}
    return Answer.of(question, {levels[given["legend"][key]]: p for key, p in given["probabilities"].items()})
