"""Rotating a grid by a matrix that does not map cells onto cells."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def resample(rows: Tensor, matrix: Tensor) -> Tensor:
    """Interpolate ``(..., *sides, C)`` linearly at the rotated cells. Values do not rotate."""
    ndim = len(matrix)
    sides = rows.shape[-1 - ndim : -1]
    source = 2 * (_centres(sides) @ matrix) / torch.tensor(sides)
    fields = rows.reshape(-1, *sides, rows.shape[-1]).movedim(-1, 1)
    places = source.flip(-1).to(rows).expand(len(fields), *source.shape)
    rotated = grid_sample(fields, places, padding_mode="border", align_corners=False)
    return rotated.movedim(1, -1).reshape(rows.shape)


def inside(rows: Tensor, ndim: int) -> Tensor:
    """Zero the cells outside the ball that stays within the box under every rotation."""
    sides = rows.shape[-1 - ndim : -1]
    ball = _centres(sides).norm(dim=-1, keepdim=True) <= min(sides) / 2 - 1
    return rows * ball.to(rows)


def _centres(sides: torch.Size) -> Tensor:
    axes = [torch.arange(n, dtype=torch.float64) - (n - 1) / 2 for n in sides]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
