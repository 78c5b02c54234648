"""Each point's nearest neighbours, weighted so that ties between them do not matter."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from .._batches import rows_of_shapes
from .._checks import check_points, collapsed
from ._eigen import is_tracked
from ._frames import length

_SAME_PLACE = 1.37e-6  # of the shape's size, which is above float32's rounding
_TIE = 1.37e-7  # likewise
_PIECE = 2**14


class Neighbours(NamedTuple):
    """For the points ``rows`` ``(n,)``: the ``others`` ``(n, k)``, nearest (themselves) first.

    ``window`` is ``1 - (distance / reach)**2``. It vanishes on the last neighbour, and so on any
    that tie with it: which of those the search returned changes nothing.
    """

    rows: np.ndarray
    others: np.ndarray
    reach: Tensor
    window: Tensor


class NeighbourTree:
    """The distinct ``points`` of one shape, centred, and the ``place`` of each input among them.

    What it returns is on the CPU, in float64, and differentiable in ``pos``.
    """

    def __init__(self, pos: Tensor) -> None:
        given = pos.double().cpu()
        points = given.detach().contiguous().numpy()
        # Exact copies go first, since a tree cannot split them.
        _, first, self.place = np.unique(
            points.view("V24")[:, 0], return_index=True, return_inverse=True
        )
        self.points = points[first] - points.mean(0)
        self.size = np.sqrt(np.square(self.points).sum(1)[self.place].mean())
        while True:
            if (count := len(self.points)) == 1:
                raise collapsed(pos)
            self.tree = scipy.spatial.cKDTree(self.points, balanced_tree=False, compact_nodes=False)
            order = self.tree.indices
            _, near = self._query(order, 2, distance_upper_bound=_SAME_PLACE * self.size)
            close = near[:, 1] < count
            if not close.any():
                break
            links = scipy.sparse.coo_array((close[close], tuple(near[close].T)), (count, count))
            _, labels = scipy.sparse.csgraph.connected_components(links, directed=False)
            sums = np.stack([np.bincount(labels, column) for column in self.points.T], 1)
            self.points, self.place = sums / np.bincount(labels)[:, None], labels[self.place]
        self.pos = torch.from_numpy(self.points)
        if is_tracked(given):
            place = torch.from_numpy(self.place)
            motion = (given - given.detach()) / place.bincount()[place, None]
            self.pos = self.pos.index_add(0, place, motion)

    def neighbours(self, count: int, rows: np.ndarray | None = None) -> Iterator[Neighbours]:
        """The ``count`` neighbours of ``rows`` (by default of all points), a piece at a time."""
        rows = self.tree.indices if rows is None else rows  # the tree's order suits the cache
        tracked, k = is_tracked(self.pos), min(count + 1, len(self.points))
        for start in range(0, len(rows), _PIECE):
            piece = rows[start : start + _PIECE]
            found, index = self._query(piece, min(k + 2 * tracked, len(self.points)))
            distance = torch.from_numpy(found)
            reach = distance[:, k - 1]
            if tracked:
                offsets = self.pos[index] - self.pos[piece, None]
                distance, reach = self._tracked(distance, offsets, k - 1)
            window = 1 - (distance[:, :k] / reach[:, None]).square()
            yield Neighbours(piece, index[:, :k], reach, window)

    def _tracked(self, found: Tensor, offsets: Tensor, last: int) -> tuple[Tensor, Tensor]:
        """The distances and the reach with derivatives: at a tie, the mean of the one-sided two."""
        distance = length(offsets)[..., 0]
        motion = distance - distance.detach()
        tied = (found - found[:, last, None]).abs() < _TIE * self.size
        shared = (motion * tied).sum(1, keepdim=True) / tied.sum(1, keepdim=True)
        if (kinks := int((tied.sum(1) > 2).sum())) and shared.requires_grad:
            shared.register_hook(lambda _: _refuse_kinks(kinks))
        elif kinks:
            _refuse_kinks(kinks)
        outermost = tied & ~tied[:, last - 1, None]
        return found + shared.where(outermost, motion), found[:, last] + shared[:, 0]

    def scatter(self, near: Neighbours) -> Tensor:
        """The covariance ``(n, 3, 3)`` of each neighbourhood, in units of its reach."""
        offsets = self.offsets(near)
        share = (near.window / near.window.sum(1, keepdim=True))[:, None]
        offsets = offsets - share @ offsets
        return (offsets.mT * share) @ offsets

    def offsets(self, near: Neighbours) -> Tensor:
        """From each point to its neighbours, ``(n, k, 3)``, in units of its reach."""
        others = self.pos.index_select(0, torch.from_numpy(near.others.ravel()))
        offsets = others.view(len(near.rows), -1, 3) - self.pos[near.rows, None]
        return offsets / near.reach[:, None, None]

    def at_inputs(self, pieces: list[Tensor]) -> Tensor:
        """Values for all points, in the pieces of :meth:`neighbours`, as a row for each input."""
        rank = np.empty(len(self.points), np.int64)
        rank[self.tree.indices] = np.arange(len(rank))
        return torch.cat(pieces)[rank[self.place]]

    def _query(self, rows: np.ndarray, k: int, **options: float) -> tuple[np.ndarray, np.ndarray]:
        workers = torch.get_num_threads() if len(rows) > 1000 else 1
        return self.tree.query(self.points[rows], k, workers=workers, **options)


def _refuse_kinks(count: int) -> None:
    raise ValueError(
        f"What is estimated from a cloud's spacing has no derivative here: {count} points have "
        "three or more neighbours at one distance, as on a regular grid. Pass a mesh or your own "
        "weights, or move the points by a little noise."
    )


def is_planar(pos: object) -> bool:
    return isinstance(pos, Tensor) and pos.shape[1:] == (2,)


def for_each_cloud(
    pos: Tensor,
    batch: Tensor | None,
    shape: tuple[int, ...],
    estimate: Callable[[NeighbourTree, Tensor | slice], Tensor],
) -> Tensor:
    """Gather ``estimate(cloud, rows)`` over the shapes of a batch into ``(N, *shape)``."""
    check_points(pos)
    result = pos.new_empty(len(pos), *shape)
    for rows in rows_of_shapes(pos, batch):
        result[rows] = estimate(NeighbourTree(pos[rows]), rows).to(result)
    return result
