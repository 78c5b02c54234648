"""Areas, corner angles and normals of polygons, with no choice of diagonal or first corner.

Polygons come in blocks: an ``(F, k)`` array of point numbers for each number of corners ``k``.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

# Thresholds are odd numbers because engineered shapes have round sizes.
_THIN_TO_SHAPE = 4.37e-4
_THIN_TO_EDGE = 4.37e-2
_WEAK = 0.437
_CANCELLED = 1.37e-3
_REFLEX = np.pi + 1.37e-2
_CORNERS_IN_CACHE = 2**14


class Polygons(NamedTuple):
    """The measures of one block. Arrays over corners are ``(k, F)``, vectors ``(3, F)``."""

    corners: ndarray
    centre: ndarray
    unit: ndarray
    area: ndarray
    longest_edge: ndarray
    shares: ndarray
    angles: ndarray


def in_pieces(points: ndarray, block: ndarray) -> Iterator[tuple[slice, ndarray]]:
    """Yield rows of ``block`` and their ``(3, k, rows)`` coordinates, a cacheful at a time."""
    for rows in _cachefuls(*block.shape):
        yield rows, np.ascontiguousarray(points.take(block[rows].T, axis=0).transpose(2, 0, 1))


def _cachefuls(count: int, corners: int) -> Iterator[slice]:
    step = max(1, _CORNERS_IN_CACHE // corners)
    return (slice(start, start + step) for start in range(0, count, step))


def joined(parts: Sequence[ndarray]) -> ndarray:
    """``np.concatenate``, without a copy if there is one part."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def dot(a: ndarray, b: ndarray) -> ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def ratio(a: ndarray, b: ndarray) -> ndarray:
    """``a / b`` for a non-negative ``b``, and zero where ``b`` is."""
    return a / np.where(b > 0, b, np.inf)


def _cross(a: ndarray, b: ndarray) -> ndarray:
    return np.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def _fan(xyz: ndarray) -> tuple[ndarray, ndarray]:
    """Each polygon's centre, and the vector areas of the triangles from there to its edges."""
    centre = xyz.mean(1)
    spokes = xyz - centre[:, None]
    return centre, _cross(spokes, np.roll(spokes, -1, 1)) / 2


def cone_volume(xyz: ndarray) -> ndarray:
    """The signed volume of the cone from the origin to each polygon."""
    if xyz.shape[1] == 3:
        return dot(xyz[:, 0], _cross(xyz[:, 1], xyz[:, 2])) / 6
    centre, triangles = _fan(xyz)
    return dot(centre, triangles.sum(1)) / 3


def measure_polygons(points: ndarray, block: ndarray) -> Polygons:
    """Measure one block. A corner's share of the area follows the fan triangles beside it."""
    count, k = block.shape
    shapes = [(3, count), (3, count), (count,), (count,), (k, count), (k, count)]
    result = Polygons(np.ascontiguousarray(block.T), *map(np.empty, shapes))
    for rows, xyz in in_pieces(points, block):
        centre, triangles = _fan(xyz)
        vector = triangles.sum(1)
        area = np.sqrt(dot(vector, vector))
        unit = ratio(vector, area)
        sectors = np.sqrt(dot(triangles, triangles))
        shares = (sectors + np.roll(sectors, 1, 0)) * ratio(area, 2 * sectors.sum(0))
        after = np.roll(xyz, -1, 1) - xyz
        before = np.roll(after, 1, 1)
        longest = np.sqrt(dot(after, after).max(0))
        # Adding zero clears the sign of -0.0, which an edge of no length would hand to arctan2.
        turn = np.arctan2(dot(_cross(before, after), unit) + 0.0, dot(before, after) + 0.0)
        angles = np.pi - (np.abs(turn) if k == 3 else turn)
        for target, values in zip(
            result[1:], (centre, unit, area, longest, shares, angles), strict=True
        ):
            target[..., rows] = values
    return result


def point_areas(blocks: Sequence[Polygons], count: int) -> ndarray:
    """The area that each of ``count`` points stands for."""
    return np.sum([np.bincount(b.corners.ravel(), b.shares.ravel(), count) for b in blocks], 0)


def centre_and_radius(points: ndarray, weights: ndarray) -> tuple[ndarray, float]:
    """The weighted centre, and the root mean square distance from it."""
    if not weights.sum() > 0:
        raise ValueError("Its cells have no area or volume. Export the mesh again.")
    centre = weights @ points / weights.sum()
    offsets = (points - centre).T
    return centre, float(np.sqrt(weights @ dot(offsets, offsets) / weights.sum()))


def point_normals(
    blocks: Sequence[Polygons], signs: Sequence[ndarray], labels: ndarray, radius: float
) -> ndarray:
    """Angle-weighted unit normals, shared by points with one label; zero where faces cancel."""
    total = np.zeros((3, len(labels)))
    indices = [labels[block.corners] for block in blocks]
    for block, sign, index in zip(blocks, signs, indices, strict=True):
        for rows in _cachefuls(len(sign), len(index)):
            # A sliver can have a wide angle and a normal that is rounding noise, so it fades out.
            longest, corners = block.longest_edge[rows], index[:, rows].ravel().astype(np.intp)
            thin = np.minimum(_THIN_TO_SHAPE * radius, _THIN_TO_EDGE * longest)
            trust = np.minimum(1, ratio(2 * block.area[rows], longest * thin)) ** 2
            for sums, part in zip(total, block.unit[:, rows] * (sign[rows] * trust), strict=True):
                np.add.at(sums, corners, (block.angles[:, rows] * part).ravel())
    # A point among slivers leans on its neighbours, and more so the less it has of its own.
    lean = np.maximum(0, 1 - np.sqrt(dot(total, total)) / _WEAK)
    around = np.zeros_like(total)
    for index in indices:
        index = index[:, (lean > 0)[index].any(0)]
        np.add.at(around.T, index, total[:, index].mean(1).T)
    total += lean * around
    length = np.sqrt(dot(total, total))
    return ratio(total, length * (length > _CANCELLED)).T[labels]


def triangulate(blocks: Sequence[Polygons], signs: Sequence[ndarray]) -> ndarray:
    """Split polygons into triangles, reversed where the sign is negative.

    Each is a fan from the polygon's most reflex corner or, if it is convex, its lowest point
    number, so the winding has no say.
    """
    triangles = []
    for block, sign in zip(blocks, signs, strict=True):
        corners, k = block.corners, len(block.corners)
        if k > 3:
            concave = block.angles.max(0) > _REFLEX
            apex = np.where(concave, block.angles.argmax(0), corners.argmin(0))
            corners = np.take_along_axis(corners, (apex + np.arange(k)[:, None]) % k, 0)
        first, left, right = np.broadcast_arrays(corners[:1], corners[1:-1], corners[2:])
        left, right = np.where(sign < 0, right, left), np.where(sign < 0, left, right)
        triangles.append(np.stack([first.T, left.T, right.T], -1).reshape(-1, 3))
    return joined(triangles)
