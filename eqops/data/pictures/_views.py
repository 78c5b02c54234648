"""What each pixel of a picture sees: a small depth-buffer renderer that needs no display."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from numpy import ndarray

_PIXELS = 560
_MARGINS = 3.137, 3.291, 0  # odd, to keep the edges of round-sized shapes off the pixels' centres
_TRIANGLES_AT_ONCE = 2**14


class View(NamedTuple):
    """For each pixel, the points that it mixes, their shares, and its brightness (0 if empty)."""

    points: ndarray
    shares: ndarray
    light: ndarray

    @classmethod
    def blank(cls, xyz: ndarray) -> "View":
        width, height = xyz[:, :2].max(0).astype(int) + 4
        shape = height, width, 3
        return cls(np.zeros(shape, int), np.zeros(shape), np.zeros(shape[:2]))

    def show(self, values: ndarray) -> ndarray:
        return np.where(self.light > 0, (values[self.points] * self.shares).sum(-1), np.nan)


def project(pos: ndarray, used: ndarray, eye: ndarray, up: ndarray) -> ndarray:
    """Coordinates in pixels, to the right, upward and toward the eye, fitted to ``used`` points."""
    right = np.cross(up, eye)
    axes = np.stack([right, np.cross(eye, right), eye])
    xyz = pos @ (axes / np.linalg.norm(axes, axis=1, keepdims=True)).T
    low, high = xyz[used].min(0), xyz[used].max(0)
    return (np.clip(xyz, low, high) - low) * (_PIXELS / ((high - low)[:2].max() or 1)) + _MARGINS


def _ranges(low: ndarray, high: ndarray) -> tuple[ndarray, ndarray]:
    """Every integer in each interval [low, high), and the interval that it came from."""
    first = np.ceil(low).astype(int)
    counts = np.maximum(np.ceil(high).astype(int) - first, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owner)) + (first - counts.cumsum() + counts)[owner], owner


def _fragments(xyz: ndarray, faces: ndarray) -> Iterator[tuple[ndarray, ...]]:
    """Each pixel that each triangle covers: row, column, depth, corners, shares and tilt."""
    for start in range(0, len(faces), _TRIANGLES_AT_ONCE):
        corners = faces[start : start + _TRIANGLES_AT_ONCE]
        corners = np.take_along_axis(corners, xyz[corners, 1].argsort(1), 1)
        row, triangle = _ranges(xyz[corners[:, 0], 1], xyz[corners[:, 2], 1])
        corners = corners[triangle]
        a, b, c = xyz[corners.T]
        # A row crosses the long edge from a to c, and one of the two edges at b.
        long = (row - a[:, 1]) / (c - a)[:, 1]
        lower = row < b[:, 1]
        far = np.where(lower, a[:, 1], c[:, 1])
        short = (row - far) / (b[:, 1] - far)
        one = np.stack([1 - long, 0 * long, long], 1)
        other = np.stack([(1 - short) * lower, short, (1 - short) * ~lower], 1)
        x0, x1 = ((shares * xyz[corners, 0]).sum(1) for shares in (one, other))
        column, span = _ranges(np.minimum(x0, x1), np.maximum(x0, x1))
        shares = one[span] + ((column - x0[span]) / (x1 - x0)[span])[:, None] * (other - one)[span]
        normal = np.cross((b - a)[span], (c - a)[span])
        tilt = np.abs(normal[:, 2]) / (np.linalg.norm(normal, axis=1) + 1e-300)
        depth = (shares * xyz[corners[span], 2]).sum(1)
        yield row[span], column, depth, corners[span], shares, tilt


def _paint(xyz: ndarray, fragments: Iterator[tuple[ndarray, ...]]) -> View:
    view = View.blank(xyz)
    nearest = np.full(view.light.shape, -np.inf)
    for row, column, depth, points, shares, tilt in fragments:
        np.maximum.at(nearest, (row, column), depth)
        front = depth == nearest[row, column]
        for image, values in zip(view, (points, shares, 0.7 + 0.3 * tilt), strict=True):
            image[row[front], column[front]] = values[front]
    return view


def surface_view(xyz: ndarray, faces: ndarray) -> View:
    return _paint(xyz, _fragments(xyz, faces))


def cloud_view(xyz: ndarray) -> View:
    """Each point is a disc, smaller the more there are."""
    radius = int(np.clip(0.8 * _PIXELS / np.sqrt(len(xyz)), 1, 6))
    xyz = xyz + radius
    column, row = xyz[:, :2].astype(int).T
    points = np.broadcast_to(np.arange(len(xyz))[:, None], xyz.shape)
    shares, tilt = np.broadcast_to(1 / 3, xyz.shape), np.ones(len(xyz))
    offsets = np.ndindex(2 * radius + 1, 2 * radius + 1)
    discs = (
        (row + i - radius, column + j - radius, xyz[:, 2], points, shares, tilt)
        for i, j in offsets
        if np.hypot(i - radius, j - radius) <= radius
    )
    return _paint(xyz + radius, discs)


def section_view(xyz: ndarray, faces: ndarray, used: ndarray) -> View:
    """A cut through the middle of a solid, interpolated from the three nearest points."""
    middle = 0.50137 * xyz[:, 2].max() + 0.49863 * xyz[:, 2].min()
    view = View.blank(xyz)
    for row, column, depth, *_ in _fragments(xyz, faces):
        np.add.at(view.light, (row, column), depth > middle)
    view.light[:] %= 2  # inside, if the boundary is crossed an odd number of times on the way
    row, column = view.light.nonzero()
    pixels = np.stack([column, row, np.full(len(row), middle)], 1)
    distance, near = scipy.spatial.KDTree(xyz[used], balanced_tree=False).query(pixels, k=3)
    closeness = 1 / (distance + 1e-9)
    view.points[row, column] = used[near]
    view.shares[row, column] = closeness / closeness.sum(1, keepdims=True)
    return view
