"""Quadratic B-spline transfer between points and a lattice."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._checks import check_points, shape_index
from .._compute.dense import linear
from .._compute.sparse import Pairs, equal_rows, sparse_product
from ._lattice import Lattice

# The weights of the three nearest nodes, as polynomials in the offset from the middle one.
_VALUE = np.array([[0.125, 0.75, 0.125], [-0.5, 0.0, 0.5], [0.5, -1.0, 0.5]])
_SLOPE = np.diag([1, 2], 1) @ _VALUE
# From the 27 monomials of a point's offsets to its 27 weights, then to their slopes on each axis.
_TABLES = np.stack(
    [reduce(np.kron, [_SLOPE if i == axis else _VALUE for i in range(3)]) for axis in range(-1, 3)]
)


class SplineStencil(NamedTuple):
    r"""Each point's weights :math:`B_i(x)` on the 27 nodes around it. See :func:`spline_stencil`.

    Fields have one row for each node, in the order of :meth:`Lattice.positions`.

    Attributes
    ----------
    pairs : Pairs
        Points are rows and nodes are columns.
    weights, slopes : Tensor
        :math:`B_i(x)` as ``(pairs,)``, and its gradient as ``(3, pairs)``.
    """

    pairs: Pairs
    weights: Tensor
    slopes: Tensor

    def spread(self, values: Tensor) -> Tensor:
        r"""Share ``(N, ...)`` among the nodes, keeping its sum: :math:`\sum_j B_i(x_j) v_j`."""
        return sparse_product(self.pairs, self.weights, values, transpose=True)

    def read(self, field: Tensor) -> Tensor:
        r"""The value :math:`\sum_i B_i(x) f_i` of ``(nodes, ...)`` at the points."""
        return sparse_product(self.pairs, self.weights, field)

    def gradient(self, field: Tensor) -> Tensor:
        """The gradient of :meth:`read`, as ``(N, 3, ...)``."""
        return torch.stack([sparse_product(self.pairs, slope, field) for slope in self.slopes], 1)


def spline_stencil(
    pos: Tensor, lattice: Lattice, *, batch: Tensor | None = None, dtype: torch.dtype | None = None
) -> SplineStencil:
    """Connect points to a lattice by quadratic B-splines.

    Values and gradients are continuous in ``pos``, exact for linear fields and second-order
    accurate for smooth ones. The transfer is exact under the symmetries of the lattice.

    Parameters
    ----------
    pos : Tensor
        ``(N, 3)``, more than half a cell inside the outermost nodes.
    lattice : Lattice
    batch : Tensor, optional
        ``(N,)``, the number of each point's shape. Each shape gets ``lattice.count`` nodes.
    dtype : torch.dtype, optional
        That of the weights, if not that of ``pos``.

    Examples
    --------
    >>> lattice = Lattice.cube(5)
    >>> stencil = spline_stencil(torch.tensor([[0.25, 0.125, 0.0]]), lattice)
    >>> field = lattice.positions() @ torch.tensor([1.0, 2.0, 3.0])
    >>> stencil.read(field), stencil.gradient(field)
    (tensor([0.5000]), tensor([[1., 2., 3.]]))
    """
    axes = torch.eye(3, dtype=dtype or pos.dtype, device=pos.device)
    return turned_stencil(pos, lattice, axes, batch)


def turned_stencil(
    pos: Tensor, lattice: Lattice, axes: Tensor, batch: Tensor | None = None
) -> SplineStencil:
    """The same in the dtype of ``axes``, with slopes in the frame where they are the lattice's."""
    check_points(pos)
    owner, shapes = shape_index(batch, pos)
    place = lattice.coordinates(pos).T.contiguous()
    nearest = place.detach().round()
    _check_covered(pos, nearest, lattice)

    t = (place - nearest).to(axes.dtype)
    with torch.autocast(pos.device.type, enabled=False):
        x, y, z = torch.stack([torch.ones_like(t), t, t * t], 1)
        monomials = ((x[:, None] * y).flatten(0, 1)[:, None] * z).flatten(0, 1).T.contiguous()
        tables = axes.new_tensor(_TABLES).mT
        turned = torch.tensordot(axes.T / lattice.spacing, tables[1:], 1)
        weights, *slopes = (linear(monomials, table).flatten() for table in (tables[0], *turned))

    middle = (lattice.number(*nearest.long()) + owner * lattice.count).int()
    steps = torch.arange(-1, 2, dtype=torch.int32, device=pos.device)
    around = lattice.number(steps[:, None, None], steps[:, None], steps).flatten()
    pairs = equal_rows(middle[:, None] + around, shapes * lattice.count)
    return SplineStencil(pairs, weights, torch.stack(slopes))


def _check_covered(pos: Tensor, nearest: Tensor, lattice: Lattice) -> None:
    last = nearest.new_tensor(lattice.shape) - 2
    if nearest.min() >= 1 and (nearest.amax(1) <= last).all():
        return
    outside = ((nearest.T < 1) | (last < nearest.T)).any(1)
    raise ValueError(
        f"The lattice does not cover {int(outside.sum())} points, the first at "
        f"{pos[outside][0].tolist()}. Points must lie over half a cell inside its half-widths "
        f"{lattice.half_widths}: centre them, or enlarge the lattice."
    )
