"""Derivatives along one axis: by its Fourier series, or by finite differences at a "wall"."""

import math
from functools import cache, partial

import numpy as np
import torch
from numpy.polynomial import polynomial
from torch import Tensor

from ..groups._products import precise_product
from ._axis import linear_map
from ._domain import IMAGE_SIGN, Side, with_image

_POINTS = 7
_HALF = _POINTS // 2
_SHORT = 3 * _POINTS  # cells of a line that has both walls and, in the middle, the plain stencil


def differentiate(x: Tensor, dim: int, spacing: float, side: Side, order: int) -> Tensor:
    """The first or second derivative along ``dim``."""
    if side != "wall":
        series, sign = partial(_by_series, dim=dim, order=order), IMAGE_SIGN[side]
        # Integrating by parts changes the sign, and exchanges sines and cosines.
        adjoint = partial(series, spacing=-spacing, sign=sign * (-1) ** order)
        return linear_map(x, partial(series, spacing=spacing, sign=sign), adjoint)
    if x.shape[dim] <= order:
        raise ValueError(
            f"The field has shape {tuple(x.shape)}, but a derivative of order {order} between "
            f"walls needs {order + 1} cells along each such axis. Refine the grid."
        )
    banded = partial(_by_differences, dim=dim, order=order, scale=spacing**-order)
    return linear_map(x, partial(banded, transpose=False), partial(banded, transpose=True))


def _by_series(x: Tensor, dim: int, order: int, spacing: float, sign: int) -> Tensor:
    lines = with_image(x, dim, sign).movedim(dim, -1)
    period = lines.shape[-1]
    k = torch.arange(period // 2 + 1, dtype=x.dtype, device=x.device)
    if order == 1:
        k = k * (2 * k != period)  # a Nyquist component has no sign
    k = k * (math.tau / (period * spacing))
    y = torch.fft.irfft(torch.fft.rfft(lines) * (1j * k if order == 1 else -(k**2)), period)
    return y.narrow(-1, 0, x.shape[dim]).movedim(-1, dim)


def _by_differences(x: Tensor, dim: int, order: int, scale: float, transpose: bool) -> Tensor:
    """Apply the matrix of a short line, whose middle row repeats along a longer one."""
    size = x.shape[dim]
    short = _constant_matrix(min(size, _SHORT), order, transpose)
    matrix = torch.tensor(short, dtype=x.dtype, device=x.device) * scale
    if size <= _SHORT:
        return precise_product(x.movedim(dim, -1).contiguous(), matrix.T).movedim(-1, dim)
    # Shifts of the flat array run at full speed. Where they cross a wall, the ends are replaced.
    flat, step = x.contiguous().view(-1), math.prod(x.shape[dim + 1 :])
    y, count = torch.zeros_like(flat), flat.shape[0] - (_POINTS - 1) * step
    inner = y.narrow(0, _POINTS // 2 * step, count)
    for j, weight in enumerate(short[_SHORT // 2][_POINTS : 2 * _POINTS]):
        if weight:
            inner.add_(flat.narrow(0, j * step, count), alpha=weight * scale)
    y, reach = y.view(x.shape), _POINTS + _POINTS // 2
    for rows, cells in (slice(_POINTS), slice(reach)), (slice(-_POINTS, None), slice(-reach, None)):
        end = x.movedim(dim, -1)[..., cells].contiguous()
        y.movedim(dim, -1)[..., rows] = precise_product(end, matrix[rows, cells].T)
    return y


@torch.compiler.assume_constant_result
def _constant_matrix(size: int, order: int, transpose: bool) -> list[list[float]]:
    return (_matrix(size, order).T if transpose else _matrix(size, order)).tolist()


@cache
def _matrix(size: int, order: int) -> np.ndarray:
    """Row i holds the derivatives, at cell i, of the Lagrange polynomials of the nearest cells."""
    points, matrix = min(size, _POINTS), np.zeros((size, size))
    for i in range(size):
        near = np.arange(points) + min(max(i - points // 2, 0), size - points)
        for j in near:
            others = near[near != j]
            coefficient = polynomial.polyfromroots(others - i)[order]
            matrix[i, j] = coefficient * math.factorial(order) / np.prod(j - others)
    return matrix
