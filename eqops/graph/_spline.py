"""B-spline transfer between points and a lattice."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import check_points, shape_index
from .._compute.eager import is_plain_eager
from .._compute.sparse import Pairs, equal_rows, sparse_product
from ._lattice import Lattice


class SplineStencil(NamedTuple):
    r"""Each point's weights :math:`B_i(x)` on the nodes around it. See :func:`spline_stencil`.

    Fields have one row for each node, in the order of :meth:`Lattice.positions`.

    Attributes
    ----------
    pairs : Pairs
        Points are rows and nodes are columns.
    weights, slopes : Tensor
        :math:`B_i(x)` as ``(pairs,)``, and its gradient as ``(3, pairs)``.
    by_node : tuple of Tensor
        The weights and then the slopes in the order of the nodes, as far as they were sorted.
    """

    pairs: Pairs
    weights: Tensor
    slopes: Tensor
    by_node: tuple[Tensor, ...] = ()

    def spread(self, values: Tensor) -> Tensor:
        r"""Share ``(N, ...)`` among the nodes, keeping its sum: :math:`\sum_j B_i(x_j) v_j`."""
        return self._product(0, values, transpose=True)

    def read(self, field: Tensor) -> Tensor:
        r"""The value :math:`\sum_i B_i(x) f_i` of ``(nodes, ...)`` at the points."""
        return self._product(0, field)

    def gradient(self, field: Tensor) -> Tensor:
        """The gradient of :meth:`read`, as ``(N, 3, ...)``."""
        return torch.stack([self._product(row, field) for row in (1, 2, 3)]).transpose(0, 1)

    def _product(self, row: int, values: Tensor, transpose: bool = False) -> Tensor:
        weights = self.slopes[row - 1] if row else self.weights
        reordered = self.by_node[row] if row < len(self.by_node) else None
        return sparse_product(self.pairs, weights, values, transpose=transpose, reordered=reordered)


class GatheringStencil(NamedTuple):
    """A stencil that only reads, by plain indexing, so that ``vmap`` can batch its points."""

    columns: Tensor
    weights: Tensor
    slopes: Tensor

    def read(self, field: Tensor) -> Tensor:
        return (self.weights[..., None] * field[self.columns]).sum(1)

    def gradient(self, field: Tensor) -> Tensor:
        return self.slopes.transpose(0, 1) @ field[self.columns]


def spline_stencil(
    pos: Tensor, lattice: Lattice, *, batch: Tensor | None = None, dtype: torch.dtype | None = None
) -> SplineStencil:
    """Connect points to a lattice by quadratic B-splines.

    Values and gradients are continuous in ``pos``, exact for linear fields and second-order
    accurate for smooth ones. The transfer is equivariant under the symmetries of the lattice.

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
    place = lattice.coordinates(pos).T.contiguous()
    nearest = place.detach().round()
    _check_covered(pos, nearest, lattice)
    axes = torch.eye(3, dtype=dtype or pos.dtype, device=pos.device)[..., None] / lattice.spacing
    weights = spline_weights((place - nearest).to(axes.dtype), axes, reach=1)
    middle = lattice.number(*nearest.long()) + owner * lattice.count
    columns = middle.int()[:, None] + steps_around(lattice.shape, 1, pos.device)
    return listed(columns, weights, shapes * lattice.count)


def spline_weights(t: Tensor, axes: Tensor | None, reach: int) -> Tensor:
    """The weights of the nodes around each point, then their three slopes: ``(4, N, nodes)``.

    ``t`` ``(3, N)`` are the offsets from the nearest node. The splines are quadratic for a
    ``reach`` of one node and quartic for two. ``axes`` ``(3, 3, N or 1)`` has the lattice's axes
    as rows; without it there are no slopes. There is no matrix product, which TF32 would round.
    """
    (x, y, z), (dx, dy, dz) = (part.unbind(1) for part in _splines(t, 2 * reach))
    plane = (x[:, None] * y).flatten(0, 1)[:, None]
    if axes is None:
        return (plane * z).flatten(0, 1).T.contiguous()[None]
    along_x, along_y = ((a[:, None] * b).flatten(0, 1) for a, b in [(dx, y), (x, dy)])
    rows = [plane * z]
    for a, b, c in axes.unbind(1):
        rows.append((along_x * a).addcmul(along_y, b)[:, None].mul(z).addcmul(plane, dz * c))
    return torch.stack([row.flatten(0, 1).T for row in rows])


def _splines(t: Tensor, degree: int) -> tuple[Tensor, Tensor]:
    """The values and slopes ``(degree + 1, 3, N)`` along each axis, by Cox and de Boor's rule."""
    values, zero = torch.ones_like(t)[None], torch.zeros_like(t)[None]
    for order in range(1, degree + 1):
        steps = torch.arange(order + 1, dtype=t.dtype, device=t.device)[:, None, None]
        before, after = torch.cat([zero, values]), torch.cat([values, zero])
        values = (before * (t + (order + 0.5 - steps)) + after * (steps + 0.5 - t)) / order
    return values, before - after


def steps_around(shape: tuple[int, ...], reach: int, device: torch.device) -> Tensor:
    """How far the rows of the nodes around a node lie from its own, in a lattice of ``shape``."""
    steps = torch.arange(-reach, reach + 1, dtype=torch.int32, device=device)
    return ((steps[:, None, None] * shape[1] + steps[:, None]) * shape[2] + steps).flatten()


def listed(columns: Tensor, weights: Tensor, nodes: int) -> SplineStencil:
    """The stencil with :func:`spline_weights` at the int32 ``columns``."""
    flat, pairs = weights.flatten(1), equal_rows(columns, nodes)
    # Spreading goes by node, and so does the backward pass of each reading.
    rows = flat.detach()[: 4 if torch.is_grad_enabled() else 1] if is_plain_eager(flat) else ()
    by_node = tuple(row.index_select(0, pairs.by_column) for row in rows)
    return SplineStencil(pairs, flat[0], flat[1:], by_node)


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
