"""Areas, corner angles and normals of polygons, with no choice of diagonal or first corner.

Polygons come in blocks: an ``(F, k)`` tensor of point numbers for each number of corners ``k``.
All results are differentiable in the points, also where a face has no area.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# No threshold is round, because engineered shapes have round sizes.
_THIN_TO_SHAPE = 4.37e-4
_THIN_TO_EDGE = 4.37e-2
_WEAK = 0.437
_CANCELLED = 1.37e-3
_CORNERS_IN_CACHE = 2**15


class Polygons(NamedTuple):
    """The measures of one block. Arrays over corners are ``(k, F)``, vectors ``(3, F)``."""

    corners: Tensor
    centre: Tensor
    unit: Tensor
    area: Tensor
    longest_edge: Tensor
    shares: Tensor
    angles: Tensor


def in_pieces(points: Tensor, block: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yield rows of ``block`` and their ``(3, k, rows)`` coordinates, a cacheful at a time."""
    for rows in _cachefuls(len(block), block.shape[1], points):
        yield rows, at_corners(points, block[rows]).permute(2, 1, 0).contiguous()


def _cachefuls(count: int, corners: int, like: Tensor) -> Iterator[slice]:
    # The backward pass of each piece would cost as much as that of the whole.
    whole = like.requires_grad or like.device.type != "cpu"
    step = max(1, count if whole else _CORNERS_IN_CACHE // corners)
    return (slice(start, start + step) for start in range(0, count, step))


def dot(a: Tensor, b: Tensor) -> Tensor:
    (ax, ay, az), (bx, by, bz) = a.unbind(), b.unbind()
    return (ax * bx).addcmul_(ay, by).addcmul_(az, bz)


def ratio(a: Tensor, b: Tensor) -> Tensor:
    """``a / b`` for a non-negative ``b``, and zero where ``b`` is."""
    return a / torch.threshold(b, 0, torch.inf)


def _root(square: Tensor) -> Tensor:
    """The square root, with a derivative of zero at zero."""
    return square.relu().sqrt()


def _cross(a: Tensor, b: Tensor) -> Tensor:
    u, v = a.unbind(), b.unbind()
    return torch.stack([(u[i - 2] * v[i - 1]).sub_(u[i - 1] * v[i - 2]) for i in range(3)])


def _fan(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """Each polygon's centre, and twice the vector areas from there to its edges."""
    centre = xyz.mean(1)
    spokes = xyz - centre[:, None]
    return centre, _cross(spokes, spokes.roll(-1, 1))


def cone_volume(corners: Sequence[Tensor]) -> Tensor:
    """The signed volume of the cone from the origin to polygons with these ``(3, F)`` corners."""
    if len(corners) == 3:
        return dot(corners[0], _cross(corners[1], corners[2])) / 6
    centre, triangles = _fan(torch.stack(list(corners), 1))
    return dot(centre, triangles.sum(1)) / 6


def measure_polygons(points: Tensor, block: Tensor) -> Polygons:
    """Measure one block. A corner's share of the area follows the fan triangles beside it."""
    count, k = block.shape
    shapes = [(3, count), (3, count), (count,), (count,), (k, count), (k, count)]
    result = Polygons(block.T.contiguous(), *map(points.new_empty, shapes))
    for rows, xyz in in_pieces(points, block):
        after = xyz.roll(-1, 1) - xyz
        before = after.roll(1, 1)
        if k == 3:  # the common case, in which all corners have one share and one sine
            centre, vector = xyz.mean(1), _cross(before[:, 0], after[:, 0])
        else:
            centre, triangles = _fan(xyz)
            vector = triangles.sum(1)
        double = _root(dot(vector, vector))
        area, unit = double / 2, ratio(vector, double)
        if k == 3:
            shares, sine = area / 3, double
        else:
            sectors = _root(dot(triangles, triangles))
            shares = (sectors + sectors.roll(1, 0)) * ratio(area, 2 * sectors.sum(0))
            # Solvers store a triangle as a quadrilateral with a repeated corner, which counts once.
            before = before.where(dot(before, before) > 0, before.roll(1, 1))
            sine = dot(_cross(before, after), unit) + 0.0
        # An edge of no length would give atan2 a zero of either sign, and get a NaN derivative.
        cosine = dot(before, after)
        angles = torch.pi - torch.atan2(sine, cosine.masked_fill((sine == 0) & (cosine == 0), -1))
        longest = _root(dot(after, after).amax(0))
        for target, values in zip(
            result[1:], (centre, unit, area, longest, shares, angles), strict=True
        ):
            target[..., rows] = values
    return result


def add_up(index: Tensor, values: Tensor, count: int) -> Tensor:
    """The sum of the ``values`` at each of ``count`` indices: a differentiable ``bincount``."""
    return values.new_zeros(count).scatter_add_(0, index.flatten(), values.flatten())


def at_corners(values: Tensor, faces: Tensor) -> Tensor:
    """``values[faces]``, several times faster."""
    return values.index_select(0, faces.flatten()).unflatten(0, faces.shape)


def centre_and_radius(points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted centre, and the root mean square distance from it."""
    if not (total := weights.sum()) > 0:
        raise ValueError("Its cells have no area or volume. Export the mesh again.")
    centre = weights @ points / total
    return centre, ((weights @ (points - centre).square()).sum() / total).sqrt()


def point_normals(
    blocks: Sequence[Polygons], signs: Sequence[Tensor], labels: Tensor, radius: Tensor
) -> Tensor:
    """Angle-weighted unit normals, shared by points with one label; zero where faces cancel."""
    total = radius.new_zeros(3, len(labels))
    indices = [labels.take(block.corners) for block in blocks]
    for block, sign, index in zip(blocks, signs, indices, strict=True):
        for rows in _cachefuls(len(sign), len(index), radius):
            # A sliver can have a wide angle and a normal that is rounding noise, so it fades out.
            longest = block.longest_edge[rows]
            thin = torch.minimum(_THIN_TO_SHAPE * radius, _THIN_TO_EDGE * longest)
            trust = ratio(2 * block.area[rows], longest * thin).clamp(max=1).square()
            parts = (block.unit[:, rows] * (sign[rows] * trust))[:, None] * block.angles[:, rows]
            total.scatter_add_(1, index[:, rows].flatten().expand(3, -1), parts.flatten(1))
    # A point among slivers borrows from its neighbours, the more so the less it has of its own.
    lack = (1 - _root(dot(total, total)) / _WEAK).relu()
    if (weak := lack > 0).any():
        around = torch.zeros_like(total)
        for index in indices:
            index = index[:, weak.take(index).any(0)]
            means = total[:, index].mean(1).repeat(1, len(index))
            around.scatter_add_(1, index.flatten().expand(3, -1), means)
        total = total + lack * around
    length = _root(dot(total, total))
    return ratio(total, length * (length > _CANCELLED)).T.contiguous().index_select(0, labels)
