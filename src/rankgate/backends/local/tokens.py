"""Pairs as tokens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rankgate.backends.calls import Request

Tokens: TypeAlias = NDArray[np.int64]
Encoded: TypeAlias = dict[str, Tokens]
"""One pair's `input_ids`, and its `token_type_ids` if the model has them."""
Encode: TypeAlias = Callable[[Sequence[Request]], list[Encoded]]

_MAX_REMEMBERED_TOKENS = 8_000_000


def well_formed(text: str) -> str:
    """Return the text with "?" for any half of a surrogate pair, which JSON can hold and tokenizers reject."""
    return text.encode("utf-8", "replace").decode()


def token_ids(tokenizer: Any, texts: Sequence[str]) -> list[Tokens]:
    """Return each text's own tokens: whole, and with no special tokens around them."""
    encoded = tokenizer([well_formed(text) for text in texts], add_special_tokens=False, verbose=False)
    return [np.array(ids, np.int64) for ids in encoded["input_ids"]]


class Splicer:
    """Tokenises each distinct text once, and joins the pieces with the special tokens of a pair."""

    def __init__(
        self, tokenizer: Any, max_tokens: int, encode: Callable[[str, Sequence[str]], list[Encoded]]
    ) -> None:
        """`encode` is the model's own way to tokenise pairs, which is used for a long query."""
        self._backend = tokenizer.backend_tokenizer
        self._encode = encode
        self._tokens_of_text: dict[str, Tokens] = {}
        self._remembered_tokens = 0

        # A sample pair shows which special tokens go where, as in "[CLS] a [SEP] b [SEP]".
        sample = tokenizer(["a"], ["b"])
        ids = np.array(sample["input_ids"][0], np.int64)
        sequence_ids = sample.sequence_ids(0)
        query_indices = np.flatnonzero([sequence == 0 for sequence in sequence_ids])
        doc_indices = np.flatnonzero([sequence == 1 for sequence in sequence_ids])
        self._before = ids[: query_indices[0]]
        self._between = ids[query_indices[-1] + 1 : doc_indices[0]]
        self._after = ids[doc_indices[-1] + 1 :]

        self._room = max_tokens - len(self._before) - len(self._between) - len(self._after)
        """How many tokens the query and the passage may have together."""
        self._doc_token_type = sample["token_type_ids"][0][-1] if "token_type_ids" in sample else None

    def __call__(self, requests: Sequence[Request]) -> list[Encoded]:
        texts = []
        for request in requests:
            texts.append(request.query)
            texts.extend(request.docs)
        self._tokenise_new(texts)

        pairs = []
        for request in requests:
            pairs += self._splice(request.query, request.docs)
        return pairs

    def _tokenise_new(self, texts: Sequence[str]) -> None:
        """Remember the tokens of each text that is not yet known."""
        if self._remembered_tokens > _MAX_REMEMBERED_TOKENS:
            self._tokens_of_text = {}
            self._remembered_tokens = 0
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._tokens_of_text]
        self._backend.no_truncation()  # transformers sets both again on each call of its own.
        self._backend.no_padding()
        encodings = self._backend.encode_batch_fast(
            [well_formed(text) for text in new_texts], add_special_tokens=False
        )
        for text, encoding in zip(new_texts, encodings, strict=True):
            tokens = np.array(encoding.ids[: self._room], np.int64)
            self._tokens_of_text[text] = tokens
            self._remembered_tokens += len(tokens)

    def _splice(self, query: str, docs: Sequence[str]) -> list[Encoded]:
        query_tokens = self._tokens_of_text[query]
        if 2 * len(query_tokens) >= self._room:  # The query may be cut too, by the tokenizer's own rule.
            return self._encode(query, docs)

        prefix = np.concatenate([self._before, query_tokens, self._between])
        doc_room = self._room - len(query_tokens)
        rows = []
        for doc in docs:
            doc_tokens = self._tokens_of_text[doc][:doc_room]
            rows.append(np.concatenate([prefix, doc_tokens, self._after]))
        if self._doc_token_type is None:
            return [{"input_ids": ids} for ids in rows]

        # The pairs have one prefix, so each one's types are a slice of the longest one's.
        longest = max(len(ids) for ids in rows)
        types = np.full(longest, self._doc_token_type, np.int64)
        types[: len(prefix)] = 0
        return [{"input_ids": ids, "token_type_ids": types[: len(ids)]} for ids in rows]
