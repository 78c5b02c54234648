"""Fixed linear maps along the axes of a field."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._compute.dense import linear, wide_product
from .._compute.eager import is_plain_eager
from .._compute.matmul import matmul

MOST_MATRIX_MODES = 192  # beyond this an FFT is faster
_FEW_COLUMNS = 8  # up to this a batch of products is slower than transposing
_MANY_COLUMNS = 2**14

Map = Callable[[Tensor], Tensor]
Steps = list[tuple[int, Tensor]]  # axes, in the order of work, each with its matrix


def linear_map(x: Tensor, function: Map, adjoint: Map) -> Tensor:
    """``function(x)``, as one step of the backward pass, which keeps no tensor.

    The result must not share its memory with ``x``.
    """
    if torch.is_grad_enabled() and x.requires_grad and is_plain_eager(x):
        return _LinearMap.apply(x, function, adjoint)
    return function(x)


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, function: Map, adjoint: Map) -> Tensor:
        ctx.maps = adjoint, function
        return function(x).detach()  # a view could not be changed in place later

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        return linear_map(grad, *ctx.maps), None, None


def is_channel_major(x: Tensor) -> bool:
    """Whether the channels, though they are the last axis, come first in memory."""
    return x.shape[-1] > 1 and x.stride(-1) > 1 and x.stride(-1) * x.shape[-1] == x.numel()


def along_axes(x: Tensor, steps: Steps) -> Tensor:
    """Multiply the lines of a field along some axes by matrices. It keeps its memory layout."""
    if not steps:
        return x
    products = _channel_major_products if is_channel_major(x) else _products
    back = [(dim, matrix.T) for dim, matrix in reversed(steps)]
    return linear_map(x, partial(products, steps=steps), partial(products, steps=back))


def _channel_major_products(x: Tensor, steps: Steps) -> Tensor:
    y = _products(x.movedim(-1, 0).reshape(-1, *x.shape[1:-1]), steps)
    return y.reshape(x.shape[-1], x.shape[0], *y.shape[1:]).movedim(0, -1)


def _products(x: Tensor, steps: Steps) -> Tensor:
    for dim, matrix in steps:
        before, after = x.shape[:dim], x.shape[dim + 1 :]
        lines = x.reshape(math.prod(before), x.shape[dim], math.prod(after))
        if lines.shape[2] <= _FEW_COLUMNS:
            rows = linear(lines.transpose(1, 2).reshape(-1, x.shape[dim]), matrix)
            lines = rows.view(lines.shape[0], lines.shape[2], -1).transpose(1, 2)
        elif is_plain_eager(lines) and lines.shape[0] == 1 and lines.shape[2] > _MANY_COLUMNS:
            lines = wide_product(matrix, lines[0])
        else:
            lines = matmul(matrix.contiguous().expand(lines.shape[0], -1, -1), lines)
        x = lines.reshape(*before, matrix.shape[0], *after)
    return x
