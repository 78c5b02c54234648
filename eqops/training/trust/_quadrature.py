"""Points that integrate over a case's surface alike, however it is meshed."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data import Sample

# The symmetric six-point rule, which integrates quartics over a triangle exactly.
_NODES = np.concatenate(
    [a + (1 - 3 * a) * np.eye(3) for a in (0.445948490915965, 0.091576213509771)]
)
_SHARES = np.repeat([0.223381589678011, 0.109951743655322], 3)
_LONG_SIDE = 0.237  # in rms radii; a face with shorter sides needs only its centroid
_FEWEST_DRAWN, _DRAW_ONE_IN = 32_768, 8


class Surface(NamedTuple):
    """``(3, M)`` points about ``centre`` in units of ``radius``, and ``(M,)`` shares that sum to 1.

    ``oriented`` is 1 where the normal's sign means something, and 0 on a sheet with no outside.
    """

    pos: ndarray
    shares: ndarray
    normals: ndarray | None
    oriented: ndarray
    centre: ndarray
    radius: float
    area: float


def surface_of(sample: Sample) -> Surface:
    """The faces of a surface, the boundary of a solid, or the points of a bare cloud."""
    pos, weights = sample.pos.numpy(force=True), sample.weights.numpy(force=True)
    normals = None if sample.normals is None else sample.normals.numpy(force=True)
    if not weights.any():
        raise ValueError("Every point has weight zero. Give areas or volumes, or leave them out.")
    faces = np.empty((3, 0), int) if sample.faces is None else sample.faces.numpy(force=True).T
    # A face is no larger than its lightest corner allows, and does not count if that has no weight.
    lightest = np.minimum(np.minimum(weights[faces[0]], weights[faces[1]]), weights[faces[2]])
    if lightest.any():
        rows, repeats = _drawn(lightest)
        pos, weights, normals, oriented = _on_faces(pos, normals, faces[:, rows], repeats)
    else:
        rows, repeats = _drawn(weights)
        pos, weights = pos[rows].T, weights[rows] * repeats
        normals = None if normals is None else normals[rows].T
        oriented = np.ones(len(weights))
    shares = weights / weights.sum()
    centre, radius = _centre_and_radius(pos, shares)
    pos = (pos - centre[:, None]) / radius
    return Surface(pos, shares, normals, oriented, centre, radius, weights.sum())


def _centre_and_radius(pos: ndarray, shares: ndarray) -> tuple[ndarray, float]:
    centre = pos @ shares
    return centre, np.sqrt((np.square(pos - centre[:, None]) @ shares).sum()) or 1.0


def _drawn(sizes: ndarray) -> tuple[ndarray | slice, ndarray]:
    """The rows to integrate over, and how many each stands for. Of many, a stratified sample."""
    counted = sizes > 0
    count = max(_FEWEST_DRAWN, len(sizes) // _DRAW_ONE_IN)
    if (total := np.count_nonzero(counted)) <= count:
        return slice(None) if total == len(sizes) else np.flatnonzero(counted), np.ones(total)
    # Half by size and half by number, as small features have small faces.
    expected = sizes * (count / 2 / sizes.sum()) + counted * (count / 2 / total)
    ends = np.minimum(expected, 1).cumsum()
    marks = np.arange(int(ends[-1])) + np.random.default_rng(0).random(int(ends[-1]))
    drawn = ends.searchsorted(marks)
    rows = np.concatenate([np.flatnonzero(expected >= 1), drawn[expected[drawn] < 1]])
    return rows, 1 / np.minimum(expected[rows], 1)


def _on_faces(
    pos: ndarray, point_normals: ndarray | None, faces: ndarray, repeats: ndarray
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    corners = np.stack([pos.take(column, 0).T for column in faces])
    u, v = corners[1] - corners[0], corners[2] - corners[0]
    normals = np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))])
    doubled = np.sqrt(np.einsum("im,im->m", normals, normals))
    normals /= np.maximum(doubled, 1e-300)
    areas, centroids = doubled * repeats / 2, corners[0] + (u + v) / 3
    oriented = np.ones(len(areas))
    if point_normals is not None:
        has_normal = np.einsum("ni,ni->n", point_normals, point_normals) > 0
        oriented *= has_normal[faces[0]] | has_normal[faces[1]] | has_normal[faces[2]]
    radius = _centre_and_radius(centroids, areas / areas.sum())[1] if len(areas) > 1 else 0.0
    mean_square_side = np.einsum("im,im->m", u, u - v) + np.einsum("im,im->m", v, v)
    long = np.flatnonzero(mean_square_side * (2 / 3) > (_LONG_SIDE * radius) ** 2)
    nodes = np.einsum("qk,kim->iqm", _NODES, corners[:, :, long]).reshape(3, -1)
    node_areas, face = np.outer(_SHARES, areas[long]).ravel(), np.tile(long, len(_NODES))
    areas[long] = 0
    return (
        np.concatenate([centroids, nodes], 1),
        np.concatenate([areas, node_areas]),
        np.concatenate([normals, normals[:, face]], 1),
        np.concatenate([oriented, oriented[face]]),
    )
