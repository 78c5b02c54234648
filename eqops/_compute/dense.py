"""Affine maps of many rows, arranged for a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .eager import has_onednn, is_eager_cpu, is_plain_eager
from .matmul import matmul

_BLOCK_VALUES = 2**21  # a block this large stays in cache from one layer to the next
# oneDNN generates code for each new shape, which takes time, so it gets round or large ones.
_ROUND_ROWS, _MANY_ROWS, _MANY_PRODUCTS = 2**10, 2**14, 2**24
_FUSED_LINEAR: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, gelu: bool = False) -> Tensor:
    """``F.linear`` in the dtype of ``x``, then perhaps a GELU; by oneDNN where that is faster."""
    if weight.dtype != x.dtype and x.is_floating_point():
        weight, bias = weight.to(x.dtype), None if bias is None else bias.to(x.dtype)
    if x.ndim > 2 and has_onednn(x) and x.is_contiguous():
        return linear(x.flatten(0, -2), weight, bias, gelu=gelu).unflatten(0, x.shape[:-1])
    if not _suits_onednn(x, weight):
        y = F.linear(x, weight, bias)
    elif x.stride(1) != 1:  # oneDNN's linear layer would transpose it
        y = matmul(x, weight.T) if bias is None else matmul(x, weight.T).add_(bias)
    elif torch.is_grad_enabled():
        y = _Linear.apply(x, weight, bias, False)
    else:
        return _by_onednn(x, weight, bias, gelu)
    return gelu_of_fresh(y) if gelu else y


def linear_of_gelu(fresh: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """``linear(gelu(fresh))``, whose backward pass computes the GELU again and need not keep it.

    On many rows that is quicker than faulting in the pages, and it halves an MLP's memory.
    """
    suits = fresh.requires_grad and fresh.dtype == weight.dtype and _suits_onednn(fresh, weight)
    if suits and fresh.is_contiguous():
        return _Linear.apply(fresh, weight, bias, True)
    return linear(gelu_of_fresh(fresh), weight, bias)


def wide_product(matrix: Tensor, x: Tensor) -> Tensor:
    """``matrix @ x`` for an ``x`` of very many columns, which oneDNN takes as a layer's weights."""
    tracked = torch.is_grad_enabled() and (matrix.requires_grad or x.requires_grad)
    suits = _FUSED_LINEAR is not None and has_onednn(x) and x.is_contiguous() and matrix.numel()
    if tracked or not suits:
        return matrix @ x
    return _FUSED_LINEAR(matrix.contiguous(), x.T, None, "none", [], "")


def gelu_of_fresh(x: Tensor) -> Tensor:
    """The GELU of a tensor that nothing else needs, in its place if no gradient does either."""
    return torch.ops.aten.gelu_(x) if is_plain_eager(x) and not x.requires_grad else F.gelu(x)


def add_product(fresh: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """``fresh + a * b``, in the place of a tensor that nothing else needs."""
    if not is_plain_eager(fresh):
        return torch.addcmul(fresh, a, b)
    tracked = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
    return fresh.add_(a * b) if tracked else fresh.addcmul_(a, b)  # its gradient takes more passes


def row_blocks(x: Tensor, width: int) -> Sequence[Tensor]:
    """Cut ``x`` into blocks of rows that fit a CPU's cache when ``width`` wide.

    GPUs and compilers take it whole.
    """
    if not is_eager_cpu(x) or len(x) <= 2 * _ROUND_ROWS:
        return [x]
    step = max(_BLOCK_VALUES // width // _ROUND_ROWS, 1) * _ROUND_ROWS
    blocks, rest = divmod(len(x), step)
    sizes = [step] * blocks + [rest - rest % _ROUND_ROWS, rest % _ROUND_ROWS]
    return [x] if len(x) in sizes else x.split([size for size in sizes if size])


def join(blocks: Sequence[Tensor], dim: int = 0) -> Tensor:
    """``torch.cat``, without a copy if there is one block."""
    return blocks[0] if len(blocks) == 1 else torch.cat(list(blocks), dim)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        has_onednn(x)
        and _FUSED_LINEAR is not None
        and x.ndim == 2
        and (
            len(x) % _ROUND_ROWS == 0
            or len(x) >= _MANY_ROWS
            or len(x) * weight.numel() >= _MANY_PRODUCTS
        )
        and x.numel() > 0
        and weight.numel() > 0
    )


def _by_onednn(x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    """``F.linear`` by oneDNN, outside autograd."""
    activation, approximation = ("gelu", "none") if gelu else ("none", "")
    return _FUSED_LINEAR(x, weight.contiguous(), bias, activation, [], approximation)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.gelu = gelu
        return _by_onednn(F.gelu(x) if gelu else x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (x, weight), grad = ctx.saved_tensors, grad.contiguous()
        for_x, for_weight, for_bias, _ = ctx.needs_input_grad
        by_weight = _outer_sum(grad, F.gelu(x) if ctx.gelu else x) if for_weight else None
        by_x = linear(grad, weight.T) if for_x else None
        if for_x and ctx.gelu:
            by_x = torch.ops.aten.gelu_backward(by_x, x)
        return by_x, by_weight, grad.sum(0) if for_bias else None, None


def _outer_sum(a: Tensor, b: Tensor) -> Tensor:
    """``a.T @ b``, in strips of rows: one product with so small a result is poorly threaded."""
    rest = len(a) % 8
    left, right = (x[rest:].view(8, -1, x.shape[1]) for x in (a, b))
    total = matmul(left.transpose(1, 2), right).sum(0)
    return total + a[:rest].t() @ b[:rest] if rest else total
