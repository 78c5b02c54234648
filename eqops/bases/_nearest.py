"""Each point's nearest neighbours, weighted so that ties between them do not matter."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._batches import rows_of_shapes
from .._checks import check_points, collapsed

_SAME_PLACE = 1.37e-6  # of the shape's size, which is above float32's rounding
_PIECE = 2**14


class Neighbours(NamedTuple):
    """For the points ``rows`` ``(n,)``: the ``others`` ``(n, k)``, nearest (themselves) first.

    ``window`` is ``1 - (distance / reach)**2``. It vanishes on the last neighbour, and so on any
    that tie with it: which of those the search returned changes nothing.
    """

    rows: np.ndarray
    others: np.ndarray
    reach: np.ndarray
    window: np.ndarray


class Cloud:
    """The distinct ``points`` of one shape, centred, and the ``place`` of each input among them."""

    def __init__(self, pos: Tensor) -> None:
        from scipy.sparse import coo_array, csgraph
        from scipy.spatial import cKDTree

        points = pos.detach().double().cpu().contiguous().numpy()
        # Exact copies go first, since a tree cannot split them.
        _, first, self.place = np.unique(
            points.view("V24")[:, 0], return_index=True, return_inverse=True
        )
        self.points = points[first] - points.mean(0)
        tolerance = _SAME_PLACE * np.sqrt(np.square(self.points).sum(1)[self.place].mean())
        while True:
            if (count := len(self.points)) == 1:
                raise collapsed(pos)
            self.tree = cKDTree(self.points, balanced_tree=False, compact_nodes=False)
            order = self.tree.indices
            _, near = self._query(order, 2, distance_upper_bound=tolerance)
            close = near[:, 1] < count
            if not close.any():
                break
            links = coo_array((np.ones(close.sum()), tuple(near[close].T)), (count, count))
            _, labels = csgraph.connected_components(links, directed=False)
            sums = np.stack([np.bincount(labels, column) for column in self.points.T], 1)
            self.points, self.place = sums / np.bincount(labels)[:, None], labels[self.place]

    def neighbours(self, count: int, rows: np.ndarray | None = None) -> Iterator[Neighbours]:
        """The ``count`` neighbours of ``rows`` (by default of all points), a piece at a time."""
        rows = self.tree.indices if rows is None else rows  # the tree's order suits the cache
        for start in range(0, len(rows), _PIECE):
            piece = rows[start : start + _PIECE]
            distance, index = self._query(piece, min(count + 1, len(self.points)))
            yield Neighbours(piece, index, distance[:, -1], 1 - (distance / distance[:, -1:]) ** 2)

    def scatter(self, near: Neighbours) -> np.ndarray:
        """The covariance ``(n, 3, 3)`` of each neighbourhood, in units of its reach."""
        offsets = self.offsets(near)
        share = near.window[..., None] / near.window.sum(1)[:, None, None]
        offsets -= (share * offsets).sum(1, keepdims=True)
        return (share * offsets).swapaxes(1, 2) @ offsets

    def offsets(self, near: Neighbours) -> np.ndarray:
        """From each point to its neighbours, ``(n, k, 3)``, in units of its reach."""
        return (self.points[near.others] - self.points[near.rows, None]) / near.reach[:, None, None]

    def _query(self, rows: np.ndarray, k: int, **options: float) -> tuple[np.ndarray, np.ndarray]:
        workers = torch.get_num_threads() if len(rows) > 1000 else 1
        return self.tree.query(self.points[rows], k, workers=workers, **options)


def for_each_cloud(
    pos: Tensor,
    batch: Tensor | None,
    shape: tuple[int, ...],
    estimate: Callable[[Cloud, Tensor | slice], np.ndarray],
) -> Tensor:
    """Gather ``estimate(cloud, rows)`` over the shapes of a batch into ``(N, *shape)``."""
    check_points(pos)
    result = pos.new_empty(len(pos), *shape)
    for rows in rows_of_shapes(pos, batch):
        result[rows] = torch.from_numpy(estimate(Cloud(pos[rows]), rows)).to(result)
    return result
