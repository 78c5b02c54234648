"""The Hartley transform along each axis: a real, orthogonal stand-in for the Fourier transform.

A multiplier that is even in every component of k acts on it just as on the Fourier transform.
As a matrix product it keeps channels last, and computes no mode that is cut off.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_MOST_MATRIX_MODES = 192  # beyond this an FFT is faster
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


def synthesise(x: Tensor, axes: list[Axis]) -> Tensor:
    """The transpose of :func:`analyse`, which undoes it on the kept modes."""
    x = x.unflatten(1, [len(axis.kept) for axis in axes])
    for dim, axis in reversed(list(enumerate(axes, 1))):
        if axis.matrix is None:
            zeros = x.new_zeros(*x.shape[:dim], axis.period, *x.shape[dim + 1 :])
            x = _by_fft(zeros.index_add(dim, axis.kept, x), dim, axis.period)
            x = x.narrow(dim, 0, axis.size)
        else:
            x = _by_matrix(x, dim, axis.matrix.T)
    return x.contiguous()


def _by_matrix(x: Tensor, dim: int, matrix: Tensor) -> Tensor:
    lines = x.flatten(dim + 1).flatten(0, dim - 1)
    if lines.shape[2] < _FEWEST_COLUMNS:
        lines = (lines.mT.contiguous() @ matrix.T).mT
    else:
        lines = torch.bmm(matrix.contiguous().expand(lines.shape[0], -1, -1), lines)
    return lines.reshape(*x.shape[:dim], matrix.shape[0], *x.shape[dim + 1 :])


def _by_fft(x: Tensor, dim: int, period: int) -> Tensor:
    spectrum = torch.fft.fft(
        x.to(torch.promote_types(x.dtype, torch.float32)), period, dim, "ortho"
    )
    return (spectrum.real - spectrum.imag).to(x.dtype)
