"""Dense layers for many rows of scalars."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

ROWS = 4096  # a block of this many rows stays in cache from one layer to the next


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, through oneDNN where that is up to twice as fast as the CPU's BLAS."""
    return _Linear.apply(x, weight, bias) if _suits_onednn(x, weight) else F.linear(x, weight, bias)


def row_blocks(x: Tensor) -> Sequence[Tensor]:
    """Split ``x`` into blocks of rows that fit a CPU's cache. GPUs and compilers take it whole."""
    whole = torch.compiler.is_compiling() or not x.is_cpu or x.shape[0] <= ROWS
    return [x] if whole else x.split(ROWS)


def join_rows(blocks: Sequence[Tensor]) -> Tensor:
    """``torch.cat``, without a copy if there is one block."""
    return blocks[0] if len(blocks) == 1 else torch.cat(list(blocks))


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    # oneDNN generates code for each new shape, so only sizes that will come again are worth it.
    return (
        not torch.compiler.is_compiling()
        and x.ndim == 2
        and x.shape[0] > 0
        and x.shape[0] % 1024 == 0
        and min(weight.shape) >= 16
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
    )


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight.contiguous(), bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            linear(grad, weight.T) if for_x else None,
            grad.T @ x if for_weight else None,
            grad.sum(0) if for_bias else None,
        )
