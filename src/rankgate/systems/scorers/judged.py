"""Scorers made of a judge and a strategy: Jev, a chat endpoint, or a local causal model."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from rankgate.backends.calls import QueryFailedError, Request, ScoreResult
from rankgate.backends.checkpoints.checkpoint import needs_local_extra
from rankgate.backends.local.settings import NOISE
from rankgate.backends.price import Meter
from rankgate.backends.questions import Answer, Ask, Prompt
from rankgate.config import OneOrMore
from rankgate.systems.judges import chat, jev
from rankgate.systems.judges.strategies import STRATEGIES, StrategyName
from rankgate.systems.live import ScorerSettings, Traits
from rankgate.systems.remote import Call, Post, Remote, RemoteSettings
from rankgate.systems.scorers.pretrained import Checkpointed, CheckpointSettings
from rankgate.systems.scorers.scorer import Scorer

if TYPE_CHECKING:
    from rankgate.backends.local.fields import FieldJudge


class JudgedSettings(ScorerSettings):
    strategy: StrategyName = "pair"
    reversed: bool = False


class JudgedScorer(Scorer):
    settings: JudgedSettings
    engine = (
        "systems/judges/*.py",
        "backends/questions.py",
        "backends/local/fields.py",
        "backends/checkpoints/checkpoint.py",
        "backends/checkpoints/loading.py",
    )

    def judged_traits(self, noise: float, *, stated: bool = False) -> Traits:
        """Return the traits that follow from the strategy.

        `stated` numbers are what a model writes down, which is no claim to be a probability.
        """
        name = self.settings.strategy
        strategy = STRATEGIES[name]
        return Traits(
            pointwise=name == "pair",
            low=strategy.low,
            high=strategy.high,
            probabilities=name in ("pair", "list") and not stated,
            noise=self.noise(noise * (3 if name == "duel" else 1)),
            confidence=name in ("choice", "tournament"),
        )

    def judge(self, ask: Ask, request: Request) -> ScoreResult:
        strategy = STRATEGIES[self.settings.strategy]
        result = strategy.score(ask, request.query, request.docs, reverse=self.settings.reversed)
        return result._replace(probabilities=result.scores if self.traits.probabilities else None)


class RemoteJudgeSettings(JudgedSettings, RemoteSettings):
    transport = RemoteSettings.transport


class RemoteJudge(JudgedScorer, Remote):
    settings: RemoteJudgeSettings

    def poster(self, query: str, meter: Meter) -> Post:
        post = super().poster(query, meter)

        def post_with_args(calls: Sequence[Call]) -> list[Any]:
            return post([(self.settings.with_args(body), read) for body, read in calls])

        return post_with_args

    def calls_per(self, prompt: Prompt) -> int:
        return 1

    def calls_for(self, request: Request) -> tuple[int, int]:
        """Return the calls and bytes, found by playing the strategy through with an undecided judge."""
        asked: list[Prompt] = []

        def undecided(prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
            asked.extend(prompts)
            return [_undecided_answers(prompt) for prompt in prompts]

        if request.docs:
            self.judge(undecided, request)
        total_calls = 0
        total_bytes = 0
        for prompt in asked:
            calls = self.calls_per(prompt)
            questions = str(list(prompt.questions.values()))
            total_calls += calls
            total_bytes += calls * len(prompt.text) + len(questions)
        return total_calls, total_bytes


def _undecided_answers(prompt: Prompt) -> dict[str, Answer]:
    """Return an answer to each question that gives all its options the same probability."""
    answers = {}
    for name, question in prompt.questions.items():
        probabilities = dict.fromkeys(question.options, 1 / len(question.options))
        answers[name] = Answer.of(question, probabilities)
    return answers


class JevSettings(RemoteJudgeSettings):
    model: str = "jev-latest"


class Jev(RemoteJudge):
    settings_type = JevSettings
    settings: JevSettings

    @property
    def url(self) -> str:
        return self.settings.url or "https://api.typesafe.ai/v1/systemone"

    @property
    def traits(self) -> Traits:
        """Its answers have two decimals, and the same call has been seen to move by 0.15."""
        return self.judged_traits(0.15)

    def ask(self, request: Request, post: Post) -> ScoreResult:
        return self.judge(partial(jev.ask, post, self.settings.model), request)


class ChatSettings(RemoteJudgeSettings):
    model: str
    answers: Literal["logprobs", "json"] = "logprobs"
    provider: OneOrMore[str] | None = None
    thinking: bool | None = None
    dialect: chat.Dialect | None = None

    @property
    def endpoint(self) -> str:
        return self.url or "https://openrouter.ai/api/v1/chat/completions"

    @property
    def chat_model(self) -> chat.ChatModel:
        return chat.ChatModel(self.model, self._choose_dialect(), self.thinking, self.provider)

    def _choose_dialect(self) -> chat.Dialect:
        host = urlsplit(self.endpoint).hostname or ""
        if self.dialect:
            return self.dialect
        for host_pattern, dialect in chat.DIALECT_OF_HOST.items():
            if re.fullmatch(host_pattern, host):
                return dialect
        return "openrouter" if self.provider else "compatible"

    @model_validator(mode="after")
    def _can_answer(self) -> Self:
        if "choice" in STRATEGIES[self.strategy].forms:
            raise ValueError(
                f"a chat model gives no probabilities over passages, which {self.strategy} needs"
            )
        if self.thinking and self.answers == "logprobs":
            raise ValueError("a model that thinks first has no first token to read; set `answers: json`")
        if self.provider and self.chat_model.dialect != "openrouter":
            raise ValueError("only OpenRouter takes a `provider`")
        return self


class Chat(RemoteJudge):
    settings_type = ChatSettings
    settings: ChatSettings

    @property
    def url(self) -> str:
        return self.settings.endpoint

    @property
    def traits(self) -> Traits:
        return self.judged_traits(0.05, stated=self.settings.answers == "json")

    def calls_per(self, prompt: Prompt) -> int:
        return 1 if self.settings.answers == "json" else len(prompt.questions)

    def ask(self, request: Request, post: Post) -> ScoreResult:
        ask = chat.ask_json if self.settings.answers == "json" else chat.ask_first_token
        return self.judge(partial(ask, post, self.settings.chat_model), request)


class LocalJudgeSettings(JudgedSettings, CheckpointSettings):
    operational = CheckpointSettings.operational


class LocalJudge(JudgedScorer, Checkpointed):
    settings_type = LocalJudgeSettings
    settings: LocalJudgeSettings

    @property
    def traits(self) -> Traits:
        return self.judged_traits(NOISE[self.settings.precision])

    @cached_property
    def model(self) -> FieldJudge:
        with needs_local_extra():
            from rankgate.backends.local.fields import FieldJudge
        return FieldJudge(self.checkpoint.require_complete(), self.settings)

    def load(self) -> None:
        _ = self.model

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        for position, request in enumerate(requests):
            try:
                yield self.judge(self.model, request)._replace(position=position)
            except QueryFailedError as error:
                raise self.failure([(request, error)]) from None
