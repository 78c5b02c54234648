"""The Hartley transform along each axis: a real, orthogonal stand-in for the Fourier transform.

A multiplier that is even in every component of k acts on it just as on the Fourier transform.
As a matrix product it keeps channels last, and computes no mode that is cut off.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._dense import has_onednn, onednn_linear
from ._modes import at_least_single

_MOST_MATRIX_MODES = 192  # beyond this an FFT is faster
_LONG_LINES = 2**14  # columns from which oneDNN is faster than one product in MKL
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
    for dim, axis in enumerate(axes, 1):
        if axis.matrix is None:
            x = _by_fft(x, dim, axis.period).index_select(dim, axis.kept)
        else:
            x = _by_matrix(x, dim, axis.matrix)
    return x.flatten(1, -2)


def synthesise(x: Tensor, axes: list[Axis], cells: Sequence[Tensor] | None = None) -> Tensor:
    """The transpose of :func:`analyse`, at every cell or only at some ``cells`` of each axis."""
    x = x.unflatten(1, [len(axis.kept) for axis in axes])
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


def _by_matrix(x: Tensor, dim: int, matrix: Tensor) -> Tensor:
    lines = x.flatten(dim + 1).flatten(0, dim - 1)
    if lines.shape[2] < _FEWEST_COLUMNS:
        lines = (lines.mT.contiguous() @ matrix.T).mT
    elif has_onednn(x) and lines.shape[0] == 1 and lines.shape[2] >= _LONG_LINES:
        lines = _WideProduct.apply(lines, matrix)
    else:
        lines = torch.bmm(matrix.contiguous().expand(lines.shape[0], -1, -1), lines)
    return lines.reshape(*x.shape[:dim], matrix.shape[0], *x.shape[dim + 1 :])


class _WideProduct(torch.autograd.Function):
    """A constant matrix times ``(1, rows, many columns)``."""

    @staticmethod
    def forward(ctx: Any, lines: Tensor, matrix: Tensor) -> Tensor:
        ctx.matrix = matrix
        return onednn_linear(matrix.contiguous()[None], lines[0].contiguous().T)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _by_matrix(grad, 1, ctx.matrix.T), None


def _by_fft(x: Tensor, dim: int, period: int) -> Tensor:
    spectrum = torch.fft.fft(at_least_single(x), period, dim, "ortho")
    return (spectrum.real - spectrum.imag).to(x.dtype)
