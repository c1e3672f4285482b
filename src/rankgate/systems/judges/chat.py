"""Any OpenAI-compatible chat endpoint as a judge."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from rankgate.backends.questions import Answer, Prompt, Question, unit
from rankgate.systems.remote import Call, Post

_MIN_TOKENS = 16
"""Some providers refuse a smaller `max_tokens`."""
_THINKING_TOKENS = 8192
"""A limit on a reply's tokens covers its reasoning too."""

Dialect = Literal["openrouter", "openai", "deepseek", "compatible"]
DIALECT_OF_HOST: dict[str, Dialect] = {
    r"(.+\.)?openrouter\.ai": "openrouter",
    r"(.+\.)?api\.openai\.com|.+\.(openai|cognitiveservices)\.azure\.com": "openai",
    r"api\.deepseek\.com": "deepseek",
}
_OPENAI_WITHOUT_REASONING = re.compile(r"(ft:)?(chat)?gpt-[34]|.*-chat-latest$")


@dataclass(frozen=True)
class Model:
    """A chat model, and how its server wants to be asked."""

    name: str
    dialect: Dialect
    thinking: bool | None = None
    """None leaves it to the server."""
    providers: Sequence[str] | None = None

    def request(self, system: str, user: str, max_tokens: int, **options: Any) -> dict[str, Any]:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        body: dict[str, Any] = {"model": self.name, "messages": messages, **options}
        thinking, openai = self.thinking, self.dialect == "openai"
        if openai and _OPENAI_WITHOUT_REASONING.match(self.name) and not thinking:
            thinking = False  # Such a model refuses even to be told so.
        elif thinking is not None:
            body |= self._switch(thinking)
        elif self.dialect in ("openai", "deepseek"):
            # Their models may think unless they are told not to, and then give no logprobs.
            thinking = not options.get("logprobs")
            body |= {} if thinking else self._switch(thinking)
        room = _THINKING_TOKENS if thinking else 0
        body["max_completion_tokens" if openai else "max_tokens"] = max_tokens + room
        if not thinking:
            body["temperature"] = 0
        if self.providers:
            # Without require_parameters, a provider that has no logprobs silently ignores the request for them.
            body["provider"] = {"order": self.providers, "allow_fallbacks": False, "require_parameters": True}
        return body

    def _switch(self, thinking: bool) -> dict[str, Any]:
        effort = "medium" if thinking else "none"
        if self.dialect == "deepseek":
            return {"thinking": {"type": "enabled" if thinking else "disabled"}}
        return (
            {"reasoning": {"effort": effort}}
            if self.dialect == "openrouter"
            else {"reasoning_effort": effort}
        )


def ask_first_token(post: Post, model: Model, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
    """One call for each question. The answer is read from the first token's alternatives."""

    def call(prompt: Prompt, question: Question) -> Call:
        words = _words(question)
        meanings = " ".join(f"{word}: {question.options[option]}" for word, option in words.items())
        system = f"Answer with one word: {' or '.join(words)}."
        user = f"{prompt.text}\n\n{question.text} {meanings}"
        body = model.request(system, user, _MIN_TOKENS, logprobs=True, top_logprobs=10)
        return body, partial(_read_token, question)

    answers = iter(
        post([call(prompt, question) for prompt in prompts for question in prompt.questions.values()])
    )
    return [{name: next(answers) for name in prompt.questions} for prompt in prompts]


def ask_json(post: Post, model: Model, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
    """One call for each prompt, which answers all of its questions with numbers."""

    def call(prompt: Prompt) -> Call:
        scales = " ".join(dict.fromkeys(_scale(question) for question in prompt.questions.values()))
        listed = "\n".join(f'"{name}": {question.text}' for name, question in prompt.questions.items())
        system = f"Reply with one JSON object that has an integer for every key asked for. {scales}"
        user, tokens = f"{prompt.text}\n\nKeys:\n{listed}", max(600, 20 * len(prompt.questions))
        body = model.request(system, user, tokens, response_format={"type": "json_object"})
        return body, partial(_read_json, prompt)

    return post([call(prompt) for prompt in prompts])


def _words(question: Question) -> dict[str, str]:
    words = ("yes", "no") if question.form == "yes-no" else map(str, range(len(question.options)))
    return dict(zip(words, question.options, strict=True))


def _scale(question: Question) -> str:
    if question.form == "yes-no":
        return (
            f"100 means: {question.options['true']} 0 means: {question.options['false']} Use the whole range."
        )
    return " ".join(f"{level} means: {meaning}" for level, meaning in enumerate(question.options.values()))


def _read_token(question: Question, reply: Any) -> Answer:
    if not reply["choices"][0].get("logprobs"):
        raise ValueError("no logprobs came back; pin a provider that has them, or use `answers: json`")
    words, mass = _words(question), dict.fromkeys(question.options, 0.0)
    for alternative in reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]:
        if option := words.get(alternative["token"].strip().lower()):
            mass[option] += math.exp(alternative["logprob"])
    if not (total := sum(mass.values())):
        raise ValueError(f"the first token is none of {', '.join(words)}")
    return Answer.of(question, {option: share / total for option, share in mass.items()})


def _read_json(prompt: Prompt, reply: Any) -> dict[str, Answer]:
    if reply["choices"][0].get("finish_reason") == "length":
        raise ValueError("the model ran out of tokens; set `thinking`, or raise the limit in `args`")
    values = json.loads(re.sub(r"^```\w*|```$", "", reply["choices"][0]["message"]["content"].strip()))
    return {
        name: Answer(unit(values[name], 100 if question.form == "yes-no" else len(question.options) - 1))
        for name, question in prompt.questions.items()
    }
