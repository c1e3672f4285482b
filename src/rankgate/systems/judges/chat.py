"""Any OpenAI-compatible chat endpoint as a judge."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from rankgate.backends.questions import Answer, Prompt, Question, to_unit_interval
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
class ChatModel:
    """A chat model, and how its server wants to be asked."""

    name: str
    dialect: Dialect
    thinking: bool | None = None
    """None leaves it to the server."""
    providers: Sequence[str] | None = None

    def request(self, system: str, user: str, max_tokens: int, **options: Any) -> dict[str, Any]:
        """Return the body of a call with these two messages."""
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        body: dict[str, Any] = {"model": self.name, "messages": messages, **options}
        is_openai = self.dialect == "openai"

        thinking = self.thinking
        if is_openai and _OPENAI_WITHOUT_REASONING.match(self.name) and not thinking:
            thinking = False  # Such a model refuses even to be told so.
        elif thinking is not None:
            body |= self._thinking_fields(thinking)
        elif self.dialect in ("openai", "deepseek"):
            # Their models may think unless they are told not to, and then give no logprobs.
            thinking = not options.get("logprobs")
            if not thinking:
                body |= self._thinking_fields(False)

        limit_field = "max_completion_tokens" if is_openai else "max_tokens"
        if thinking:
            body[limit_field] = max_tokens + _THINKING_TOKENS
        else:
            body[limit_field] = max_tokens
            body["temperature"] = 0
        if self.providers:
            # Without require_parameters, a provider that has no logprobs silently ignores the request for them.
            body["provider"] = {"order": self.providers, "allow_fallbacks": False, "require_parameters": True}
        return body

    def _thinking_fields(self, thinking: bool) -> dict[str, Any]:
        """Return the fields that turn thinking on or off in this dialect."""
        if self.dialect == "deepseek":
            return {"thinking": {"type": "enabled" if thinking else "disabled"}}
        effort = "medium" if thinking else "none"
        if self.dialect == "openrouter":
            return {"reasoning": {"effort": effort}}
        return {"reasoning_effort": effort}


def ask_first_token(post: Post, model: ChatModel, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
    """Make one call for each question, and read its answer from the first token's alternatives."""
    calls = []
    asked = []
    for index, prompt in enumerate(prompts):
        for name, question in prompt.questions.items():
            calls.append(_first_token_call(model, prompt, question))
            asked.append((index, name))

    answers: list[dict[str, Answer]] = [{} for _ in prompts]
    for (index, name), answer in zip(asked, post(calls), strict=True):
        answers[index][name] = answer
    return answers


def ask_json(post: Post, model: ChatModel, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
    """Make one call for each prompt, which answers all of its questions with numbers."""
    return post([_json_call(model, prompt) for prompt in prompts])


def _first_token_call(model: ChatModel, prompt: Prompt, question: Question) -> Call:
    words = _answer_words(question)
    meanings = " ".join(f"{word}: {question.options[option]}" for word, option in words.items())
    system = f"Answer with one word: {' or '.join(words)}."
    user = f"{prompt.text}\n\n{question.text} {meanings}"
    body = model.request(system, user, _MIN_TOKENS, logprobs=True, top_logprobs=10)
    return body, partial(_read_first_token, question)


def _json_call(model: ChatModel, prompt: Prompt) -> Call:
    distinct_scales = dict.fromkeys(_describe_scale(question) for question in prompt.questions.values())
    scales = " ".join(distinct_scales)
    keys = "\n".join(f'"{name}": {question.text}' for name, question in prompt.questions.items())
    system = f"Reply with one JSON object that has an integer for every key asked for. {scales}"
    user = f"{prompt.text}\n\nKeys:\n{keys}"
    max_tokens = max(600, 20 * len(prompt.questions))
    body = model.request(system, user, max_tokens, response_format={"type": "json_object"})
    return body, partial(_read_json, prompt)


def _answer_words(question: Question) -> dict[str, str]:
    """Return the words that the model may answer with, and the option that each stands for."""
    levels = [str(level) for level in range(len(question.options))]
    words = ["yes", "no"] if question.form == "yes-no" else levels
    return dict(zip(words, question.options, strict=True))


def _describe_scale(question: Question) -> str:
    if question.form == "yes-no":
        return (
            f"100 means: {question.options['true']} 0 means: {question.options['false']} Use the whole range."
        )
    return " ".join(f"{level} means: {meaning}" for level, meaning in enumerate(question.options.values()))


def _read_first_token(question: Question, reply: Any) -> Answer:
    logprobs = reply["choices"][0].get("logprobs")
    if not logprobs:
        raise ValueError("no logprobs came back; pin a provider that has them, or use `answers: json`")
    words = _answer_words(question)
    mass = dict.fromkeys(question.options, 0.0)
    first_token = logprobs["content"][0]
    for alternative in first_token["top_logprobs"]:
        # "Yes", " yes" and "yes" are different tokens for one answer.
        option = words.get(alternative["token"].strip().lower())
        if option:
            mass[option] += math.exp(alternative["logprob"])
    total = sum(mass.values())
    if not total:
        raise ValueError(f"the first token is none of {', '.join(words)}")
    return Answer.of(question, {option: share / total for option, share in mass.items()})


def _read_json(prompt: Prompt, reply: Any) -> dict[str, Answer]:
    choice = reply["choices"][0]
    if choice.get("finish_reason") == "length":
        raise ValueError("the model ran out of tokens; set `thinking`, or raise the limit in `args`")
    text = choice["message"]["content"].strip()
    without_code_fence = re.sub(r"^```\w*|```$", "", text)
    values = json.loads(without_code_fence)
    answers = {}
    for name, question in prompt.questions.items():
        highest = 100 if question.form == "yes-no" else len(question.options) - 1
        answers[name] = Answer(to_unit_interval(values[name], highest))
    return answers
