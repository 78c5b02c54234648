"""Compare a shape and its fields with their images under a rotation or reflection."""

from typing import NamedTuple

import numpy as np
import scipy
import torch
from e3nn.o3 import Irreps
from numpy import ndarray

from ...groups import wigner_d

_NEAREST = 6
_OFF_SURFACE = 0.00737  # of the radius
_OFF_FACETS, _COARSEST = 0.137, 0.237  # of the spacing, up to this share of the radius


class Field(NamedTuple):
    """``(N, irreps.dim)`` values with a root mean square of 1, less the means of scalars."""

    values: ndarray
    irreps: Irreps


class Match(NamedTuple):
    """Where ``matrix`` takes the points ``rows``: their nearest points, and how far those are."""

    matrix: ndarray
    rows: ndarray
    near: ndarray
    distance: ndarray


class Shape:
    """The points ``rows`` of a centred shape of radius 1. Its mesh need have no symmetry."""

    def __init__(self, points: ndarray, normals: ndarray, rows: ndarray) -> None:
        self.points, self.normals, self.rows = points, normals, rows
        self.tree = scipy.spatial.KDTree(points[rows], balanced_tree=False, compact_nodes=False)

    def match(self, matrix: ndarray, rows: ndarray) -> Match:
        ranks = range(1, min(_NEAREST, len(self.rows)) + 1)
        distance, near = self.tree.query(self.points[rows] @ matrix.T, ranks)
        return Match(matrix, rows, self.rows[near], distance)

    def misfit(self, match: Match) -> float | None:
        """The typical distance from the image to the shape, or ``None`` if some part is off it."""
        matrix, rows, near, distance = match
        offsets = (self.points[rows] @ matrix.T)[:, None] - self.points[near]
        own, theirs = (self.normals[rows] @ matrix.T)[:, None], self.normals[near]
        cosine = (own * theirs).sum(2, keepdims=True)
        # Along the mean of two normals, a chord of a circle has no length.
        height = np.abs((offsets * (theirs + np.sign(cosine) * own)).sum(2)) / 2
        height = np.where(np.abs(cosine[..., 0]) > 0.437, height, distance).min(1)
        spacing = np.linalg.norm(offsets - offsets[:, :1], axis=2).max(1)
        on_surface = own.any((1, 2))
        allowed = np.where(on_surface, _OFF_FACETS * spacing.clip(max=_COARSEST), 1.37 * spacing)
        beside = distance[:, 0] > 2.37 * spacing + _OFF_SURFACE
        if (beside | (height > _OFF_SURFACE + allowed)).any():
            return None
        return float(np.sqrt(np.square(height[on_surface] if on_surface.any() else height).mean()))

    def residual(self, match: Match, field: Field) -> ndarray:
        """A field less its image, shortened by what the gap to the nearest point can explain."""
        matrix, rows, near, distance = match
        there = field.values[near]
        action = wigner_d(field.irreps, torch.from_numpy(matrix)).numpy()
        difference = field.values[rows] @ action.T - there[:, 0]
        apart = np.linalg.norm(self.points[near] - self.points[near[:, :1]], axis=2)
        change = np.linalg.norm(there - there[:, :1], axis=2)
        slack = (change * (distance[:, :1] / apart.clip(min=1e-12)).clip(max=1)).max(1)
        size = np.linalg.norm(difference, axis=1).clip(min=1e-300)
        return difference * (1 - slack / size.clip(min=slack))[:, None]
