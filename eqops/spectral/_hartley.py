"""The Hartley transform along each axis: a real, orthogonal stand-in for the Fourier transform.

A multiplier that is even in every component of k acts on it just as on the Fourier transform.
As a matrix product it keeps channels last, and computes no mode that is cut off.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ._axis import MOST_MATRIX_MODES, along_axis
from ._domain import at_least_single, with_image

_MANY_CHANNELS = 32


class Axis(NamedTuple):
    """The transform of ``size`` cells, padded with zeros to ``period``, onto the ``kept`` modes."""

    size: int
    period: int
    kept: Tensor
    matrix: Tensor | None


def slots(axis: Axis) -> int:
    """The length of the spectrum along an axis: its modes, and perhaps a zero after them."""
    return len(axis.kept) if axis.matrix is None else axis.matrix.shape[0]


def hartley_axis(size: int, period: int, frequencies: Tensor, inner: bool) -> Axis:
    """Prepare the transform of one axis, in float64. Every axis but the first is ``inner``."""
    if len(frequencies) > MOST_MATRIX_MODES:
        return Axis(size, period, frequencies % period, None)
    cells = torch.arange(min(period, 2 * size))
    angle = (frequencies[:, None] * cells % period).double() * (2 * math.pi / period)
    # Lines a power of two apart evict each other from the cache, which halves the speed.
    spare = int(inner and len(frequencies) % 16 == 0)
    matrix = pad((angle.cos() + angle.sin()) / period**0.5, (0, 0, 0, spare))
    return Axis(size, period, frequencies % period, matrix)


def analyse(x: Tensor, axes: list[Axis], images: list[Tensor | int]) -> Tensor:
    """From a field ``(batch, *cells, channels)`` to its spectrum ``(batch, modes, channels)``.

    ``images`` has, for each axis, the sign of the channels' mirror images, or 0 without walls.
    """
    for dim in reversed(_synthesis_order(x, axes)):
        axis, x = axes[dim - 1], with_image(x, dim, images[dim - 1])
        if axis.matrix is None:
            x = _by_fft(x, dim, axis.period).index_select(dim, axis.kept)
        else:
            x = along_axis(x, dim, axis.matrix[:, : x.shape[dim]])
    return x.flatten(1, -2)


def synthesise(x: Tensor, axes: list[Axis], cells: Sequence[Tensor] | None = None) -> Tensor:
    """The transpose of :func:`analyse`, at every cell or only at some ``cells`` of each axis."""
    x = x.unflatten(1, [slots(axis) for axis in axes])
    order = _synthesis_order(x, axes)
    if cells is not None and not torch.compiler.is_compiling():
        order.sort(key=lambda dim: len(cells[dim - 1]) / len(axes[dim - 1].kept))  # shrink early
    for dim in order:
        axis, wanted = axes[dim - 1], slice(None) if cells is None else cells[dim - 1]
        if axis.matrix is None:
            zeros = x.new_zeros(*x.shape[:dim], axis.period, *x.shape[dim + 1 :])
            x = _by_fft(zeros.index_add(dim, axis.kept, x), dim, axis.period)
            x = x.movedim(dim, 0)[: axis.size][wanted].movedim(0, dim)
        else:
            x = along_axis(x, dim, axis.matrix.T[: axis.size][wanted])
    return x.contiguous()


def _synthesis_order(x: Tensor, axes: list[Axis]) -> list[int]:
    """The first axis goes first, while the spectrum's odd sides still set its lines apart.

    With few channels the last axis is the slow one, and goes first, while the array is small.
    """
    dims = list(range(1, len(axes) + 1))
    return dims if x.shape[-1] >= _MANY_CHANNELS else dims[::-1]


def _by_fft(x: Tensor, dim: int, period: int) -> Tensor:
    spectrum = torch.fft.fft(at_least_single(x), period, dim, "ortho")
    return (spectrum.real - spectrum.imag).to(x.dtype)
