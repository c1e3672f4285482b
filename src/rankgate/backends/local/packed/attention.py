"""Attention within each pair of a row. Tensors are (tokens, heads, width).

In this module a query is attention's query, and not a search query.
"""

from __future__ import annotations

import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from rankgate.backends.local.packed.row import Spans


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    query_spans: Spans,
    key_spans: Spans,
    *,
    causal: bool = False,
) -> torch.Tensor:
    """Return (tokens, heads x width), where each span of queries has attended to its own span of keys.

    If `causal`, a pair's queries are the last of its tokens.
    """
    causal = causal and query_spans.longest > 1
    attention = _in_one_kernel if query.is_cuda else _pair_by_pair
    return attention(query, key, value, query_spans, key_spans, causal).flatten(1)


def _pair_by_pair(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    query_spans: Spans,
    key_spans: Spans,
    causal: bool,
) -> torch.Tensor:
    """Attend on a CPU, with one call to torch for each pair."""
    queries = _split_into_pairs(query, query_spans)
    keys = _split_into_pairs(key, key_spans)
    values = _split_into_pairs(value, key_spans)
    outputs = []
    for q, k, v in zip(queries, keys, values, strict=True):
        # torch lines a causal mask up with the first query, so rows of zeros stand in for a shared prefix.
        prefix_length = k.shape[2] - q.shape[2] if causal else 0
        if prefix_length:
            q = pad(q, (0, 0, prefix_length, 0))
        has_grouped_heads = k.shape[1] != q.shape[1]
        output = scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=has_grouped_heads)
        outputs.append(output[0, :, prefix_length:].transpose(0, 1))  # (tokens, heads, width)
    return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


def _split_into_pairs(x: torch.Tensor, spans: Spans) -> tuple[torch.Tensor, ...]:
    """Return a view of each span, as torch's attention takes it: (1, heads, tokens, width)."""
    heads_first = x.transpose(0, 1)[None]
    return torch.split(heads_first, spans.lengths.tolist(), dim=2)


def _in_one_kernel(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    query_spans: Spans,
    key_spans: Spans,
    causal: bool,
) -> torch.Tensor:
    """Attend on a GPU, whose kernels take all the pairs at once, with the edges between them."""
    # The lengths are upper bounds. With one query to a pair, flash attention would switch to its decoding mode.
    spans = (
        query_spans.edges_on_device,
        key_spans.edges_on_device,
        max(query_spans.longest, 2),
        key_spans.longest,
    )
    if query.dtype != torch.float32 and query.shape[2] <= 256 and _has_flash(query.device):
        output, *_ = torch.ops.aten._flash_attention_forward(query, key, value, *spans, 0.0, causal, False)
        return torch.as_tensor(output)
    if (groups := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
    mask = 2 if causal else 0  # 2 lines a causal mask up with the last query.
    output, *_ = torch.ops.aten._efficient_attention_forward(
        query[None], key[None], value[None], None, *spans, 0.0, mask
    )
    return torch.as_tensor(output[0])


def _has_flash(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device)[0] >= 8


class SlidingWindowAttention:
    """Attention to the tokens of the same pair that are at most `reach` away, on any device.

    The row is cut into blocks of `reach` tokens. A block's window is itself and its two neighbours.
    """

    def __init__(self, pair_of_token: torch.Tensor, reach: int, dtype: torch.dtype) -> None:
        self._reach = reach
        self._padding = -len(pair_of_token) % reach
        """How many tokens the last block lacks."""

        # The first and the last block get a neighbour of padding, which belongs to no pair.
        padded = pad(pair_of_token, (reach, self._padding + reach), value=-1)
        query_pairs = padded[reach:-reach].view(-1, reach, 1)  # (blocks, reach, 1)
        key_pairs = padded.unfold(0, 3 * reach, reach)[:, None]  # (blocks, 1, 3 x reach)

        key_positions = torch.arange(3 * reach, device=padded.device)
        query_positions = key_positions[reach:-reach, None]
        within_reach = (key_positions - query_positions).abs() <= reach  # (reach, 3 x reach)

        allowed = (query_pairs == key_pairs) & within_reach
        mask = torch.zeros_like(allowed, dtype=dtype).masked_fill_(~allowed, -torch.inf)
        self._mask = mask[:, None]  # (blocks, 1, reach, 3 x reach)

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        """Return (tokens, heads x width), as `attend` does."""
        output = scaled_dot_product_attention(
            self._blocks(query), self._windows(key), self._windows(value), self._mask
        )
        output = output.transpose(1, 2).flatten(0, 1)  # (tokens with padding, heads, width)
        return output.flatten(1)[: len(query)]

    def _blocks(self, x: torch.Tensor) -> torch.Tensor:
        """Return (blocks, heads, reach, width)."""
        padded = pad(x, (0, 0, 0, 0, 0, self._padding))
        return padded.view(-1, self._reach, *x.shape[1:]).transpose(1, 2)

    def _windows(self, x: torch.Tensor) -> torch.Tensor:
        """Return (blocks, heads, 3 x reach, width)."""
        reach = self._reach
        padded = pad(x, (0, 0, 0, 0, reach, self._padding + reach))
        return padded.unfold(0, 3 * reach, reach).transpose(2, 3)


def rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    """Return `x` with rotary position embeddings applied. `cos` and `sin` are (tokens, 1, width)."""
    half = x.shape[-1] // 2
    rotated = x * cos
    rotated[..., :half].addcmul_(x[..., half:], sin[..., :half], value=-1)
    rotated[..., half:].addcmul_(x[..., :half], sin[..., half:])
    return rotated
