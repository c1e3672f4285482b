"""A checkpoint that states its own prompt, template or head, run by sentence-transformers' CrossEncoder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sentence_transformers
import torch
from sentence_transformers.base.modules import Transformer
from sentence_transformers.cross_encoder.modules import LogitScore
from sentence_transformers.sentence_transformer.modules import Pooling

from rankgate.backends.calls import Request
from rankgate.backends.checkpoints.loading import load_modules, loading, two_rows, widen_head
from rankgate.backends.local.batching import halving
from rankgate.backends.local.classifier import most_tokens, require_one_score
from rankgate.backends.local.model import TRIAL, PairModel, no_room, token_cap
from rankgate.backends.local.packed import Packed, packed_classifier, relevance
from rankgate.backends.local.runtime import Runtime
from rankgate.backends.local.settings import NOISE, PairSettings
from rankgate.backends.local.tokens import Encoded, well_formed
from rankgate.errors import RankgateError


class Modules(PairModel):
    def __init__(
        self, folder: Path, settings: PairSettings, instruction: str | None, runtime: Runtime | None = None
    ) -> None:
        self.library = library = load_modules(
            sentence_transformers.CrossEncoder, folder, runtime.for_export if runtime else settings
        )
        require_one_score(settings.model, library.num_labels)
        self.tokenizer, self.device, self.tolerance = (
            library.tokenizer,
            library.device,
            NOISE[settings.precision],
        )
        self._prompt = instruction or library.prompts.get(library.default_prompt_name)
        self._runtime, self._first = runtime, library[0] if isinstance(library[0], Transformer) else None
        self._templated = self._first is not None and "message" in self._first.modality_config
        if self._first:
            self.max_tokens = token_cap(
                settings.max_tokens, library.max_seq_length, most_tokens(library.model)
            )
            library.max_seq_length = self.max_tokens
            self._keep_scores_in_fp32()
        with loading(settings.model, "If it was trained on plain pairs, remove its chat template."):
            prompted, bare = (library.preprocess([("a", "b")], prompt=each) for each in (self._prompt, None))
        if instruction and torch.equal(prompted["input_ids"], bare["input_ids"]):
            raise RankgateError(
                f"the template of '{settings.model}' has no place for `instruction`", "Leave it out."
            )
        if runtime:
            self._hand_over(runtime, settings.model)
        self._most_pairs = runtime.most_pairs if runtime else None
        with loading(settings.model):
            self._predict([(TRIAL.query, TRIAL.docs[0])], 1)

    def stock(self, request: Request, batch_size: int | None) -> list[float]:
        return self._score([request], batch_size or self._most_pairs or 32)

    def together(self, requests: Sequence[Request], batch_size: int | None) -> list[float]:
        return self._score(
            requests, self._most_pairs or batch_size or (4 if self.device.type == "cpu" else 64)
        )

    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        features = self.library.preprocess(self._pairs(query, docs), prompt=self._prompt)
        columns = {
            name: features[name].numpy() for name in ("input_ids", "token_type_ids") if name in features
        }
        masks = features["attention_mask"].numpy().astype(bool)
        return [
            {name: rows[index][mask] for name, rows in columns.items()} for index, mask in enumerate(masks)
        ]

    def build_packed(self) -> Packed | None:
        first, *rest = self.library
        if self._runtime or type(first) is not Transformer:
            return None
        if first.transformer_task == "sequence-classification":
            return None if rest else packed_classifier(first.model)

        def scores(features: dict[str, torch.Tensor], modules: Sequence[Any]) -> torch.Tensor:
            for module in modules:
                features = module(features)
            return features["scores"]

        if first.transformer_task == "text-generation":
            head = first.model.get_output_embeddings()
            return Packed.of(
                first.model, "lasttoken", lambda x: scores({"causal_logits": head(x)[:, None]}, rest)
            )
        pooling = rest[0].pooling_mode if type(rest[0]) is Pooling and rest[0].include_prompt else None
        if pooling not in ("cls", "mean", "lasttoken"):
            return None
        return Packed.of(first.model, pooling, lambda x: scores({"sentence_embedding": x}, rest[1:]))

    def _score(self, requests: Sequence[Request], size: int) -> list[float]:
        pairs = [pair for query, docs, _ in requests for pair in self._pairs(query, docs)]
        return halving(lambda some: self._predict(some, size), pairs)

    def _predict(self, pairs: Sequence[tuple[str, str]], size: int) -> list[float]:
        options = {
            "activation_fn": torch.nn.Identity(),
            "convert_to_tensor": True,
            "show_progress_bar": False,
        }
        return relevance(self.library.predict(list(pairs), prompt=self._prompt, batch_size=size, **options))

    def _pairs(self, query: str, docs: Sequence[str]) -> list[tuple[str, str]]:
        query = well_formed(query)
        if self._templated:  # The library cuts a rendered template from its end, whatever stands there.
            alone = self.library.preprocess([(query, "")], prompt=self._prompt)["input_ids"].shape[-1]
            if alone >= self.max_tokens:
                raise no_room(alone, self.max_tokens)
        return [(query, well_formed(doc)) for doc in docs]

    def _keep_scores_in_fp32(self) -> None:
        network, last = self.library.model, self.library[-1]
        if isinstance(last, LogitScore) and len(self.library) == 2 and network.dtype != torch.float32:
            tokens = [
                last.true_token_id,
                last.true_token_id if last.false_token_id is None else last.false_token_id,
            ]
            network.set_output_embeddings(two_rows(network.get_output_embeddings(), *tokens))
            last.true_token_id, last.false_token_id = 0, None if last.false_token_id is None else 1
        else:
            widen_head(self.library, self.library.num_labels)

    def _hand_over(self, runtime: Runtime, model: str) -> None:
        """As in the library's own backends, the runtime computes the transformer, and torch what follows it."""
        outputs = {"sequence-classification": "logits", "feature-extraction": "last_hidden_state"}
        if not self._first or not (output := outputs.get(self._first.transformer_task)):
            raise RankgateError(
                f"'{model}' is not an encoder, so it runs only in torch", "Leave `backend` out."
            )
        network = self._first.model
        runtime.start(lambda: network, self.tokenizer, output)
        network.forward = lambda **inputs: {output: runtime(inputs)}
