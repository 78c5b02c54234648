"""Points that integrate over a case's surface alike, however it is meshed."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data import Sample

# The symmetric six-point rule, which integrates quartics over a triangle exactly.
_NODES = np.concatenate(
    [a + (1 - 3 * a) * np.eye(3) for a in (0.445948490915965, 0.091576213509771)], dtype=np.float32
)
_SHARES = np.repeat([0.223381589678011, 0.109951743655322], 3).astype(np.float32)
_LONG_SIDE = 0.237  # in rms radii; a face with shorter sides needs only its centroid
_FEWEST_DRAWN, _DRAW_ONE_IN = 32_768, 8


class Surface(NamedTuple):
    """``(3, M)`` points about ``centre`` in units of ``radius``, and ``(M,)`` shares that sum to 1.

    ``oriented``, if there is one, is false on sheets with no outside, whose normals have no sign.
    """

    pos: ndarray
    shares: ndarray
    normals: ndarray | None
    oriented: ndarray | None
    centre: ndarray
    radius: float
    area: float
    meshed: bool


def surface_of(sample: Sample) -> Surface:
    """The faces of a surface, the boundary of a solid, or the points of a cloud, in float32."""
    points, weights = sample.pos.numpy(force=True), sample.weights.numpy(force=True)
    if not (total := weights.sum()):
        raise ValueError("Every point has weight zero. Give areas or volumes, or leave them out.")
    origin = weights @ points / total
    offsets = np.subtract(points.T, origin[:, None], order="C")
    unit = (np.einsum("in,in->n", offsets, offsets) @ weights / total) ** 0.5 or 1.0
    pos = np.multiply(offsets, 1 / unit, dtype=np.float32)
    normals = None if sample.normals is None else sample.normals.numpy(force=True)
    faces = _counted_faces(sample, weights)
    if faces is None:
        rows, repeats = _drawn(weights)
        pos, oriented = pos[:, rows], None
        sizes = (weights[rows] * repeats / unit**2).astype(np.float32)
        normals = None if normals is None else normals[rows].T.astype(np.float32, order="C")
    else:
        has_normal = None if normals is None else np.einsum("ni,ni->n", normals, normals) > 0
        pos, sizes, normals, oriented = _on_faces(pos, has_normal, *faces)
    area = float(sizes.sum())
    shares = sizes / (area or 1)
    centre = pos @ shares
    pos = pos - centre[:, None]
    radius = float(np.einsum("im,im->m", pos, pos) @ shares) ** 0.5 or 1.0
    pos *= 1 / radius
    placed = origin + unit * centre, unit * radius, unit**2 * area
    return Surface(pos, shares, normals, oriented, *placed, meshed=faces is not None)


def _counted_faces(sample: Sample, weights: ndarray) -> tuple[ndarray, ndarray | float] | None:
    """``(3, F)`` faces whose corners all have weight, and how many each stands for."""
    if sample.faces is None or not len(sample.faces):
        return None
    faces = sample.faces.numpy(force=True)
    if len(faces) <= _FEWEST_DRAWN and weights.all():
        return np.ascontiguousarray(faces.T), 1.0
    corners = weights.astype(np.float32).take(faces)
    lightest = np.minimum(np.minimum(corners[:, 0], corners[:, 1]), corners[:, 2])
    if not lightest.any():
        return None
    rows, repeats = _drawn(lightest)
    return np.ascontiguousarray(faces.take(rows, 0).T), repeats


def _drawn(sizes: ndarray) -> tuple[ndarray, ndarray | float]:
    """The rows to integrate over, and how many each stands for. Of many, a stratified sample."""
    counted = sizes > 0
    count = max(_FEWEST_DRAWN, len(sizes) // _DRAW_ONE_IN)
    if (total := np.count_nonzero(counted)) <= count:
        return np.flatnonzero(counted), 1.0
    # Half by size and half by number, as small features have small faces.
    chance = sizes * (count / 2 / sizes.sum())
    np.add(chance, count / 2 / total, out=chance, where=counted)
    certain = np.flatnonzero(chance >= 1)
    chance[certain] = 0
    ends = chance.cumsum(dtype=float)
    marks = np.arange(int(ends[-1])) + np.random.default_rng(0).random(int(ends[-1]))
    chance[certain] = 1
    rows = np.concatenate([certain, ends.searchsorted(marks)])
    return rows, 1 / chance[rows]


def _on_faces(
    pos: ndarray, has_normal: ndarray | None, faces: ndarray, repeats: ndarray | float
) -> tuple[ndarray, ndarray, ndarray, ndarray | None]:
    corners = pos.take(faces, 1)
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    normals = np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))])
    doubled = np.sqrt(np.einsum("im,im->m", normals, normals))
    normals /= np.maximum(doubled, 1e-30)
    areas, centroids = (doubled * (repeats / 2)).astype(np.float32), corners[:, 0] + (u + v) / 3
    sides = np.einsum("im,im->m", u, u - v) + np.einsum("im,im->m", v, v)
    long = np.flatnonzero(sides > 1.5 * _LONG_SIDE**2)
    if len(long):
        face = np.tile(long, len(_NODES))
        centroids = np.hstack([centroids, (_NODES @ corners[:, :, long]).reshape(3, -1)])
        areas = np.hstack([areas, np.outer(_SHARES, areas[long]).ravel()])
        areas[long] = 0
        normals, faces = np.hstack([normals, normals[:, face]]), np.hstack([faces, faces[:, face]])
    oriented = None if has_normal is None or has_normal.all() else has_normal[faces].any(0)
    return centroids, areas, normals, oriented
