"""The nodes of a lattice within a radius of each point, by index arithmetic."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._checks import check_points, check_weights, shape_index, values_of
from .._compute.eager import is_vmapped
from .._compute.sparse import Pairs, equal_rows, index_pairs
from ..nn._norm import squared_lengths
from ._lattice import Lattice
from ._neighbourhoods import TIE, Neighbourhoods, Piece, root

PAIRS_PER_PIECE = 2**18
MOST_PAIRS = 2**29  # kept at once, which takes 11 GB; a lazy graph may have 64 times as many


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LatticeGraph(Neighbourhoods):
    """:class:`Neighbourhoods` with points as rows and nodes as columns. See :func:`lattice_graph`.

    One serves all layers between points and this lattice that have its radius.

    Attributes
    ----------
    nodes : Tensor
        The nodes near any point, each as ``shape * lattice.count + number``.
    slots : Tensor
        ``(shapes, lattice.count)``: each node's place in ``nodes``, or for the other nodes
        ``len(nodes) + shape``.
    pos : Tensor
        The points.
    node_radii, point_radii : Tensor
        The distances of ``nodes`` and of the points from the origin.
    shape, spacing
        Those of the lattice.
    """

    nodes: Tensor
    slots: Tensor
    pos: Tensor
    node_radii: Tensor
    point_radii: Tensor
    shape: tuple[int, int, int]
    spacing: float

    def check(self, lattice: Lattice, radius: float) -> None:
        """Refuse a layer with another lattice or radius. Compiled graphs leave this out."""
        made = self.shape, self.spacing, self.radius
        if not torch.compiler.is_compiling() and made != (lattice.shape, lattice.spacing, radius):
            raise ValueError(
                f"The geometry was prepared for {Lattice(*made[:2])} and radius={self.radius}, but "
                f"this layer has {lattice} and radius={radius}. Call its own prepare."
            )

    def split(self, x: Tensor) -> Sequence[Tensor]:
        """Cut a tensor with one row for each point to match ``pieces``."""
        if isinstance(self.pieces, _Search):
            return x.split(self.pieces.step)
        first, *rest = self.pieces
        return x.split(first.pairs.shape[0]) if rest else [x]

    def fill(self, near: Tensor, far: Tensor) -> Tensor:
        """Give ``nodes`` the rows of ``near``, and all other nodes their shape's row of ``far``."""
        if is_vmapped(self.nodes):
            raise ValueError(
                "vmap can map over points that read from a lattice, but not over those that write "
                "to one. Concatenate the clouds and pass batch=."
            )
        return torch.cat([near, far]).index_select(0, self.slots.flatten())

    def whole(self) -> Self:
        """The same graph in one piece."""
        pieces = tuple(self.pieces)
        if len(pieces) > 1:
            step = pieces[0].pairs.shape[0]
            rows = torch.cat([piece.pairs.rows + i * step for i, piece in enumerate(pieces)])
            columns = torch.cat([piece.pairs.columns for piece in pieces])
            pairs = Pairs.from_sorted(rows, columns, (len(self.pos), len(self.nodes)))
            pieces = (Piece(pairs, torch.cat([piece.distances for piece in pieces])),)
        return replace(self, pieces=pieces)


torch.export.register_dataclass(LatticeGraph, serialized_type_name="eqops.LatticeGraph")


def lattice_graph(
    pos: Tensor,
    lattice: Lattice,
    radius: float,
    *,
    weights: Tensor | None = None,
    batch: Tensor | None = None,
    shapes: int | None = None,
    dtype: torch.dtype | None = None,
    pairs_per_piece: int = PAIRS_PER_PIECE,
    lazy: bool = False,
) -> LatticeGraph:
    """Pair each point with every node within ``radius``, with no cap and no wrap-around.

    The radius is tested in float64, so a cube symmetry maps the pairs of a float32 cloud
    onto those of its image. Distances are differentiable in ``pos``. A point with no node within
    the radius is an error. Under ``vmap`` over ``pos``, each point has its own copies of a whole
    box of nodes, and those beyond the radius must be given no weight.

    Parameters
    ----------
    pos : Tensor
        ``(N, 3)``, in the lattice's coordinates.
    weights, batch : Tensor, optional
        ``(N,)``: each point's area or volume, and the number of its shape. Each of the ``shapes``
        (by default, as many as ``batch`` names) has its own copy of the lattice.
    dtype : torch.dtype, optional
        Of the distances and weights; by default that of ``pos``.
    pairs_per_piece : int
        Roughly how many pairs are worked on at once.
    lazy : bool
        Keep no pairs, and find them again on each use. This bounds the memory of a huge cloud.

    Examples
    --------
    >>> graph = lattice_graph(torch.tensor([[0.0, 0.0, 0.25]]), Lattice.cube(3), radius=1.0)
    >>> (piece,) = graph.pieces
    >>> graph.nodes[piece.pairs.columns], piece.distances
    (tensor([13, 14]), tensor([0.2500, 0.7500]))
    """
    check_points(pos)
    if not 0 < radius < math.inf:
        raise ValueError(f"radius={radius} must be positive and finite.")
    if weights is not None:
        check_weights(weights, len(pos))
    batch, named = shape_index(batch, pos)
    if shapes is not None and named > shapes:
        raise ValueError(f"batch names shape {named - 1}, but there are only {shapes} shapes.")
    dtype = dtype or pos.dtype
    each = max(1, lattice.nodes_within(radius))
    if len(pos) * each > (limit := MOST_PAIRS * (64 if lazy else 1)):
        raise ValueError(
            f"{len(pos):,} points, each with about {each:.0f} nodes within radius={radius:g}, make "
            f"over {limit:,} pairs. Pass a smaller radius, a coarser lattice or fewer points."
        )

    shapes = shapes or named
    pieces: tuple[Piece, ...] | _Search
    if is_vmapped(pos):
        nodes, piece = _whole_boxes(pos, batch, lattice, radius, dtype)
        pieces, slots = (piece,), batch.new_zeros(()).expand(shapes, lattice.count)
    else:
        step = 2 ** int(math.log2(max(1, pairs_per_piece / each)))
        nodes, slots = _nodes_near(pos.split(step), batch.split(step), shapes, lattice, radius)
        search = _Search(pos, batch, lattice, radius, slots, len(nodes), dtype, step)
        pieces = search if lazy else tuple(search)
    node_radii = lattice.positions(torch.float64, pos.device)[nodes % lattice.count].norm(dim=1)
    return LatticeGraph(
        pieces=pieces,
        radius=radius,
        nodes=nodes,
        weights=None if weights is None else weights.to(dtype),
        slots=slots,
        pos=pos,
        node_radii=node_radii.to(dtype),
        point_radii=root(squared_lengths(pos.to(dtype)), lattice.spacing),
        shape=lattice.shape,
        spacing=lattice.spacing,
    )


@dataclass(frozen=True)
class _Search:
    pos: Tensor
    batch: Tensor
    lattice: Lattice
    radius: float
    slots: Tensor
    columns: int
    dtype: torch.dtype
    step: int

    def __iter__(self) -> Iterator[Piece]:
        return map(self._piece, self.pos.split(self.step), self.batch.split(self.step))

    def _piece(self, pos: Tensor, batch: Tensor) -> Piece:
        nodes, squares, inside = _boxes(pos, batch, self.lattice, self.radius)
        kept = inside.flatten().nonzero()[:, 0].int()
        rows = kept // inside.shape[1]
        counts = rows.bincount(minlength=len(pos))
        _check_covered(pos, counts > 0, self.lattice, self.radius)
        columns = self.slots.flatten().index_select(0, nodes.flatten().index_select(0, kept))
        starts = pad(counts.cumsum(0, dtype=torch.int32), (1, 0))
        distances = root(squares.flatten().index_select(0, kept).to(self.dtype), 1.0)
        pairs = index_pairs(rows, columns, starts, self.columns)
        return Piece(pairs, distances * self.lattice.spacing)


def _whole_boxes(
    pos: Tensor, batch: Tensor, lattice: Lattice, radius: float, dtype: torch.dtype
) -> tuple[Tensor, Piece]:
    """Nodes and pairs whose number and order do not depend on the points, as ``vmap`` needs."""
    nodes, squares, inside = _boxes(pos, batch, lattice, radius)
    _check_covered(pos, inside.any(1), lattice, radius)
    columns = torch.arange(nodes.numel(), dtype=torch.int32, device=pos.device).view(nodes.shape)
    distances = root(squares.flatten().to(dtype), 1.0) * lattice.spacing
    return nodes.flatten().long(), Piece(equal_rows(columns, nodes.numel()), distances)


def _boxes(
    pos: Tensor, batch: Tensor, lattice: Lattice, radius: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's box of nodes, their squared distances in cells, and which are neighbours."""
    corners, within, widths = _corners(pos, batch, lattice, radius)
    i, j, k = steps = [torch.arange(n, dtype=torch.int32, device=pos.device) for n in widths]
    x, y, z = ((at[:, None] - step).square() for at, step in zip(within, steps, strict=True))
    squares = (x[:, :, None] + (y[:, :, None] + z[:, None]).flatten(1)[:, None]).flatten(1)
    nodes = corners.int()[:, None] + lattice.number(i[:, None, None], j[:, None], k).flatten()
    return nodes, squares, squares <= (TIE * radius / lattice.spacing) ** 2


def _corners(
    pos: Tensor, batch: Tensor, lattice: Lattice, radius: float
) -> tuple[Tensor, list[Tensor], list[int]]:
    """The first node of a box around each point's ball, the offsets from it, and its sides."""
    reach = TIE * radius / lattice.spacing
    widths = [min(int(2 * reach) + 1, n) for n in lattice.shape]
    corners, within = batch, []
    for x, n, width in zip(pos.double().unbind(1), lattice.shape, widths, strict=True):
        x = x / lattice.spacing + (n - 1) / 2
        first = (x.detach() - reach).ceil().clamp(0, n - width)
        corners = corners * n + first.long()
        within.append(x - first)
    return corners, within, widths


def _check_covered(pos: Tensor, covered: Tensor, lattice: Lattice, radius: float) -> None:
    if values_of(covered).all():
        return
    point = "one of the points"
    if not is_vmapped(pos):
        point = f"the point ({', '.join(f'{x:.4g}' for x in pos[covered.int().argmin()].tolist())})"
    box = " x ".join(f"{2 * half:.4g}" for half in lattice.half_widths)
    raise ValueError(
        f"The lattice does not cover {point}: no node is within radius={radius:g}. It is a {box} "
        "box about the origin, whose inside is covered by a radius over "
        f"{0.8661 * lattice.spacing:.4g}. Enlarge the extent or the radius, or rescale the points."
    )


def _nodes_near(
    pos: Sequence[Tensor], batch: Sequence[Tensor], shapes: int, lattice: Lattice, radius: float
) -> tuple[Tensor, Tensor]:
    near = pos[0].new_zeros(shapes * lattice.count, dtype=torch.bool)
    for points, shape in zip(pos, batch, strict=True):
        corners, _, widths = _corners(points, shape, lattice, radius)
        near.scatter_(0, corners, True)
    near = near.view(shapes, *lattice.shape)
    for axis, width in enumerate(widths, 1):
        for _ in range(width - 1):
            near = near | near.roll(1, axis)
    nodes = near.flatten().nonzero()[:, 0]
    places = torch.arange(len(nodes) + shapes, dtype=torch.int32, device=near.device)
    slots = places[len(nodes) :].repeat_interleave(lattice.count)
    slots[nodes] = places[: len(nodes)]
    return nodes, slots.view(shapes, -1)
