"""A causal model as a judge: it reads the prompt once, and each field of a JSON answer continues from there."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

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


Row: TypeAlias = tuple[int, ...]
"""Tokens that the model reads as if they came straight after the prompt."""


class Field(NamedTuple):
    """One question as a field of the JSON answer, like `"p01": true`. Its labels are its allowed values."""

    stem: list[int]
    """The field's key, and all that its labels have in common."""
    endings: list[list[int]]
    """What tells each label apart: its next token, or all the rest if two labels share that."""

    def rows(self) -> list[Row]:
        """Return, for each label, what the model must read to predict every token of its ending."""
        return [(*self.stem, *ending[:-1]) for ending in self.endings]


class FieldJudge:
    def __init__(self, folder: Path, settings: DeviceSettings) -> None:
        self.network, self.tokenizer, _ = load_pretrained(transformers.AutoModelForCausalLM, folder, settings)
        if not self.tokenizer.chat_template:
            raise RankgateError(f"'{settings.model}' has no chat template", "Use an instruction-tuned model.")

    def __call__(self, prompts: Sequence[Prompt]) -> list[dict[str, Answer]]:
        return [self._answer(prompt) for prompt in prompts]

    def _answer(self, prompt: Prompt) -> dict[str, Answer]:
        fields = [self.field(name, question) for name, question in prompt.questions.items()]
        per_field = self.probabilities(self.encode(prompt), fields)
        answers = {}
        for (name, question), probabilities in zip(prompt.questions.items(), per_field, strict=True):
            per_option = dict(zip(question.options, probabilities, strict=True))
            answers[name] = Answer.of(question, per_option)
        return answers

    def encode(self, prompt: Prompt) -> list[int]:
        """Return the tokens of the chat, up to the brace that opens the model's answer."""
        turns = [
            {"role": "system", "content": _system_message(prompt)},
            {"role": "user", "content": prompt.text},
        ]
        chat = self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        return self._tokens(chat + "{\n")

    def field(self, name: str, question: Question) -> Field:
        """Return the tokens of the question's key and labels."""
        lines = []
        for option in question.options:
            label = option if question.form == "yes-no" else json.dumps(option)
            # Key and label are tokenised together, because a label's first token takes the space before it.
            lines.append(self._tokens(f'  "{name}": {label}'))

        stem_length = _common_prefix_length(lines)
        next_tokens = [tokens[stem_length] for tokens in lines]
        if len(set(next_tokens)) == len(lines):
            endings = [[token] for token in next_tokens]
        else:
            endings = [tokens[stem_length:] for tokens in lines]
        return Field(lines[0][:stem_length], endings)

    @torch.inference_mode()
    def probabilities(self, prompt: list[int], fields: Sequence[Field]) -> list[list[float]]:
        """Return, for each field, a softmax over its labels."""
        all_rows = []
        for field in fields:
            all_rows += field.rows()
        rows = list(dict.fromkeys(all_rows))
        longest = max(len(row) for row in rows)
        room = self.network.config.max_position_embeddings
        if len(prompt) + longest > room:
            raise QueryFailedError(
                f"a prompt of {len(prompt):,} tokens is past the model's {room:,}; lower max_chars"
            )

        cache = self.network.base_model(self._tensor([prompt]), use_cache=True).cache
        rows_at_once = max(1, _CONTINUATION_TOKENS // longest)
        hidden_of_row: dict[Row, torch.Tensor] = {}
        for start in range(0, len(rows), rows_at_once):
            chunk = rows[start : start + rows_at_once]
            hidden = self._continue(cache, len(prompt), chunk)
            hidden_of_row.update(zip(chunk, hidden, strict=True))

        per_field = []
        for field in fields:
            hidden = [hidden_of_row[row] for row in field.rows()]
            per_field.append(self._softmax(field, hidden))
        return per_field

    def _continue(self, cache: Any, prompt_length: int, rows: Sequence[Row]) -> Sequence[torch.Tensor]:
        """Return each row's hidden states, (tokens, width), from one pass over all rows laid end to end."""
        tokens: list[int] = []
        positions: list[int] = []
        row_of_token: list[int] = []
        for number, row in enumerate(rows):
            tokens += row
            positions += range(prompt_length, prompt_length + len(row))
            row_of_token += [number] * len(row)

        mask = self._attention_mask(prompt_length, self._tensor(row_of_token))
        output = self.network.base_model(
            self._tensor([tokens]),
            attention_mask=mask[None, None],
            position_ids=self._tensor([positions]),
            cache=cache,
        )
        cache.crop(-len(tokens))  # The next rows must find only the prompt in it.
        row_lengths = [len(row) for row in rows]
        return list(output.last_hidden_state[0].split(row_lengths))

    def _attention_mask(self, prompt_length: int, row_of_token: torch.Tensor) -> torch.Tensor:
        """Return a mask, (tokens, prompt + tokens), by which a token sees the prompt and its own row so far."""
        sees_own_row = (row_of_token[:, None] == row_of_token).tril()
        sees = row_of_token.new_ones(len(row_of_token), prompt_length).bool()  # The whole prompt.
        sees = torch.cat([sees, sees_own_row], dim=1)
        dtype = self.network.dtype
        return torch.zeros_like(sees, dtype=dtype).masked_fill(~sees, torch.finfo(dtype).min)

    def _softmax(self, field: Field, hidden: Sequence[torch.Tensor]) -> list[float]:
        """Return the probability of each of the field's labels, given the hidden states of its rows."""
        head = self.network.get_output_embeddings()
        if all(len(ending) == 1 for ending in field.endings):
            # Every label's row is then the stem, and only the labels' own logits are needed.
            label_tokens = [ending[0] for ending in field.endings]
            end_of_stem = hidden[0][-1]
            logits = head.weight[label_tokens].float() @ end_of_stem.float()
        else:
            logits = self._log_probabilities(head, field.endings, hidden)
        return list(logits.cpu().double().softmax(-1).tolist())

    def _log_probabilities(
        self, head: Any, endings: Sequence[list[int]], hidden: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        """Return each ending's log probability, which is the sum of those of its tokens."""
        states = []
        tokens = []
        for row_states, ending in zip(hidden, endings, strict=True):
            states.append(row_states[-len(ending) :])  # The state before each token of the ending.
            tokens += ending
        over_vocabulary = head(torch.cat(states)).float().log_softmax(-1)  # (tokens, vocabulary)
        per_token = over_vocabulary.gather(1, self._tensor(tokens)[:, None])  # (tokens, 1)
        per_ending = per_token.split([len(ending) for ending in endings])
        return torch.stack([steps.sum() for steps in per_ending])

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, device=self.network.device)

    def _tokens(self, text: str) -> list[int]:
        encoded = self.tokenizer(well_formed(text), add_special_tokens=False, verbose=False)
        return list(encoded["input_ids"])


def _system_message(prompt: Prompt) -> str:
    """Return the instruction, the questions, and once each, what their options mean."""
    lines = ["Classify these attributes of the user's message, as JSON."]
    meanings = {}
    for name, question in prompt.questions.items():
        lines.append(f'  "{name}": {question.text}')
        for option, meaning in question.options.items():
            if meaning:
                meanings[option] = meaning
    for option, meaning in meanings.items():
        lines.append(f"{option}: {meaning}")
    return "\n".join(lines)


def _common_prefix_length(sequences: Sequence[list[int]]) -> int:
    length = 0
    for tokens in zip(*sequences, strict=False):
        if len(set(tokens)) != 1:
            break
        length += 1
    return length
