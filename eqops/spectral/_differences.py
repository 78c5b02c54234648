"""Finite differences between two walls, for fields whose boundary condition is not known."""

import math
from functools import cache

import torch
from numpy.polynomial import polynomial
from torch import Tensor

_POINTS = 7


def differentiate(x: Tensor, dim: int, spacing: float, order: int) -> Tensor:
    """The derivative along ``dim`` of the polynomial through the seven nearest cells."""
    size = x.shape[dim]
    if size <= order:
        raise ValueError(
            f"The field has shape {tuple(x.shape)}, but a derivative of order {order} between "
            f"walls needs {order + 1} cells along each such axis. Refine the grid."
        )
    points = min(size, _POINTS)
    weights = x.new_tensor(_weights(points, order)) / spacing**order
    lines, half = x.movedim(dim, -1), points // 2
    first, last = (
        (cells[..., None, :] * rows).sum(-1).movedim(-1, dim)
        for cells, rows in (
            (lines[..., :points], weights[:half]),
            (lines[..., -points:], weights[half + 1 :]),
        )
    )
    inner = x.narrow(dim, 0, size - points + 1) * weights[half, 0]
    for j in range(1, points):
        inner = inner.addcmul(x.narrow(dim, j, size - points + 1), weights[half, j])
    return torch.cat([first, inner, last], dim)


@cache
def _weights(points: int, order: int) -> list[list[float]]:
    """Row i holds the derivatives, at cell i, of each cell's Lagrange polynomial."""

    def weight(i: int, j: int) -> float:
        others = [m for m in range(points) if m != j]
        coefficient = polynomial.polyfromroots([m - i for m in others])[order]
        return float(coefficient) * math.factorial(order) / math.prod(j - m for m in others)

    return [[weight(i, j) for j in range(points)] for i in range(points)]
