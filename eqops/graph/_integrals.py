"""Kernel integrals from points to a lattice and back."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn
from torch.func import functional_call

from .._checks import check_finite, check_rows, check_width
from .._compute.dense import add_product, join
from .._compute.eager import is_vmapped, may_be_transformed, may_round_products
from .._compute.recompute import recomputed
from .._compute.sparse import sparse_product
from ..nn._copies import copy_of_column
from ._calls import check_field, either_order
from ._distance_kernel import DistanceKernel
from ._kernel_table import KernelTable, TableSize, fit_table, fixed_table
from ._lattice import Lattice
from ._lattice_graph import LatticeGraph, lattice_graph
from ._neighbourhoods import Piece
from ._quadrature import Quadrature, check_quadrature, reciprocal
from ._steps import without_derivative

_KERNEL_ROWS = 2**14  # the most evaluations of a kernel whose hidden layers are kept at once
_KEPT_VALUES = 2**26  # past this many, the backward pass recomputes each piece of the points
_MOST_PAIRS_AT_ONCE = 2**23
_MOST_CELLS = 10**6


class _KernelIntegral(nn.Module):
    """What the two directions share: their settings, and the kernel as a table or pair by pair."""

    _channel_of: Tensor

    def __init__(
        self,
        irreps: Irreps | str,
        lattice: Lattice,
        radius: float,
        *,
        kernel: nn.Module | None = None,
        cutoff: Callable[[Tensor, float], Tensor] | None = None,
        quadrature: Quadrature = "mean",
        tabulate: bool = True,
        softness: float = 0.0,
    ) -> None:
        super().__init__()
        check_quadrature(quadrature)
        if not 0 < radius < _MOST_CELLS * lattice.spacing:
            raise ValueError(
                f"radius={radius} must be positive and finite, and under {_MOST_CELLS:,} cells of "
                f"{lattice.spacing:g}. Give it in the units of the lattice."
            )
        if not 0 <= softness < math.inf:
            raise ValueError(f"softness={softness} must be a length, or zero.")
        self.softness = softness
        self.irreps_in = self.irreps_out = Irreps(irreps)
        self.lattice, self.radius = lattice, radius
        self.kernel = DistanceKernel(self.irreps_in.num_irreps) if kernel is None else kernel
        self.cutoff, self.quadrature, self.tabulate = cutoff, quadrature, tabulate
        # No target with a neighbour lies farther out, whatever the batch holds.
        self._span = math.hypot(*lattice.half_widths) + radius
        self._nodes_within = lattice.nodes_within(radius)
        self._width = self.irreps_in.dim
        self._channels = self.irreps_in.num_irreps
        self.register_buffer("_channel_of", copy_of_column(self.irreps_in), persistent=False)
        self._traced_size: TableSize | None = None

    def prepare(
        self,
        pos: Tensor,
        *,
        weights: Tensor | None = None,
        batch: Tensor | None = None,
        shapes: int | None = None,
    ) -> LatticeGraph:
        """Find the pairs once. The result replaces ``pos`` and the keywords."""
        dtype = torch.promote_types(next(self.parameters(), pos).dtype, torch.float32)
        graph = self.connect(
            pos, weights=weights, batch=batch, shapes=shapes, dtype=dtype, kept=True
        )
        self.size_table(graph)
        return graph

    def connect(self, pos: Tensor, *, kept: bool, **keywords: Any) -> LatticeGraph:
        """This layer's :func:`lattice_graph`, to be ``kept`` for many calls or used for one."""
        if kept:  # as one piece, so that clouds of all usual sizes share a compiled graph
            keywords["pairs_per_piece"] = _MOST_PAIRS_AT_ONCE
        elif len(pos) * self._nodes_within > _MOST_PAIRS_AT_ONCE:
            keywords["lazy"] = not torch.is_grad_enabled()
        return lattice_graph(pos, self.lattice, self.radius, **keywords)

    def size_table(self, graph: LatticeGraph) -> None:
        """Measure the kernel as it is now, for a compiled call, which cannot do so itself."""
        with torch.no_grad():
            self._table(graph.point_radii)

    def _table(self, like: Tensor) -> KernelTable | None:
        """The kernel's table, or ``None`` if evaluating it on each pair is the cheaper way."""
        if not self.tabulate:
            return None
        span = self._span
        if torch.compiler.is_compiling():
            if self._traced_size is None:
                return None
            panels, terms = self._traced_size
            room = TableSize(4 * panels, max(2 * terms, 12))  # for a kernel that is still learning
            size = room if self.training else self._traced_size
            return fixed_table(self._samples, span, self.radius, like, size)

        pairs = len(like) * self._nodes_within
        limit = int(min(max(pairs / 3, _KERNEL_ROWS), 2**19))
        truncate = not (like.requires_grad or may_be_transformed())
        table = fit_table(self._samples, span, self.radius, like, limit=limit, truncate=truncate)
        if table is not None:  # it only grows, since each change costs a recompilation
            self._traced_size = TableSize(*map(max, table.size, self._traced_size or table.size))
        return table

    def _samples(self, radii: Tensor, distances: Tensor) -> Tensor:
        """The kernel at the entries of a table, however many."""
        if radii.dtype == torch.float32 and may_round_products(radii):
            radii, distances = radii.double(), distances.double()  # no table fits TF32's noise
        if len(radii) <= _KERNEL_ROWS:
            return self._kernel(radii, distances)
        blocks = zip(radii.split(_KERNEL_ROWS), distances.split(_KERNEL_ROWS), strict=True)
        return torch.cat([recomputed(self._kernel, *block, uses=[self]) for block in blocks])

    def _kernel(self, radii: Tensor, distances: Tensor) -> Tensor:
        """The kernel, repeated for each component of an irrep."""
        state = chain(self.kernel.named_parameters(), self.kernel.named_buffers())
        narrow = {k: x.double() for k, x in state if x.dtype == torch.float32 != radii.dtype}
        if narrow and radii.dtype == torch.float64:
            values = functional_call(self.kernel, narrow, (radii, distances))
        else:
            values = self.kernel(radii, distances)
        if values.shape[1:] != (self._channels,):
            raise ValueError(
                f"The kernel returned shape {tuple(values.shape)}, but {self.irreps_in} needs "
                f"(pairs, {self._channels}): one channel for each irrep."
            )
        return values if self._channels == self._width else values[:, self._channel_of]

    def _argument(self, distances: Tensor) -> Tensor:
        """What the kernel gets for a distance."""
        if self.cutoff is None:
            distances = without_derivative(distances)
        if not self.softness:
            return distances
        return (distances.square() + self.softness**2).sqrt() - self.softness

    def _taper(self, distances: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """Each pair's share in the mean, and the factor on its kernel. None stands for ones."""
        if self.cutoff is None:
            return None, None
        taper = self.cutoff(distances.square(), self.radius)
        return taper, taper.square() if self.quadrature == "mean" else taper

    def _pair_by_pair(
        self, ends: tuple[Tensor, Tensor], distances: Tensor, taper: Tensor | None,
        values: Tensor, radii: Tensor,
    ) -> Tensor:  # fmt: skip
        """The sum with no table, where ``ends`` holds each pair's target and source."""

        def messages(target: Tensor, source: Tensor, distances: Tensor, taper: Tensor) -> Tensor:
            return self._kernel(radii[target], distances) * (taper[:, None] * values[source])

        per_pair = *ends, distances, torch.ones_like(distances) if taper is None else taper
        total = distances.new_zeros(radii.shape[0], self._width)
        if torch.compiler.is_compiling() or len(distances) <= _KERNEL_ROWS:
            return total.index_add(0, ends[0], messages(*per_pair))
        for block in zip(*(x.split(_KERNEL_ROWS) for x in per_pair), strict=True):
            # Unlike index_add, scatter_add does not keep the messages for the backward pass.
            targets = block[0].long()[:, None].expand(-1, self._width)
            total = total.scatter_add(0, targets, recomputed(messages, *block, uses=[self]))
        return total

    def _graph(self, pos: Tensor | LatticeGraph, dtype: torch.dtype, **rest: Any) -> LatticeGraph:
        if isinstance(pos, Tensor):
            dtype = torch.promote_types(dtype, torch.float32)
            return self.connect(pos, kept=False, dtype=dtype, **rest)
        if not isinstance(pos, LatticeGraph):
            raise ValueError(
                "pos was prepared by another kind of layer. Call this layer's prepare."
            )
        if any(rest.get(name) is not None for name in ("weights", "batch")):
            raise ValueError("pos is already a graph. Pass weights and batch to lattice_graph.")
        pos.check(self.lattice, self.radius)
        return pos


class PointsToGrid(_KernelIntegral):
    r"""Integrate features on points onto the nodes of a lattice: EqGINO's encoder.

    Over the points :math:`y_j` within ``radius`` of the node :math:`x`, with weights
    :math:`\mu_j` (by default 1) and :math:`\varphi_j = \mathrm{cutoff}(|x - y_j|)` (by default 1),

    .. math::
        v(x) = \sum_j a_j\, \varphi_j\, \kappa(|x|, |x - y_j|) \odot f_j, \qquad
        a_j^\mathrm{sum} = \mu_j, \quad
        a_j^\mathrm{mean} = \frac{\mu_j \varphi_j}{\sum_i \mu_i \varphi_i}.

    A node with no points gets zero. The result is equivariant under the lattice's
    symmetries (48 for a cube), and does not depend on the order of the points.

    Maps ``pos (N, 3)`` and ``features (N, irreps.dim)`` to ``(shapes, X, Y, Z, irreps.dim)``.
    ``pos`` may be a :func:`lattice_graph`, which then holds the weights and the batch.

    Parameters
    ----------
    irreps : Irreps or str
        Of both input and output.
    lattice : Lattice
    radius : float
    kernel : Module, optional
        Maps two ``(P,)`` distances to ``(P, irreps.num_irreps)``; a :class:`DistanceKernel` by
        default.
    cutoff : callable, optional
        A window of the squared distance and the radius, such as
        :func:`~eqops.bases.smooth_cutoff`, which makes the result continuous in the positions.
        Without one, a derivative by the positions raises.
    quadrature : {"mean", "sum"}
    tabulate : bool
        Evaluate the kernel on a small table, not on every pair. On each call the table is refined
        until its error is under 5e-5 of the kernel's range (1e-12 in float64). A kernel too rough
        for a table is evaluated on every pair after all.
    softness : float
        If positive, the kernel gets :math:`\sqrt{d^2 + s^2} - s` for each distance. With a smooth
        cutoff, the result then has two continuous derivatives, also at the nodes and the origin.

    Examples
    --------
    >>> encoder = PointsToGrid("0e + 1o", Lattice.cube(8), radius=0.4)
    >>> encoder(torch.rand(100, 3), torch.randn(100, 4)).shape
    torch.Size([1, 8, 8, 8, 4])
    """

    maps, keywords = ("points", "grid"), ("weights", "batch")

    def forward(
        self,
        pos: Tensor | LatticeGraph,
        features: Tensor,
        *,
        weights: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        check_width(features, self.irreps_in)
        graph = self._graph(pos, features.dtype, weights=weights, batch=batch)
        check_rows(features, graph.point_radii.shape[0], "features")
        check_finite(features, "features")
        near = self.at_nodes(graph, features)
        field = graph.fill(near, near.new_zeros(graph.slots.shape[0], self._width))
        return field.view(-1, *self.lattice.shape, self._width)

    def at_nodes(self, graph: LatticeGraph, features: Tensor) -> Tensor:
        """The result at ``graph.nodes`` alone; it is zero at all others."""
        table, radii = self._table(graph.point_radii), self._argument(graph.node_radii)
        weights = torch.ones_like(graph.point_radii) if graph.weights is None else graph.weights

        sums, mass = graph.node_radii.new_zeros(()), graph.node_radii.new_zeros(())
        for piece, f, mu in zip(
            graph.pieces, graph.split(features), graph.split(weights), strict=True
        ):
            pairs, values = piece.pairs, mu[:, None] * f.to(mu.dtype)
            share, taper = self._taper(piece.distances)
            distances = self._argument(piece.distances)
            mass = mass + sparse_product(pairs, share, mu, transpose=True)
            if table is None:
                ends = pairs.columns, pairs.rows
                sums = sums + self._pair_by_pair(ends, distances, taper, values, radii)
            else:
                terms = table.of_distance(distances, taper)
                sums = sums + torch.stack(
                    [sparse_product(pairs, t, values, transpose=True) for t in terms]
                )
        if table is not None:
            sums = (sums * torch.stack(list(table.of_radius(radii)))).sum(0)
        return sums * reciprocal(mass)[:, None] if self.quadrature == "mean" else sums


class GridToPoints(_KernelIntegral):
    r"""Integrate a field on a lattice around each point: EqGINO's decoder.

    The formula and the parameters are those of :class:`PointsToGrid`, with points as targets and
    nodes as sources. A node's weight :math:`\mu` is its cell's share of the ball's volume. The
    result is equivariant under the lattice's symmetries (48 for a cube).

    Maps ``pos (N, 3)``, or a :func:`lattice_graph`, and ``field (shapes, X, Y, Z, irreps.dim)``
    to ``(N, irreps.dim)``. The two may come in either order.

    Examples
    --------
    >>> decoder = GridToPoints("0e + 1o", Lattice.cube(8), radius=0.4)
    >>> decoder(torch.rand(100, 3), torch.randn(1, 8, 8, 8, 4)).shape
    torch.Size([100, 4])
    """

    maps, keywords = ("grid", "points"), ("batch",)

    @either_order
    def forward(
        self, pos: Tensor | LatticeGraph, field: Tensor, *, batch: Tensor | None = None
    ) -> Tensor:
        check_field(field, self.irreps_in, self.lattice, pos, batch)
        check_finite(field, "field")
        graph = self._graph(pos, field.dtype, batch=batch, shapes=field.shape[0])
        check_rows(field, graph.slots.shape[0], "field", "shapes in the graph")
        return self.from_nodes(graph, field.flatten(0, 3).index_select(0, graph.nodes))

    def from_nodes(
        self, graph: LatticeGraph, values: Tensor, then: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """The result from the field at ``graph.nodes`` alone, with the pointwise map ``then``.

        The points are taken piece by piece, so only the output of ``then`` is ever held whole.
        """
        table = self._table(graph.point_radii)
        if is_vmapped(graph.nodes):
            out = self._from_boxes(graph, values, table)
            return out if then is None else then(out)

        def decode(piece: Piece, radii: Tensor) -> Tensor:
            out = self._piece(piece, radii, values, table)
            return out if then is None else then(out)

        held = graph.point_radii.shape[0] * self._width * (table.size.terms if table else 1)
        large = not torch.compiler.is_compiling() and held > _KEPT_VALUES
        parts = zip(graph.pieces, graph.split(graph.point_radii), strict=True)
        if not large or not isinstance(then, nn.Module | None):  # a function hides its weights
            return join([decode(*part) for part in parts])
        uses = [self] if then is None else [self, then]
        return join([recomputed(decode, *part, uses=uses) for part in parts])

    def _piece(
        self, piece: Piece, radii: Tensor, values: Tensor, table: KernelTable | None
    ) -> Tensor:
        pairs, (share, taper) = piece.pairs, self._taper(piece.distances)
        radii, distances = self._argument(radii), self._argument(piece.distances)
        if self.quadrature == "mean":
            scale = reciprocal(sparse_product(pairs, share, radii.new_ones(pairs.shape[1])))
        else:
            scale = torch.full_like(radii, 1 / self._nodes_within)
        if table is None:
            ends = pairs.rows, pairs.columns
            return scale[:, None] * self._pair_by_pair(ends, distances, taper, values, radii)

        terms = table.of_distance(distances, taper)
        total = None
        for term, factor in zip(terms, table.of_radius(radii, scale), strict=True):
            gathered = sparse_product(pairs, term, values)
            total = factor * gathered if total is None else add_product(total, factor, gathered)
        assert total is not None
        return total

    def _from_boxes(self, graph: LatticeGraph, values: Tensor, table: KernelTable | None) -> Tensor:
        """The same sums under ``vmap``, where each point has a whole box of nodes to itself."""
        ((_, distances),) = graph.pieces
        distances = distances.view(len(graph.point_radii), -1)
        inside = distances <= self.radius * (1 + 4 * torch.finfo(distances.dtype).eps)  # ties count
        distances = distances.clamp(max=self.radius)
        share, taper = (inside * (1.0 if x is None else x) for x in self._taper(distances))
        scale = reciprocal(share.to(distances.dtype).sum(1, keepdim=True))
        taper = taper.to(scale) * (scale if self.quadrature == "mean" else 1 / self._nodes_within)
        radii, distances = self._argument(graph.point_radii), self._argument(distances)
        if table is None:
            kernel = self._kernel(radii[:, None].expand_as(inside).flatten(), distances.flatten())
        else:
            kernel = table.at(radii, distances).flatten(0, 1)
        return ((kernel * values).unflatten(0, inside.shape) * taper[..., None]).sum(1)
