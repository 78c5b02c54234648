"""The Hartley transform along each axis: a real, orthogonal stand-in for the Fourier transform.

A multiplier that is even in every component of k acts on it just as on the Fourier transform.
As a matrix product it keeps channels last, and computes no mode that is cut off.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._dense import has_onednn, join_rows, onednn_linear
from ._modes import at_least_single

_MOST_MATRIX_MODES = 192  # beyond this an FFT is faster
_FEWEST_CUBE_VALUES = 2**19  # below this oneDNN's cost for each call outweighs its speed
_FEWEST_COLUMNS = 8  # below this a batch of products is slower than transposing


class Axis(NamedTuple):
    """The transform of ``size`` cells, padded with zeros to ``period``, onto the ``kept`` modes."""

    size: int
    period: int
    kept: Tensor
    matrix: Tensor | None


def hartley_axis(size: int, period: int, frequencies: Tensor) -> Axis:
    """Prepare the transform of one axis, in float64."""
    if len(frequencies) > _MOST_MATRIX_MODES:
        return Axis(size, period, frequencies % period, None)
    angle = (frequencies[:, None] * torch.arange(size) % period).double() * (2 * math.pi / period)
    return Axis(size, period, frequencies % period, (angle.cos() + angle.sin()) / period**0.5)


def analyse(x: Tensor, axes: list[Axis]) -> Tensor:
    """From a field ``(batch, *cells, channels)`` to its spectrum ``(batch, modes, channels)``."""
    if _is_large_cube(x, axes):
        return _WholeCube.apply(x, axes[0].matrix).flatten(1, -2)
    for dim, axis in enumerate(axes, 1):
        if axis.matrix is None:
            x = _by_fft(x, dim, axis.period).index_select(dim, axis.kept)
        else:
            x = _by_matrix(x, dim, axis.matrix)
    return x.flatten(1, -2)


def synthesise(x: Tensor, axes: list[Axis], cells: Sequence[Tensor] | None = None) -> Tensor:
    """The transpose of :func:`analyse`, at every cell or only at some ``cells`` of each axis."""
    x = x.unflatten(1, [len(axis.kept) for axis in axes])
    if cells is None and _is_large_cube(x, axes):
        return _WholeCube.apply(x, axes[0].matrix)
    order = list(range(len(axes), 0, -1))
    if cells is not None and not torch.compiler.is_compiling():
        order.sort(key=lambda dim: len(cells[dim - 1]) / x.shape[dim])  # shrink the work early
    for dim in order:
        axis, wanted = axes[dim - 1], slice(None) if cells is None else cells[dim - 1]
        if axis.matrix is None:
            zeros = x.new_zeros(*x.shape[:dim], axis.period, *x.shape[dim + 1 :])
            x = _by_fft(zeros.index_add(dim, axis.kept, x), dim, axis.period)
            x = x.movedim(dim, 0)[: axis.size][wanted].movedim(0, dim)
        else:
            x = _by_matrix(x, dim, axis.matrix.T[wanted])
    return x.contiguous()


def _is_large_cube(x: Tensor, axes: list[Axis]) -> bool:
    return (
        has_onednn(x)
        and len(axes) == 3
        and all(axis.size == axis.period == len(axis.kept) == axes[0].size for axis in axes)
        and axes[0].matrix is not None
        and x[:1].numel() >= _FEWEST_CUBE_VALUES
    )


class _WholeCube(torch.autograd.Function):
    """The transform of a cube with all modes kept, which is symmetric, through oneDNN."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor) -> Tensor:
        ctx.matrix, size, cubes = matrix, len(matrix), []
        for cube in x.contiguous():
            # Put channels first; a channel shuffle is PyTorch's fastest transposition.
            cube = torch.channel_shuffle(cube.view(1, 1, 1, -1).permute(0, 3, 1, 2), size**3)
            for _ in range(3):  # each product transforms the last axis and makes it the first
                cube = onednn_linear(matrix, cube.view(-1, size))
            cubes.append(cube)
        # Not a view, so that callers may change it in place.
        return join_rows(cubes).view(x.shape).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        if has_onednn(grad):
            return _WholeCube.apply(grad, ctx.matrix), None
        for dim in (1, 2, 3):
            grad = _by_matrix(grad, dim, ctx.matrix)
        return grad, None


def _by_matrix(x: Tensor, dim: int, matrix: Tensor) -> Tensor:
    lines = x.flatten(dim + 1).flatten(0, dim - 1)
    if lines.shape[2] < _FEWEST_COLUMNS:
        lines = (lines.mT.contiguous() @ matrix.T).mT
    else:
        lines = torch.bmm(matrix.contiguous().expand(lines.shape[0], -1, -1), lines)
    return lines.reshape(*x.shape[:dim], matrix.shape[0], *x.shape[dim + 1 :])


def _by_fft(x: Tensor, dim: int, period: int) -> Tensor:
    spectrum = torch.fft.fft(at_least_single(x), period, dim, "ortho")
    return (spectrum.real - spectrum.imag).to(x.dtype)
