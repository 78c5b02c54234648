"""The rotations and reflections that might map a shape onto itself."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy import ndarray

_NEAR_TIE = 0.863
_PARALLEL = 0.9993
_FOLDS = np.arange(1, 9)


def candidates(points: ndarray, weightings: Sequence[ndarray], hints: ndarray) -> ndarray:
    """Orthogonal ``(n, 3, 3)`` matrices that fix the second moments of centred points.

    The first weighting is the shape's. Where moments tie, the others may mark axes on it, and so
    may the ``(h, 3)`` unit vectors ``hints``.
    """
    moments = points.T * weightings[0] @ points
    values, vectors = np.linalg.eigh(moments)
    axes = list(vectors.T)
    if values[0] > _NEAR_TIE * values[2]:  # a sphere or a cube
        farthest = points[np.square(points).sum(1).argmax()]
        axes = [*hints, farthest / np.linalg.norm(farthest), *axes]
    elif values[0] > _NEAR_TIE * values[1] or values[1] > _NEAR_TIE * values[2]:
        axes += list(hints)
    found = [-np.eye(3)]
    for axis in axes:
        found += [_rotation(axis, np.pi), -_rotation(axis, np.pi)]
        plane = np.linalg.svd(axis[None])[2][1:]
        low, high = np.linalg.eigvalsh(plane @ moments @ plane.T)
        if low > _NEAR_TIE * high:
            for weights in weightings:
                found += _around(axis, plane, points @ plane.T, weights)
    matrices = np.stack(found)
    alike = np.einsum("aij,bij->ab", matrices, matrices) > 3 * _PARALLEL
    return matrices[~np.triu(alike, 1).any(0)]


def _around(axis: ndarray, plane: ndarray, flat: ndarray, weights: ndarray) -> Iterator[ndarray]:
    """The symmetries of a regular polygon about ``axis``, placed by the strongest harmonic.

    On a body of revolution that is noise, and any polygon will do.
    """
    z = flat @ [1, 1j]
    harmonics = (weights * np.abs(z) ** 4) @ np.exp(1j * np.angle(z))[:, None] ** _FOLDS
    best = np.abs(harmonics).argmax()
    folds = _FOLDS[best]
    yield from (_rotation(axis, 2 * np.pi / n) for n in {3, 4, max(2, folds)})
    steps = {*(np.arange(2 * folds) / (2 * folds)), 0.25, 0.5, 0.75}
    for angle in np.angle(harmonics[best]) / folds + np.pi * np.array(sorted(steps)):
        flip = _rotation(np.array([np.cos(angle), np.sin(angle)]) @ plane, np.pi)
        yield from (flip, -flip)


def _rotation(axis: ndarray, angle: float) -> ndarray:
    along = np.outer(axis, axis)
    x, y, z = axis
    across = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return along + np.cos(angle) * (np.eye(3) - along) + np.sin(angle) * across
