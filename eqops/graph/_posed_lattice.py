"""A lattice laid along a shape's own axes."""

import torch
from torch import Tensor

from ..bases import pose
from ._lattice import Lattice
from ._spline import SplineStencil, turned_stencil

_MOST_CELLS = 128  # across a shape; a longer one gets larger cells
_REACH = 1.0  # how far the lattice follows outlying points, in sizes of the shape


class PosedLattice:
    r"""A lattice that turns, mirrors and scales with one shape.

    Nodes lie at whole multiples of the spacing from the shape's centre, along the axes of its
    :func:`~eqops.bases.pose`. Those axes are fixed up to the cube's symmetries, so an operator
    that is exact under them, and does not depend on the size of the box, is exact under E(3).

    Parameters
    ----------
    pos, weights : Tensor
        ``(N, 3)`` and ``(N,)``.
    resolution : float
        Cells in one size (root-mean-square radius) of the shape, which spans at most 128.
    directions : Tensor, optional
        ``(n, 3)``, which fix axes before the shape does.
    query : Tensor, optional
        ``(Q, 3)``, further points to cover. Queries and points without weight that lie over one
        size outside the shape's box are tied to the nearest place that does not.

    Attributes
    ----------
    pose : Pose
    lattice : Lattice
        In units of cells.

    Examples
    --------
    >>> box = torch.cartesian_prod(*torch.tensor([[0.0, 8], [0, 4], [0, 2]]))
    >>> posed = PosedLattice(box, torch.ones(8), resolution=4)
    >>> posed.lattice.shape
    (11, 7, 5)
    >>> posed.stencil(posed.offsets(box)).spread(torch.ones(8).double()).sum().round()
    tensor(8., dtype=torch.float64)
    """

    def __init__(
        self,
        pos: Tensor,
        weights: Tensor,
        *,
        resolution: float,
        directions: Tensor | None = None,
        query: Tensor | None = None,
    ) -> None:
        self.pose = pose(pos, weights=weights, directions=directions)
        self.axes = self.pose.axes[0]
        local = self.axes @ self.offsets(pos).T
        solid = local if weights.all() else local[:, weights > 0]
        low, high = solid.amin(1), solid.amax(1)
        self._cells = (_MOST_CELLS / (high - low).max()).clamp(max=resolution)
        self._limits = low - _REACH, high + _REACH

        if query is not None:
            local = torch.cat([local, self.axes @ self.offsets(query).T], 1)
        ends = torch.stack([local.amin(1), local.amax(1)]).clamp(*self._limits) * self._cells
        # The stencil reaches one node past the nearest, and rounding may move a point a little.
        first, last = (ends[0].detach() - 1.01).round(), (ends[1].detach() + 1.01).round()
        self._middle = (first + last) / 2
        self.lattice = Lattice(tuple((last - first + 1).long().tolist()), 1.0)

    def offsets(self, pos: Tensor) -> Tensor:
        """Vectors from the shape's centre to ``pos``, in sizes of the shape and in float64."""
        return (pos - self.pose.centre) / self.pose.size

    def stencil(self, offsets: Tensor) -> SplineStencil:
        """The stencil of such offsets. Its gradients are per cell, in the user's coordinates."""
        local = (self.axes @ offsets.double().T).T  # axis by axis in memory, which is quicker
        place = local.clamp(*self._limits) * self._cells - self._middle
        return turned_stencil(place, self.lattice, self.axes.to(offsets.dtype))
