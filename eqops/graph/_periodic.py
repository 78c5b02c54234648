"""Periodic cells, and the images of points that lie within a radius of one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._checks import check_finite, values_of

MOST_IMAGES = 2**25
_FLAT = 1e-12  # the squared volume, with edges of unit length, of a cell that has none
_MARGIN = 1e-6  # in cells: more than the rounding of any fractional coordinate


class Images(NamedTuple):
    """Points moved by ``shifts`` whole cell vectors to ``pos``; ``rows`` says which points.

    ``inside`` numbers each point's one image inside its cell.
    """

    pos: np.ndarray
    shifts: np.ndarray
    rows: np.ndarray
    inside: np.ndarray


def cell_rows(
    cell: Tensor | None, periodic: Sequence[bool] | Tensor | None, shapes: int, like: Tensor
) -> Tensor | None:
    """The cell of each shape in float64, with zero for a vector along which it does not repeat."""
    if cell is None:
        if periodic is not None:
            raise ValueError("periodic was passed without cell. Pass the cell's vectors too.")
        return None
    ndim = like.shape[1]
    cell = torch.as_tensor(cell, dtype=torch.float64, device=like.device)
    if cell.shape not in ((ndim, ndim), (shapes, ndim, ndim)):
        raise ValueError(
            f"cell has shape {tuple(cell.shape)}, but must hold a vector in each row, as "
            f"({ndim}, {ndim}) or ({shapes}, {ndim}, {ndim}) for these {shapes} shapes. For a box, "
            "pass torch.diag(lengths); for several cells, pass batch= too."
        )
    check_finite(cell, "cell")
    if periodic is not None:
        periodic = torch.as_tensor(periodic, device=like.device)
        if periodic.dtype != torch.bool or periodic.shape not in ((), (ndim,), (shapes, ndim)):
            raise ValueError(
                f"periodic has shape {tuple(periodic.shape)} and dtype {periodic.dtype}. Pass True "
                f"or False for each cell vector, as ({ndim},) or ({shapes}, {ndim})."
            )
        if values_of(periodic & ~cell.any(-1)).any():
            raise ValueError(
                "periodic is True for a row of cell that is zero. Pass that vector, or False."
            )
        cell = cell * periodic[..., None]
    return cell.expand(shapes, ndim, ndim)


class Cells:
    """Cells ``(shapes, ndim, ndim)``, in bases near enough to orthogonal to need few images."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.repeats = abs(vectors).sum(2) > 0
        gram = self._gram(vectors)
        volumes = np.linalg.det(gram) / gram.diagonal(axis1=1, axis2=2).prod(1)
        if not (volumes > _FLAT).all():
            shape = volumes.argmin()
            raise ValueError(
                f"The cell of shape {shape}, {vectors[shape].tolist()}, is flat: its rows are "
                "linearly dependent. Pass a row of zeros for an axis that is not periodic."
            )
        self.vectors, self.change = _reduced(vectors)
        self.duals = np.linalg.solve(self._gram(self.vectors), self.vectors)

    def wrap(self, pos: np.ndarray, batch: np.ndarray) -> Images:
        """Each point's one image inside its cell."""
        steps = -np.floor(_each(pos, self.duals.swapaxes(1, 2), batch))
        rows = np.arange(len(pos))
        return Images(*self._moved(pos, batch, steps), rows, rows)

    def images(self, pos: np.ndarray, batch: np.ndarray, radius: float) -> Images:
        """All images within ``radius`` of the cell's faces, or inside it, point by point."""
        place = _each(pos, self.duals.swapaxes(1, 2), batch)
        reach = (radius * np.linalg.norm(self.duals, axis=2) + _MARGIN)[batch]
        first = np.ceil(-reach - place)
        sides = np.where(self.repeats[batch], np.floor(1 + reach - place) - first + 1, 1)
        counts = sides.prod(1)
        if counts.sum() > MOST_IMAGES:
            raise ValueError(
                f"radius={radius:g} reaches {counts.sum():.1e} periodic images of the points, but "
                f"the limit is {MOST_IMAGES:.1e}. Check the radius against the units of the cell."
            )
        counts, sides = counts.astype(np.int64), sides.astype(np.int64)
        rows = np.repeat(np.arange(len(pos)), counts)
        starts, steps = counts.cumsum() - counts, first.take(rows, 0)
        number = np.arange(len(rows)) - starts[rows]
        for axis in reversed(range(pos.shape[1])):
            number, step = np.divmod(number, sides[:, axis].take(rows))
            steps[:, axis] += step
        inside = 0
        for side, step in zip(sides.T, (-np.floor(place) - first).T, strict=True):
            inside = inside * side + step.astype(np.int64)
        return Images(*self._moved(pos.take(rows, 0), batch[rows], steps), rows, starts + inside)

    def _moved(
        self, pos: np.ndarray, batch: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shifts = _each(steps, self.change, batch).astype(np.int64)
        return pos + _each(steps, self.vectors, batch), shifts

    def _gram(self, vectors: np.ndarray) -> np.ndarray:
        """The dot products of the vectors, with a one on the diagonal for each that is zero."""
        return vectors @ vectors.swapaxes(1, 2) + np.eye(vectors.shape[1]) * ~self.repeats[:, None]


def _reduced(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shorten vectors by whole multiples of each other. Also returns the change of basis."""
    ndim = vectors.shape[1]
    change, reduced = np.eye(ndim) + 0 * vectors, vectors
    while True:
        dots = reduced @ reduced.swapaxes(1, 2)
        ratios = dots / np.maximum(dots.diagonal(axis1=1, axis2=2)[:, None], np.finfo(float).tiny)
        # A hexagonal cell has ratios of one half, which rounding would flip for ever.
        multiples = ratios.round() * (abs(ratios) > 0.6) * (1 - np.eye(ndim))
        if not multiples.any():
            return reduced, change
        axis = abs(multiples).max((0, 1)).argmax()  # one at a time, so that it stays a basis
        change = change - multiples[..., axis, None] * change[:, axis, None]
        reduced = change @ vectors


def _each(rows: np.ndarray, matrices: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Each row times the matrix of its shape."""
    if len(matrices) == 1:
        return rows @ matrices[0]
    return np.einsum("ni,nij->nj", rows, matrices[batch])
