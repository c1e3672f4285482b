"""Language models that are asked about a pair, with the prompt that their makers trained them on.

The score is the logit of one answer over the other. The strings must stay exactly as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from rankgate.backends.checkpoints.loading import load_pretrained, loading, two_rows, widen_head
from rankgate.backends.local.classifier import require_one_score
from rankgate.backends.local.model import PaddedModel, no_room, token_cap
from rankgate.backends.local.packed import Packed, relevance
from rankgate.backends.local.settings import NOISE, PairSettings
from rankgate.backends.local.tokens import Encoded, Tokens, token_ids, well_formed
from rankgate.errors import RankgateError


class Causal(PaddedModel):
    """A causal model that reads a `prefix`, the pair and a `suffix`, and then would give one of two `answers`."""

    stock_batch_size = 8
    padding_side = "left"
    prefix: str
    suffix: tuple[str, ...]
    """Its pieces are tokenised one by one."""
    answers: tuple[str, str]
    """The one for an irrelevant passage comes first."""

    def __init__(self, folder: Path, settings: PairSettings, instruction: str | None) -> None:
        with loading(settings.model):
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        # A conversion to a classifier holds the difference of the answers' rows, and still needs the prompt.
        is_classifier = config.architectures[0].endswith("ForSequenceClassification")
        if is_classifier:
            auto_class = transformers.AutoModelForSequenceClassification
        else:
            auto_class = transformers.AutoModelForCausalLM
        self.network, self.tokenizer, unused_weights = load_pretrained(auto_class, folder, settings)
        _refuse_own_head(settings.model, unused_weights)
        if is_classifier:
            require_one_score(settings.model, config.num_labels)
            widen_head(self.network, config.num_labels)
            self.head = self.network.score
        else:
            self.head = _answer_head(self.network, self.tokenizer, self.answers, settings.model)

        self.instruction = instruction
        self.tolerance = NOISE[settings.precision]
        self.device = self.network.device
        self.context_length = config.get_text_config().max_position_embeddings
        self.max_tokens = token_cap(settings.max_tokens, 8192, self.context_length)
        self.prefix_tokens, *suffix_pieces = token_ids(self.tokenizer, [self.prefix, *self.suffix])
        self.suffix_tokens = np.concatenate(suffix_pieces)

    def _in_prompt(self, body: Tokens) -> Encoded:
        return {"input_ids": np.concatenate([self.prefix_tokens, body, self.suffix_tokens])}

    @torch.inference_mode()
    def forward(self, batch: Sequence[Encoded]) -> list[float]:
        inputs = self.pad(batch)
        # The padding is on the left, so each pair's positions count from its first real token.
        positions = (inputs["attention_mask"].cumsum(-1) - 1).clamp(min=0)
        hidden = self.network.base_model(**inputs, position_ids=positions, use_cache=False).last_hidden_state
        return relevance(self.head(hidden[:, -1]))

    def build_packed(self) -> Packed | None:
        return Packed.of(self.network, "lasttoken", self.head)


class Qwen3Reranker(Causal):
    prefix = (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
        'Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    )
    suffix = ("<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n",)
    answers = ("no", "yes")

    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        """Tokenise the pairs. Only the body is cut: the answer is read after the suffix, which must stay whole."""
        start = f"<Instruct>: {self.instruction}\n<Query>: {query}\n<Document>: "
        texts = [start + doc for doc in docs]
        without_passage, *bodies = token_ids(self.tokenizer, [start, *texts])
        room = self.max_tokens - len(self.prefix_tokens) - len(self.suffix_tokens)
        if len(without_passage) >= room:
            raise no_room(len(without_passage), room)
        return [self._in_prompt(body[:room]) for body in bodies]


class MxbaiRerankV2(Causal):
    prefix = (
        "<|im_start|>system\nYou are Qwen, created by Alibaba Cloud. You are a helpful assistant.<|im_end|>\n"
        "<|im_start|>user\n"
    )
    suffix = (
        "\n",
        "You are a search relevance expert who evaluates how well documents match search queries. For each "
        "query-document pair, carefully analyze the semantic relationship between them, then provide your "
        "binary relevance judgment (0 for not relevant, 1 for relevant).\nRelevance:",
        "<|im_end|>\n<|im_start|>assistant\n",
    )
    answers = ("0", "1")

    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        """Tokenise the pairs as its makers do: `max_tokens` is for the texts alone, and the query gets 3/4 at most."""
        instruction = f"instruction: {self.instruction}\n" if self.instruction else ""
        query_text = f"{instruction}query: {query}"
        doc_texts = [f"document: {doc}" for doc in docs]
        query_tokens, newline, *passages = token_ids(self.tokenizer, [query_text, "\n", *doc_texts])

        room = min(self.max_tokens, self.context_length - len(self.prefix_tokens) - len(self.suffix_tokens))
        query_tokens = query_tokens[: room * 3 // 4]
        pairs = []
        for passage in passages:
            body = np.concatenate([query_tokens, newline, passage])
            pairs.append(self._in_prompt(body[:room]))
        return pairs


class MonoT5Model(PaddedModel):
    stock_batch_size = 32

    def __init__(self, folder: Path, settings: PairSettings) -> None:
        self.network, self.tokenizer, _ = load_pretrained(
            transformers.AutoModelForSeq2SeqLM, folder, settings
        )
        self.device = self.network.device
        self.max_tokens = settings.max_tokens or 512
        head = _answer_head(self.network, self.tokenizer, ("false", "true"), settings.model)
        self.network.set_output_embeddings(head)

    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        """Tokenise the pairs. Its makers cut the whole text, so a long passage loses the closing "Relevant:" too."""
        texts = [well_formed(f"Query: {query} Document: {doc} Relevant:") for doc in docs]
        (without_passage,) = token_ids(self.tokenizer, [f"Query: {query} Document:"])
        used = len(without_passage) + 1  # The tokenizer adds a token that ends the text.
        if used >= self.max_tokens:
            raise no_room(used, self.max_tokens)
        rows = self.tokenizer(texts, truncation=True, max_length=self.max_tokens)["input_ids"]
        return [{"input_ids": np.array(ids, np.int64)} for ids in rows]

    @torch.inference_mode()
    def forward(self, batch: Sequence[Encoded]) -> list[float]:
        start = torch.full((len(batch), 1), self.network.config.decoder_start_token_id, device=self.device)
        logits = self.network(**self.pad(batch), decoder_input_ids=start, use_cache=False).logits
        return relevance(logits)


def _refuse_own_head(model: str, unused_weights: set[str]) -> None:
    """Raise if the checkpoint has weights that may be a head of its own, which would be left out of the score."""
    unexplained = sorted(name for name in unused_weights if "rotary" not in name and "lm_head" not in name)
    if unexplained:
        cause = f"'{model}' has weights that a language model has no use for, such as {unexplained[0]}"
        raise RankgateError(cause, "It may have a head of its own. Wrap its makers' code as a Python scorer.")


def _answer_head(network: Any, tokenizer: Any, answers: tuple[str, str], model: str) -> torch.nn.Linear:
    """Return an output layer that gives only the two answers' logits."""
    negative, positive = token_ids(tokenizer, answers)
    if len(negative) != 1 or len(positive) != 1:
        cause = f"'{model}' has no single tokens for '{answers[1]}' and '{answers[0]}'"
        raise RankgateError(cause, "It was not trained on this prompt. Check `kind`.")
    return two_rows(network.get_output_embeddings(), int(negative[0]), int(positive[0]))
