"""Matrix products, through whichever of torch's libraries is the faster on this processor."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.functional import gelu, linear


def prefers_onednn(weight: torch.Tensor) -> bool:
    """Return whether oneDNN multiplies by this weight faster than torch's default does.

    The default for fp32, MKL, leaves AVX-512 unused on AMD's processors. With only AVX2 it is the faster.
    """
    if not weight.is_cpu or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    is_native_bf16 = weight.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and (weight.dtype == torch.float32 or is_native_bf16)


class Linear:
    """One or more linear layers on the same input, as one product.

    With `prepack`, oneDNN gets a copy of the weights in its own layout. A large model is spared that copy.
    """

    def __init__(self, *layers: Any, prepack: bool = False) -> None:
        first = layers[0]
        self._weight = first.weight.detach()
        self._bias = first.bias
        if len(layers) > 1:
            self._weight = torch.cat([layer.weight.detach() for layer in layers])
            if first.bias is not None:
                self._bias = torch.cat([layer.bias.detach() for layer in layers])
        self._uses_onednn = prefers_onednn(self._weight)
        if self._uses_onednn and prepack:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 1024)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if self._uses_onednn:
            output = torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
            return torch.as_tensor(output)
        return linear(x, self._weight, self._bias)

    def then_gelu(self, x: torch.Tensor) -> torch.Tensor:
        """Return `gelu(self(x))`, which oneDNN computes in one step."""
        if self._uses_onednn:
            output = torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "gelu", [], "none")
            return torch.as_tensor(output)
        return gelu(self(x))

    def added_to(self, residual: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """Return `residual + self(x)`. This may overwrite `residual`."""
        if self._uses_onednn:
            return self(x).add_(residual)
        residual.addmm_(x, self._weight.T)
        if self._bias is not None:
            residual.add_(self._bias)
        return residual
