"""A causal model as a judge: it reads the prompt once, and each field of a JSON answer continues from there."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from rankgate.backends.calls import QueryFailedError
from rankgate.backends.checkpoints.loading import load_pretrained
from rankgate.backends.local.settings import DeviceSettings
from rankgate.backends.local.tokens import well_formed
from rankgate.backends.questions import Answer, Prompt, Question
from rankgate.errors import RankgateError

_CONTINUATION_TOKENS = 1024
"""How many go through the model at once. Fields never see each other, so this changes no answer."""


class Field(NamedTuple):
    stem: list[int]
    """The field's key, and all that its labels have in common."""
    endings: list[list[int]]
    """What tells each label apart: its next token, or all the rest if two labels share that."""


class FieldJudge:
    def __init__(self, folder: Path, settings: DeviceSettings) -> None:
        self.network, self.tokenizer, _ = load_pretrained(transformers.AutoModelForCausalLM, folder, settings)
        if not self.tokenizer.chat_template:
            raise RankgateError(f"'{settings.model}' has no chat template", "Use an instruction-tuned model.")

    def __call__(self, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
        answers = []
        for prompt in prompts:
            fields = [self.field(name, question) for name, question in prompt.questions.items()]
            shares = self.probabilities(self.encode(prompt), fields)
            answers.append({
                name: Answer.of(question, dict(zip(question.options, each, strict=True)))
                for (name, question), each in zip(prompt.questions.items(), shares, strict=True)
            })  # fmt: skip
        return answers

    def encode(self, prompt: Prompt) -> list[int]:
        questions = prompt.questions
        meanings = {
            option: text for each in questions.values() for option, text in each.options.items() if text
        }
        system = [
            "Classify these attributes of the user's message, as JSON.",
            *(f'  "{name}": {question.text}' for name, question in questions.items()),
            *(f"{option}: {text}" for option, text in meanings.items()),
        ]
        turns = [{"role": "system", "content": "\n".join(system)}, {"role": "user", "content": prompt.text}]
        return self._tokens(
            self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True) + "{\n"
        )

    def field(self, name: str, question: Question) -> Field:
        """Key and label are tokenised together, because a label's first token takes the space before it."""
        labels = (option if question.form == "yes-no" else json.dumps(option) for option in question.options)
        whole = [self._tokens(f'  "{name}": {label}') for label in labels]
        shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*whole, strict=False))))
        distinct = len({tokens[shared] for tokens in whole}) == len(whole)
        return Field(
            whole[0][:shared], [tokens[shared : shared + 1 if distinct else None] for tokens in whole]
        )

    @torch.inference_mode()
    def probabilities(self, prompt: list[int], fields: Sequence[Field]) -> list[list[float]]:
        """For each field, a softmax over its labels."""
        rows = list(
            dict.fromkeys((*field.stem, *ending[:-1]) for field in fields for ending in field.endings)
        )
        longest, room = max(map(len, rows)), self.network.config.max_position_embeddings
        if len(prompt) + longest > room:
            raise QueryFailedError(
                f"a prompt of {len(prompt):,} tokens is past the model's {room:,}; lower max_chars"
            )
        cache = self.network.base_model(self._tensor([prompt]), use_cache=True).cache
        size = max(1, _CONTINUATION_TOKENS // longest)
        hidden: dict[tuple[int, ...], torch.Tensor] = {}
        for start in range(0, len(rows), size):
            chunk = rows[start : start + size]
            hidden |= dict(zip(chunk, self._continue(cache, len(prompt), chunk), strict=True))
        return [
            self._softmax(field, [hidden[(*field.stem, *ending[:-1])] for ending in field.endings])
            for field in fields
        ]

    def _continue(self, cache: Any, start: int, rows: Sequence[tuple[int, ...]]) -> Sequence[torch.Tensor]:
        """All rows in one pass. The mask lets each see the prompt and its own earlier tokens."""
        owner = self._tensor([number for number, row in enumerate(rows) for _ in row])
        sees = torch.cat([owner.new_ones(len(owner), start).bool(), (owner[:, None] == owner).tril()], dim=1)
        mask = torch.zeros_like(sees, dtype=self.network.dtype).masked_fill(
            ~sees, torch.finfo(self.network.dtype).min
        )
        output = self.network.base_model(
            self._tensor([[token for row in rows for token in row]]),
            attention_mask=mask[None, None],
            position_ids=self._tensor([[start + step for row in rows for step in range(len(row))]]),
            cache=cache,
        )
        cache.crop(-len(owner))
        return list(output.last_hidden_state[0].split(list(map(len, rows))))

    def _softmax(self, field: Field, hidden: Sequence[torch.Tensor]) -> list[float]:
        head = self.network.get_output_embeddings()
        if all(len(ending) == 1 for ending in field.endings):
            logits = head.weight[[ending[0] for ending in field.endings]].float() @ hidden[0][-1].float()
        else:
            states = torch.cat(
                [rows[-len(ending) :] for rows, ending in zip(hidden, field.endings, strict=True)]
            )
            wanted = self._tensor([[token] for ending in field.endings for token in ending])
            steps = (
                head(states).float().log_softmax(-1).gather(1, wanted).split(list(map(len, field.endings)))
            )
            logits = torch.stack([step.sum() for step in steps])
        return list(logits.cpu().double().softmax(-1).tolist())

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, device=self.network.device)

    def _tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(well_formed(text), add_special_tokens=False, verbose=False)["input_ids"])
