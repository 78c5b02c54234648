"""Polygons as triangles, whatever their winding and first corner."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ._polygons import Polygons

_REFLEX = torch.pi + 1.37e-2
_OVERLAP = 1.37e-3


def triangulate(points: Tensor, blocks: Sequence[Polygons], signs: Sequence[Tensor]) -> Tensor:
    """Split polygons into ``(F, 3)`` triangles, reversed where the sign is negative."""
    parts = []
    for block, sign in zip(blocks, signs, strict=True):
        triangles = block.corners.T[:, None] if len(block.corners) == 3 else _split(points, block)
        first, left, right = triangles.unbind(2)
        swap = (right - left) * (sign[:, None] < 0)
        parts.append(torch.stack([first, left + swap, right - swap], 2).view(-1, 3))
    return parts[0] if len(parts) == 1 else torch.cat(parts)


@torch.no_grad()
def _split(points: Tensor, block: Polygons) -> Tensor:
    """A fan from each polygon's most reflex corner or, if it is convex, its lowest point number."""
    corners, k = block.corners, len(block.corners)
    widest, place = block.angles.max(0)
    apex = torch.where(widest > _REFLEX, place, corners.min(0).indices)
    corners = corners.gather(0, (apex + torch.arange(k).to(apex)[:, None]) % k).T
    fans = torch.stack(torch.broadcast_tensors(corners[:, :1], corners[:, 1:-1], corners[:, 2:]), 2)
    # With two reflex corners, a fan can leave its polygon.
    rows = ((block.angles > _REFLEX).sum(0) > 1).nonzero()[:, 0]
    a, b, c = points[fans[rows]].unbind(2)
    areas = (torch.linalg.cross(b - a, c - a) * block.unit.T[rows, None]).sum(2) / 2
    for row in rows[areas.amin(1) < -_OVERLAP * block.area[rows]].tolist():
        ring, unit = corners[row], block.unit[:, row]
        places = _ears(*(x.numpy(force=True) for x in (points[ring], unit, ring)))
        fans[row] = ring[torch.from_numpy(places).to(ring)]
    return fans


def _ears(points: ndarray, unit: ndarray, numbers: ndarray) -> ndarray:
    """Cut off corners that hold no other, lowest point number first. Returns places in the ring."""
    ring, triangles = np.arange(len(points)), []
    while len(ring) > 2:
        for i in np.argsort(numbers[ring]):
            ear = ring[[i - 1, i, (i + 1) % len(ring)]]
            corners = points[ear]
            inward = np.cross(unit, np.roll(corners, -1, 0) - corners)
            depth = ((points[ring, None] - corners) * inward).sum(2)
            whole = depth[(i + 1) % len(ring), 0]  # twice the ear's area
            elsewhere = (points[ring, None] != corners).any(2).all(1)
            if whole > 0 and not (depth[elsewhere] > -1e-9 * whole).all(1).any():
                break  # a ring that crosses itself has no ear, and loses its last corner
        triangles.append(ear)
        ring = np.delete(ring, i)
    return np.stack(triangles)
