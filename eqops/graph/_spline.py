"""Quadratic B-spline transfer between points and a lattice."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import check_points, shape_index
from .._sparse import Pairs, sparse_product
from ._lattice import Lattice

# The weights of the three nearest nodes, as polynomials in the offset from the middle one.
_POLYNOMIALS = [[0.125, 0.75, 0.125], [-0.5, 0.0, 0.5], [0.5, -1.0, 0.5]]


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
    check_points(pos)
    owner, shapes = shape_index(batch, pos)
    place = lattice.coordinates(pos)
    nearest = place.detach().round()
    outside = ((nearest < 1) | (nearest > nearest.new_tensor(lattice.shape) - 2)).any(1)
    if outside.any():
        raise ValueError(
            f"The lattice does not cover {int(outside.sum())} points, the first at "
            f"{pos[outside][0].tolist()}. Points must lie over half a cell inside its half-widths "
            f"{lattice.half_widths}: centre them, or enlarge the lattice."
        )
    offsets = (place - nearest).to(dtype or pos.dtype)
    steps = torch.cartesian_prod(*[torch.arange(3, device=pos.device)] * 3).T
    polynomials = offsets.new_tensor(_POLYNOMIALS)

    values, slopes = [], []
    for t, step in zip(offsets.split(1, 1), steps, strict=True):
        constant, linear, square = polynomials[:, step]
        values.append(constant.addcmul(t, linear.addcmul(t, square)))
        slopes.append((linear / lattice.spacing).addcmul(t, 2 * square / lattice.spacing))
    x, y, z = values
    xy = x * y
    gradient = torch.stack([slopes[0] * y * z, x * slopes[1] * z, xy * slopes[2]])

    middle = lattice.number(*nearest.long().unbind(1)) + owner * lattice.count
    columns = middle.int()[:, None] + lattice.number(*(steps - 1)).int()
    rows = torch.arange(len(pos), dtype=torch.int32, device=pos.device)[:, None].expand(-1, 27)
    pairs = Pairs.from_sorted(rows.flatten(), columns.flatten(), (len(pos), shapes * lattice.count))
    return SplineStencil(pairs, (xy * z).flatten(), gradient.flatten(1))
