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
from rankgate.backends.local.batching import score_or_halve
from rankgate.backends.local.classifier import most_tokens, require_one_score
from rankgate.backends.local.model import TRIAL, PairModel, no_room, token_cap
from rankgate.backends.local.packed import Packed, packed_classifier, relevance
from rankgate.backends.local.runtime import Runtime
from rankgate.backends.local.settings import NOISE, PairSettings
from rankgate.backends.local.tokens import Encoded, well_formed
from rankgate.errors import RankgateError

_OUTPUT_OF_TASK = {"sequence-classification": "logits", "feature-extraction": "last_hidden_state"}
"""The tasks that ONNX Runtime and OpenVINO can take over, each with the output that the next module reads."""


class CrossEncoderModules(PairModel):
    """A chain of sentence-transformers' modules: usually a transformer, and then whatever makes a score of it."""

    def __init__(
        self, folder: Path, settings: PairSettings, instruction: str | None, runtime: Runtime | None = None
    ) -> None:
        load_settings = runtime.for_export if runtime else settings
        library = load_modules(sentence_transformers.CrossEncoder, folder, load_settings)
        require_one_score(settings.model, library.num_labels)
        self.library = library
        self.tokenizer = library.tokenizer
        self.device = library.device
        self.tolerance = NOISE[settings.precision]
        self._prompt = instruction or library.prompts.get(library.default_prompt_name)
        self._runtime = runtime
        self._transformer = library[0] if isinstance(library[0], Transformer) else None
        self._has_template = self._transformer is not None and "message" in self._transformer.modality_config

        if self._transformer:
            most = most_tokens(library.model)
            self.max_tokens = token_cap(settings.max_tokens, library.max_seq_length, most)
            library.max_seq_length = self.max_tokens
            self._keep_scores_in_fp32()
        self._check_template(settings.model, instruction)
        if runtime:
            self._hand_over(runtime, settings.model)
        self._most_pairs = runtime.most_pairs if runtime else None
        # One pair is scored now, so that a model that cannot score fails while it loads.
        with loading(settings.model):
            self._predict([(TRIAL.query, TRIAL.docs[0])], 1)

    def _check_template(self, model: str, instruction: str | None) -> None:
        """Raise if the template cannot render a pair, or would leave out the `instruction`."""
        with loading(model, "If it was trained on plain pairs, remove its chat template."):
            prompted = self.library.preprocess([("a", "b")], prompt=self._prompt)
            bare = self.library.preprocess([("a", "b")], prompt=None)
        if instruction and torch.equal(prompted["input_ids"], bare["input_ids"]):
            raise RankgateError(f"the template of '{model}' has no place for `instruction`", "Leave it out.")

    def stock(self, request: Request, batch_size: int | None) -> list[float]:
        return self._score([request], batch_size or self._most_pairs or 32)

    def together(self, requests: Sequence[Request], batch_size: int | None) -> list[float]:
        default_size = 4 if self.device.type == "cpu" else 64
        return self._score(requests, self._most_pairs or batch_size or default_size)

    def encode(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        features = self.library.preprocess(self._text_pairs(query, docs), prompt=self._prompt)
        names = [name for name in ("input_ids", "token_type_ids") if name in features]
        padded = {name: features[name].numpy() for name in names}  # Each is (pairs, tokens).
        masks = features["attention_mask"].numpy().astype(bool)
        pairs = []
        for index, is_token in enumerate(masks):
            pairs.append({name: padded[name][index][is_token] for name in names})
        return pairs

    def build_packed(self) -> Packed | None:
        first, *rest = self.library
        if self._runtime or type(first) is not Transformer:
            return None
        if first.transformer_task == "sequence-classification":
            return None if rest else packed_classifier(first.model)
        if first.transformer_task == "text-generation":
            return _packed_language_model(first.model, rest)
        return _packed_encoder(first.model, rest)

    def _score(self, requests: Sequence[Request], batch_size: int) -> list[float]:
        pairs = []
        for request in requests:
            pairs += self._text_pairs(request.query, request.docs)
        return score_or_halve(lambda part: self._predict(part, batch_size), pairs)

    def _predict(self, pairs: Sequence[tuple[str, str]], batch_size: int) -> list[float]:
        logits = self.library.predict(
            list(pairs),
            prompt=self._prompt,
            batch_size=batch_size,
            activation_fn=torch.nn.Identity(),
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        return relevance(logits)

    def _text_pairs(self, query: str, docs: Sequence[str]) -> list[tuple[str, str]]:
        """Return the (query, passage) pairs. Raise if the query leaves no room for a passage."""
        query = well_formed(query)
        if self._has_template:  # The library cuts a rendered template from its end, whatever stands there.
            without_passage = self.library.preprocess([(query, "")], prompt=self._prompt)
            used = without_passage["input_ids"].shape[-1]
            if used >= self.max_tokens:
                raise no_room(used, self.max_tokens)
        return [(query, well_formed(doc)) for doc in docs]

    def _keep_scores_in_fp32(self) -> None:
        """Compute the last layer in fp32, because half precision would round scores into ties."""
        network = self.library.model
        last = self.library[-1]
        scores_by_token = isinstance(last, LogitScore) and len(self.library) == 2
        if not scores_by_token or network.dtype == torch.float32:
            widen_head(self.library, self.library.num_labels)
            return

        # The output layer is cut down to the answers' two rows, so their ids become 0 and 1.
        has_false_token = last.false_token_id is not None
        second_token = last.false_token_id if has_false_token else last.true_token_id
        head = two_rows(network.get_output_embeddings(), last.true_token_id, second_token)
        network.set_output_embeddings(head)
        last.true_token_id = 0
        last.false_token_id = 1 if has_false_token else None

    def _hand_over(self, runtime: Runtime, model: str) -> None:
        """Let the runtime compute the transformer, and torch what follows it, as the library's own backends do."""
        transformer = self._transformer
        if not transformer or transformer.transformer_task not in _OUTPUT_OF_TASK:
            raise RankgateError(
                f"'{model}' is not an encoder, so it runs only in torch", "Leave `backend` out."
            )
        output = _OUTPUT_OF_TASK[transformer.transformer_task]
        network = transformer.model
        runtime.start(lambda: network, self.tokenizer, output)
        network.forward = lambda **inputs: {output: runtime(inputs)}


def _packed_language_model(network: Any, later_modules: Sequence[Any]) -> Packed | None:
    """Return the packed pass of a model whose score is made from the logits of its next token."""
    output_layer = network.get_output_embeddings()

    def head(last_hidden: torch.Tensor) -> torch.Tensor:
        return _run_modules(later_modules, {"causal_logits": output_layer(last_hidden)[:, None]})

    return Packed.of(network, "lasttoken", head)


def _packed_encoder(network: Any, later_modules: Sequence[Any]) -> Packed | None:
    """Return the packed pass of a model whose next module pools its tokens, if it pools in a known way."""
    pooling = later_modules[0]
    if type(pooling) is not Pooling or not pooling.include_prompt:
        return None
    if pooling.pooling_mode not in ("cls", "mean", "lasttoken"):
        return None

    def head(pooled: torch.Tensor) -> torch.Tensor:
        return _run_modules(later_modules[1:], {"sentence_embedding": pooled})

    return Packed.of(network, pooling.pooling_mode, head)


def _run_modules(modules: Sequence[Any], features: dict[str, torch.Tensor]) -> torch.Tensor:
    """Pass the features through the modules in turn, and return the scores."""
    for module in modules:
        features = module(features)
    return features["scores"]
