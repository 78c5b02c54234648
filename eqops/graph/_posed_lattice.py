"""Lattices laid along the axes of shapes, and points tied to them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._batches import rows_of_shapes
from ..bases import pose
from ._cloud import PointCloud
from ._lattice import Lattice
from ._spline import GatheringStencil, SplineStencil, listed, spline_weights, steps_around

MOST_RESOLUTION = 64
PIECE = 2**14  # points whose features stay in a CPU's cache
_MOST_CELLS = 128  # across a shape; a longer one gets larger cells
_REACH = 1.0  # how far the lattice follows outlying points, in sizes of the shape
_FINE = 1.537  # cells of the fine lattice in one of the other: about the spacing of the points
_KEY_SIDE = 2**11  # over twice the greatest index of a fine node
_NO_KEY = 2**62


class Sites(NamedTuple):
    """Some points, tied to the lattice of their shape.

    Attributes
    ----------
    stencil : SplineStencil
    offsets, normals : Tensor
        ``(N, 3)`` from the centre in sizes of the shape, and ``(N, 3)`` or ``(N, 0)``.
    mass : Tensor
        ``(N, 1)``, each point's share of the shape's weight.
    batch : Tensor, optional
        ``(N,)``, each point's shape, if there are several.
    fine : SplineStencil, optional
        On the fine lattice, whose nodes exist only near the shape.
    """

    stencil: SplineStencil
    offsets: Tensor
    normals: Tensor
    mass: Tensor
    batch: Tensor | None = None
    fine: SplineStencil | None = None


def of_shape(rows: Tensor, batch: Tensor | None) -> Tensor:
    """Each point's row of ``(shapes, ...)``. That of a single shape is left to broadcast."""
    return rows if batch is None else rows.index_select(0, batch)


class Lattices(NamedTuple):
    """The lattices of a batch of shapes, in boxes of one size. See :class:`PosedLattice`."""

    centre: Tensor  # this and the next five have a row for each shape, in float64
    size: Tensor
    axes: Tensor
    cells: Tensor  # in one size
    limits: Tensor  # the box of the points with weight, along the axes
    first: Tensor  # the index of the box's first node, counted from the centre
    box: Tensor  # (shapes, X, Y, Z, 0), for its shape
    keys: Tensor  # those of the fine lattice's nodes, ascending
    smooth: bool

    @classmethod
    def join(cls, parts: Sequence["Lattices"]) -> "Lattices":
        if len(parts) == 1:
            return parts[0]
        keys, shapes = [], 0
        for part in parts:
            keys.append(part.keys + shapes * _KEY_SIDE**3)
            shapes += len(part.size)
        sides = map(max, zip(*(part.box.shape[1:] for part in parts), strict=True))
        rows: Any = (torch.cat([part[i] for part in parts]) for i in range(6))  # type: ignore[misc]
        return cls._make(
            [*rows, parts[0].box.new_empty(shapes, *sides), torch.cat(keys), parts[0].smooth]
        )

    def offsets(self, pos: Tensor, batch: Tensor | None = None) -> Tensor:
        """Vectors from each shape's centre to ``pos``, in sizes of the shape and in float64."""
        return (pos - of_shape(self.centre, batch)) / of_shape(self.size, batch)[:, None]

    def place(self, offsets: Tensor, batch: Tensor | None = None) -> Tensor:
        """The coordinates ``(3, N)`` in cells. Those far outside are drawn in to the margin."""
        axes, (low, high) = (of_shape(x, batch).permute(1, 2, 0) for x in (self.axes, self.limits))
        local = (axes * offsets.T.contiguous()).sum(1)
        if self.smooth:
            inner = local.clamp(low - _REACH / 2, high + _REACH / 2)
            local = inner + _REACH / 2 * torch.tanh((local - inner) * (2 / _REACH))
        return local.clamp(low - _REACH, high + _REACH) * of_shape(self.cells, batch)

    def sites(
        self,
        offsets: Tensor,
        normals: Tensor,
        mass: Tensor,
        batch: Tensor | None = None,
        *,
        fine: bool = False,
        slopes: bool = True,
        gathering: bool = False,
    ) -> Sites:
        """Tie points to the lattices. With ``gathering`` they can only read, also under vmap."""
        place, reach = self.place(offsets, batch), 1 + self.smooth
        axes = of_shape(self.axes.to(offsets.dtype), batch).permute(1, 2, 0) if slopes else None

        def stencil(columns: Tensor, t: Tensor, nodes: int) -> Any:
            weights = spline_weights(t.to(offsets.dtype), axes, reach)
            if gathering:
                return GatheringStencil(columns, weights[0], weights[1:])
            return listed(columns, weights, nodes)

        shapes, x, y, z = self.box.shape[:4]
        nearest = place.detach().round()
        i, j, k = (nearest - of_shape(self.first, batch).T).int()
        middle = ((i if batch is None else i + x * batch.int()) * y + j) * z + k
        columns = middle[:, None] + steps_around((x, y, z), reach, place.device)
        coarse = stencil(columns, place - nearest, shapes * x * y * z)
        if not fine:
            return Sites(coarse, offsets, normals, mass, batch)
        nearest = (_FINE * place.detach()).round()
        columns = self._fine_columns(_keys(nearest, batch), reach)
        near = stencil(columns, _FINE * place - nearest, self.keys.shape[0] + 1)
        return Sites(coarse, offsets, normals, mass, batch, near)

    def fine_batch(self) -> Tensor:
        """The shape of each row of the fine lattice."""
        return torch.nn.functional.pad((self.keys + _KEY_SIDE**3 // 2) // _KEY_SIDE**3, (0, 1))

    def _fine_columns(self, middle: Tensor, reach: int) -> Tensor:
        """The rows of the nodes around each key. One more row stands for all that do not exist."""
        side, keys = 2 * reach + 1, torch.nn.functional.pad(self.keys, (0, 1), value=_NO_KEY)
        wanted = middle[:, None] + steps_around((_KEY_SIDE,) * 3, reach, middle.device)[::side]
        row, columns = torch.searchsorted(keys, wanted), []
        for step in range(side):  # nodes along Z have consecutive rows, which saves searching
            there = keys[row] == wanted + step
            columns.append(row.where(there, self.keys.shape[0]).int())
            row = row + there
        return torch.stack(columns, 2).flatten(1)


def _keys(nodes: Tensor, batch: Tensor | None) -> Tensor:
    i, j, k = nodes.long()
    return ((i if batch is None else i + _KEY_SIDE * batch) * _KEY_SIDE + j) * _KEY_SIDE + k


class PosedLattice:
    r"""A lattice that rotates, reflects and scales with one shape.

    Nodes lie at whole multiples of the spacing from the shape's centre, along the axes of its
    :func:`~eqops.bases.pose`. Those axes are fixed up to the cube's symmetries. So an operator
    that is equivariant under those, and does not depend on the size of the box, is equivariant
    under E(3).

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
    fine : bool
        Whether to add a finer lattice, with nodes only around the points that have weight.
    smooth : bool
        Use quartic splines in place of quadratic ones, so that gradients read from the lattice
        have two continuous derivatives, and cover every possible query.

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
        fine: bool = False,
        smooth: bool = False,
    ) -> None:
        check_resolution(resolution)
        self.pose = found = pose(pos, weights=weights, directions=directions)
        self.axes = found.axes[0]
        local = self.axes @ self.offsets(pos).T
        solid = local if weights.all() else local[:, weights > 0]
        limits = torch.stack([solid.amin(1), solid.amax(1)])
        cells = (_MOST_CELLS / (limits[1] - limits[0]).max()).clamp(max=resolution)

        ends = torch.stack([limits[0] - _REACH, limits[1] + _REACH])
        if not smooth and (query is None or not is_transformed(query)):
            if query is not None and len(query):
                local = torch.cat([local, self.axes @ self.offsets(query).T], 1)
            ends = torch.stack([local.amin(1), local.amax(1)]).clamp(*ends)
        # The stencil reaches past the nearest node, and rounding may move a point a little.
        ends, margin = (ends * cells).detach(), 1.01 + smooth
        first, last = (ends[0] - margin).round(), (ends[1] + margin).round()
        x, y, z = (int(side) for side in last - first + 1)
        self.lattice = Lattice((x, y, z), 1.0)

        keys = torch.zeros(0, dtype=torch.long, device=pos.device)
        if fine:
            pieces = solid.detach().split(PIECE * 16, 1)
            keys = torch.cat(
                [_keys((_FINE * cells.detach() * p).round(), None).unique() for p in pieces]
            )
            around = steps_around((_KEY_SIDE,) * 3, 1 + smooth, pos.device)
            keys = (keys.unique()[:, None] + around).unique()
        rows = found.centre, found.size, found.axes, cells[None], limits[None], first[None]
        self.lattices = Lattices(*rows, pos.new_empty(1, x, y, z, 0), keys, smooth)

    def offsets(self, pos: Tensor) -> Tensor:
        """Vectors from the shape's centre to ``pos``, in sizes of the shape and in float64."""
        return (pos - self.pose.centre) / self.pose.size

    def stencil(self, offsets: Tensor) -> SplineStencil:
        """The stencil of such offsets. Its gradients are per cell, in the user's coordinates."""
        return self.lattices.sites(offsets, offsets, offsets).stencil


def posed_lattices(
    cloud: PointCloud, **options: Any
) -> Iterator[tuple[Tensor | slice, PosedLattice]]:
    """The rows of each shape, and its lattice."""
    batch = None if cloud.shapes == 1 else cloud.batch
    for shape, rows in enumerate(rows_of_shapes(cloud.pos, batch)):
        query = cloud.query
        if query is not None and batch is not None:
            query = query[cloud.query_batch == shape]
        given = {"directions": cloud.exact_directions[shape], "query": query, **options}
        yield rows, PosedLattice(cloud.pos[rows], cloud.weights[rows], **given)


def weighted_points(cloud: PointCloud, lattices: Lattices) -> tuple[Tensor, Tensor, Tensor]:
    """The offsets, normals and masses that :class:`Sites` hold, in the cloud's dtype."""
    offsets = lattices.offsets(cloud.pos, None if cloud.shapes == 1 else cloud.batch).to(
        cloud.dtype
    )
    normals = offsets[:, :0] if cloud.normals is None else cloud.normals
    return offsets, normals, cloud.shares.to(cloud.dtype)[:, None]


def is_transformed(x: Tensor) -> bool:
    """Whether a transform of ``torch.func`` tracks ``x``, so that no shape may depend on it."""
    return not torch.compiler.is_compiling() and torch.func.debug_unwrap(x) is not x


def check_resolution(resolution: float) -> None:
    if not 1 <= resolution <= MOST_RESOLUTION:
        raise ValueError(f"resolution={resolution} must be from 1 to {MOST_RESOLUTION}.")
