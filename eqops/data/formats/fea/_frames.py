"""The local coordinate systems of finite element input."""

import numpy as np
from numpy import ndarray

from .._errors import Refusal


def unit(vectors: ndarray) -> ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    if not (lengths > 0).all():
        raise Refusal("The points that define a coordinate system coincide or lie on one line.")
    return vectors / lengths


def frame_through(origin: ndarray, on_axis: ndarray, in_plane: ndarray) -> ndarray:
    """Right-handed axes as rows: the first toward ``on_axis``, the second toward ``in_plane``."""
    first = unit(on_axis - origin)
    third = unit(np.cross(first, in_plane - origin))
    return np.stack(np.broadcast_arrays(first, np.cross(third, first), third), -2)


def cartesian(points: ndarray, kind: str) -> ndarray:
    """From rectangular, cylindrical or spherical (radius, polar angle, azimuth), in degrees."""
    if kind == "R":
        return points
    radius, (angle, azimuth) = points[:, 0], np.radians(points[:, 1:]).T
    if kind == "C":
        return np.stack([radius * np.cos(angle), radius * np.sin(angle), points[:, 2]], 1)
    ring = radius * np.sin(angle)
    return np.stack([ring * np.cos(azimuth), ring * np.sin(azimuth), radius * np.cos(angle)], 1)
