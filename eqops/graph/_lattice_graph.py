"""The nodes of a lattice within a radius of each point, by index arithmetic."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import check_points, check_weights, shape_index
from .._compute.sparse import Pairs, index_pairs
from ._lattice import Lattice

PAIRS_PER_PIECE = 2**18
MOST_PAIRS = 2**29  # kept at once, which takes 11 GB; a lazy graph may have 64 times as many
_TIE = 1 + 1e-11  # a node at exactly the radius is a neighbour, however its distance rounds


class Piece(NamedTuple):
    """The pairs of some consecutive points (rows) with ``LatticeGraph.nodes`` (columns)."""

    pairs: Pairs
    distances: Tensor


class LatticeGraph(NamedTuple):
    """Every pair of a point and a lattice node within a radius. See :func:`lattice_graph`.

    Attributes
    ----------
    nodes : Tensor
        The nodes near any point, each as ``shape * lattice.count + number``.
    slots : Tensor
        ``(shapes, lattice.count)``: each node's place in ``nodes``, or for the other nodes
        ``len(nodes) + shape``.
    node_radii, point_radii : Tensor
        The distances of ``nodes`` and of the points from the origin.
    weights : Tensor or None
        The points' quadrature weights.
    pieces : iterable of Piece
        The pairs, for one run of points after another.
    """

    nodes: Tensor
    slots: Tensor
    node_radii: Tensor
    point_radii: Tensor
    weights: Tensor | None
    pieces: "tuple[Piece, ...] | _Search"

    def split(self, x: Tensor) -> Sequence[Tensor]:
        """Cut a tensor with one row for each point to match ``pieces``."""
        if isinstance(self.pieces, _Search):
            return x.split(self.pieces.step)
        return [x] if len(self.pieces) == 1 else x.split(self.pieces[0].pairs.shape[0])

    def fill(self, near: Tensor, far: Tensor) -> Tensor:
        """Give ``nodes`` the rows of ``near``, and all other nodes their shape's row of ``far``."""
        return torch.cat([near, far]).index_select(0, self.slots.flatten())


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

    The radius is tested in float64, so a cube symmetry maps the pairs of a float32 cloud exactly
    onto those of its image. Distances are differentiable in ``pos``. A point with no node within
    reach is an error.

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

    step = 2 ** int(math.log2(max(1, pairs_per_piece / each)))
    nodes, slots = _nodes_near(pos.split(step), batch.split(step), shapes or named, lattice, radius)
    search = _Search(pos, batch, lattice, radius, slots, len(nodes), dtype, step)
    node_radii = lattice.positions(torch.float64, pos.device)[nodes % lattice.count].norm(dim=1)
    return LatticeGraph(
        nodes,
        slots,
        node_radii.to(dtype),
        _root(pos.to(dtype).square().sum(1), lattice.spacing),
        None if weights is None else weights.to(dtype),
        search if lazy else tuple(search),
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
        # A ball meets each line of nodes along Z in one unbroken run: find the runs' ends.
        lattice, device = self.lattice, pos.device
        place, corner, reach, widths = _windows(pos, lattice, self.radius)
        i, j = torch.cartesian_prod(*(torch.arange(n, device=device) for n in widths[:2])).T
        x, y, z = (place - corner).T.contiguous()[..., None]
        off_line = (x - i.double()).square() + (y - j.double()).square()  # (points, lines)
        with torch.no_grad():
            room = reach**2 - off_line
            half = room.abs().sqrt_().copysign_(room)  # negative where the line misses the ball
            first = (z - half).ceil_().clamp_(0, widths[2])
            lengths = half.add_(z).floor_().clamp_(-1, widths[2] - 1).sub_(first).add_(1)
            lengths = lengths.clamp_(min=0).int()
        self._check_covered(pos, lengths.sum(1, dtype=torch.int32))

        origin = (batch * lattice.count + lattice.number(*corner.long().T)).int()
        first_node = origin[:, None] + lattice.number(i, j, 0).int() + first.int()
        lengths = lengths.flatten()
        ends = lengths.cumsum(0, dtype=torch.int32)
        # Each pair's run is the number of runs that end before it; repeat_interleave is slower.
        run = ends.bincount()[:-1].cumsum(0, dtype=torch.int32)

        def per_pair(per_run: Tensor) -> Tensor:
            return per_run.flatten().index_select(0, run)

        starts = ends - lengths
        along = torch.arange(len(run), dtype=torch.int32, device=device) - per_pair(starts)
        columns = self.slots.flatten().index_select(0, per_pair(first_node) + along)
        height = per_pair((first - z).to(self.dtype)) + along
        squares = torch.addcmul(per_pair(off_line.to(self.dtype)), height, height)
        row_starts = torch.cat([starts[:: len(i)], ends[-1:]])
        pairs = index_pairs(run // len(i), columns, row_starts, self.columns)
        return Piece(pairs, _root(squares, 1.0) * lattice.spacing)

    def _check_covered(self, pos: Tensor, neighbours: Tensor) -> None:
        if neighbours.min() > 0:
            return
        point = ", ".join(f"{x:.4g}" for x in pos[neighbours.argmin()].tolist())
        box = " x ".join(f"{2 * half:.4g}" for half in self.lattice.half_widths)
        raise ValueError(
            f"The lattice does not cover the point ({point}): no node is within radius="
            f"{self.radius:g}. It is a {box} box about the origin, whose inside is covered by a "
            f"radius over {0.8661 * self.lattice.spacing:.4g}. Enlarge the extent or the radius, "
            "or rescale the points."
        )


def _windows(
    pos: Tensor, lattice: Lattice, radius: float
) -> tuple[Tensor, Tensor, float, list[int]]:
    """In cells: the points, the corners of boxes of nodes that hold their balls, and the sizes."""
    place = lattice.coordinates(pos.double())
    reach = _TIE * radius / lattice.spacing
    widths = [min(int(2 * reach) + 1, n) for n in lattice.shape]
    last = place.new_tensor(lattice.shape) - place.new_tensor(widths)
    return place, (place.detach() - reach).ceil().clamp(min=0).minimum(last), reach, widths


def _nodes_near(
    pos: Sequence[Tensor], batch: Sequence[Tensor], shapes: int, lattice: Lattice, radius: float
) -> tuple[Tensor, Tensor]:
    near = pos[0].new_zeros(shapes * lattice.count, dtype=torch.bool)
    for points, shape in zip(pos, batch, strict=True):
        _, corner, _, widths = _windows(points, lattice, radius)
        near.scatter_(0, shape * lattice.count + lattice.number(*corner.long().T), True)
    near = near.view(shapes, *lattice.shape)
    for axis, width in enumerate(widths, 1):
        for _ in range(width - 1):
            near = near | near.roll(1, axis)
    nodes = near.flatten().nonzero()[:, 0]
    places = torch.arange(len(nodes) + shapes, dtype=torch.int32, device=near.device)
    slots = places[len(nodes) :].repeat_interleave(lattice.count)
    slots[nodes] = places[: len(nodes)]
    return nodes, slots.view(shapes, -1)


def _root(squares: Tensor, scale: float) -> Tensor:
    """A square root whose derivatives stay finite at zero."""
    return squares.clamp(min=(scale * torch.finfo(squares.dtype).eps) ** 2).sqrt()
