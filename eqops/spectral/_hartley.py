"""The Hartley transform along each axis: a real, orthogonal form of the Fourier transform.

A multiplier that is even in every component of k acts on it just as on the Fourier transform.
As a matrix product it needs no transposition, and computes no mode that is cut off. Between walls
each wave is shifted, so that the frequencies from zero up are cosines and the others are sines.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ._axis import MOST_MATRIX_MODES, along_axes, is_channel_major
from ._domain import at_least_single

_MANY_CHANNELS = 32

Cells = Sequence[Tensor] | None  # indices along each axis


class Axis(NamedTuple):
    """The transform of ``size`` cells, padded with zeros to ``period``, onto the ``kept`` modes.

    It is the real part of the Fourier transform times ``phase``, a pair of reals for each mode.
    """

    size: int
    period: int
    kept: Tensor
    phase: Tensor
    matrix: Tensor | None


def slots(axis: Axis) -> int:
    """The length of the spectrum along an axis: its modes, and perhaps a zero after them."""
    return len(axis.kept) if axis.matrix is None else axis.matrix.shape[0]


def hartley_axis(size: int, period: int, frequencies: Tensor, walled: bool, inner: bool) -> Axis:
    """Prepare the transform of one axis, in float64. Every axis but the first is ``inner``."""
    f = frequencies.double()
    shift = math.pi * ((f < 0).double() / 2 - f / period if walled else torch.full_like(f, 0.25))
    gain = (2 - (walled & (2 * f % period == 0)).double()).sqrt() / period**0.5
    phase = gain[:, None] * torch.stack([shift.cos(), shift.sin()], 1)
    if len(f) > MOST_MATRIX_MODES:
        return Axis(size, period, frequencies % period, phase, None)
    angle = (frequencies[:, None] * torch.arange(size) % period).double() * (math.tau / period)
    # Lines a power of two apart evict each other from the cache, which halves the speed.
    spare = int(inner and len(f) % 16 == 0)
    matrix = pad(phase[:, :1] * angle.cos() + phase[:, 1:] * angle.sin(), (0, 0, 0, spare))
    return Axis(size, period, frequencies % period, phase, matrix)


def analyse(x: Tensor, axes: list[Axis]) -> Tensor:
    """From a field ``(batch, *cells, channels)`` to its spectrum ``(batch, modes, channels)``."""
    order = [(dim, axes[dim - 1]) for dim in reversed(_synthesis_order(x, axes))]
    x = along_axes(x, [(dim, axis.matrix) for dim, axis in order if axis.matrix is not None])
    for dim, axis in order:
        if axis.matrix is None:
            lines = torch.fft.fft(at_least_single(x).movedim(dim, -1), axis.period)
            lines = lines.index_select(-1, axis.kept) * _phase(axis)
            x = lines.real.movedim(-1, dim).to(x.dtype)
    return x.reshape(x.shape[0], -1, x.shape[-1])


def synthesise(x: Tensor, axes: list[Axis], cells: Cells, channel_major: bool) -> Tensor:
    """The transpose of :func:`analyse`, at every cell or only at some ``cells`` of each axis."""
    x = x.movedim(-1, 0).contiguous().movedim(0, -1) if channel_major else x.contiguous()
    x = x.view(x.shape[0], *[slots(axis) for axis in axes], x.shape[-1])
    order, steps = _synthesis_order(x, axes), []
    if cells is not None and not torch.compiler.is_compiling():
        order.sort(key=lambda dim: len(cells[dim - 1]) / len(axes[dim - 1].kept))  # shrink early
    for dim in order:
        axis, wanted = axes[dim - 1], None if cells is None else cells[dim - 1]
        if axis.matrix is None:
            lines = at_least_single(x).movedim(dim, -1) * _phase(axis)
            lines = lines.new_zeros(*lines.shape[:-1], axis.period).index_add(-1, axis.kept, lines)
            lines = torch.fft.fft(lines).real.narrow(-1, 0, axis.size)
            x = (lines if wanted is None else lines[..., wanted]).movedim(-1, dim).to(x.dtype)
        else:
            steps.append((dim, axis.matrix.T if wanted is None else axis.matrix.T[wanted]))
    x = along_axes(x, steps)
    return x if is_channel_major(x) else x.contiguous()


def _synthesis_order(x: Tensor, axes: list[Axis]) -> list[int]:
    """The first axis goes first, while the spectrum's odd sides still set its lines apart.

    With few channels side by side the last axis is the slow one, and goes first, while the array
    is small.
    """
    dims = list(range(1, len(axes) + 1))
    return dims if x.shape[-1] >= _MANY_CHANNELS and not is_channel_major(x) else dims[::-1]


def _phase(axis: Axis) -> Tensor:
    return torch.complex(*at_least_single(axis.phase).unbind(1))
