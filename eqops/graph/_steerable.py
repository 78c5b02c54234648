"""Steerable kernel integrals between points and points, and between points and a lattice."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..bases import GaussianBasis, RadialBasis
from ._calls import check_field, either_order, prepared
from ._cloud import check_geometry
from ._edges import listed, searched
from ._lattice import Lattice
from ._lattice_graph import LatticeGraph, lattice_graph
from ._neighbourhoods import Neighbourhoods
from ._periodic import cell_rows
from ._quadrature import Quadrature, check_quadrature
from ._radius import Backend, uses_pyg
from ._steerable_kernel import SteerableKernel


class _SteerableIntegral(nn.Module):
    """A kernel and a rule of quadrature. Subclasses say which points are sources and targets."""

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        radius: float | None,
        basis: RadialBasis | None,
        quadrature: Quadrature,
        **kernel: Any,
    ) -> None:
        super().__init__()
        if basis is None and radius is not None:
            basis = GaussianBasis(6, radius)
        if basis is None or radius not in (None, basis.cutoff):
            raise ValueError(
                f"radius={radius} and basis={basis} do not give the kernel one radius. Pass "
                "either radius=, or a basis= with that cutoff."
            )
        check_quadrature(quadrature)
        self.kernel = SteerableKernel(irreps_in, irreps_out, basis=basis, **kernel)
        self.irreps_in, self.irreps_out = self.kernel.irreps_in, self.kernel.irreps_out
        self.radius, self.quadrature = basis.cutoff, quadrature


class RadiusConv(_SteerableIntegral):
    r"""Convolve features on points with a steerable kernel of compact support.

    .. math:: y_i = \sum_j a_{ij}\, K(q_i - x_j)\, f_j, \qquad a_{ij}^\mathrm{sum} = \mu_j, \quad
              a_{ij}^\mathrm{mean} = \frac{\mu_j}{\sum_k \mu_k\, \varphi(|q_i - x_k|)}

    K is a :class:`SteerableKernel`, :math:`\mu` the quadrature weights (by default 1) and
    :math:`\varphi` the :func:`~eqops.bases.smooth_cutoff`. Every neighbour counts, the point itself
    too. A query with none gets zero, and the mean fades smoothly to that. Equivariant under E(3)
    and reordering, and twice differentiable in the positions and the cell.

    ``conv(pos, features, ...)`` maps ``(N, ndim)`` and ``(N, irreps_in.dim)`` to
    ``(N or Q, irreps_out.dim)``. It takes the keywords of :meth:`prepare`, whose result can
    replace them and ``pos``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
    radius : float, optional
        Short for ``basis=GaussianBasis(6, radius)``.
    basis : RadialBasis, optional
        The kernel's radial functions, whose cutoff is the radius.
    lmax : int, optional
        The highest degree of the harmonics. By default 2, or the irreps' highest if that is more.
    quadrature : {"mean", "sum"}
        A mean does not depend on the density of the points. A sum with areas or volumes as
        weights converges to the integral.
    backend : {"default", "pyg"}
        For :func:`radius_pairs`.
    ndim : int, optional
        2 for points and irreps in a plane; see :func:`~eqops.groups.as_irreps`.

    Examples
    --------
    >>> conv = RadiusConv("0e + 1o", "8x0e + 4x1o", radius=0.3)
    >>> pos, features = torch.rand(100, 3), torch.randn(100, 4)
    >>> conv(pos, features, cell=torch.eye(3)).shape, conv(pos, features, query=pos[:7]).shape
    (torch.Size([100, 20]), torch.Size([7, 20]))
    """

    maps = ("points", "points")
    keywords = ("weights", "batch", "query", "query_batch", "cell", "periodic", "edges", "offsets")

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        radius: float | None = None,
        basis: RadialBasis | None = None,
        lmax: int | None = None,
        quadrature: Quadrature = "mean",
        backend: Backend = "default",
        ndim: int | None = None,
    ) -> None:
        super().__init__(irreps_in, irreps_out, radius, basis, quadrature, lmax=lmax, ndim=ndim)
        uses_pyg(backend)
        self.backend, self.ndim = backend, self.kernel.ndim

    @property
    def geometry_key(self) -> Hashable:
        """Layers of a chain with equal keys share one search."""
        return Neighbourhoods, self.radius, self.quadrature, self.ndim

    def prepare(
        self,
        pos: Tensor,
        *,
        weights: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
        cell: Tensor | None = None,
        periodic: Sequence[bool] | Tensor | None = None,
        edges: Tensor | None = None,
        offsets: Tensor | None = None,
    ) -> Neighbourhoods:
        """Find the neighbours once, for many calls or many layers.

        Parameters
        ----------
        pos, weights, batch, query, query_batch : Tensor
            As :doc:`/conventions` describes.
        cell, periodic : Tensor, optional
            Count the periodic images of the points too; see :func:`periodic_pairs`.
        edges : Tensor, optional
            ``(2, E)``: the rows of the sources, then of the targets, in place of a search. A point
            is its own neighbour only if it is listed so. An edge longer than the radius adds
            nothing, and one over 1.5 radii is refused.
        offsets : Tensor, optional
            ``(E, ndim)``: each edge's target minus its source. By default they come from ``pos``.
        """
        given: dict[str, Any] = {"batch": batch, "query": query, "query_batch": query_batch}
        cloud = check_geometry(self, pos, weights=weights, local=True, ndim=self.ndim, **given)
        cell = cell_rows(cell, periodic, cloud.shapes, pos)
        if edges is None and offsets is None:
            return searched(cloud, cell, self.radius, self.quadrature, self.backend)
        if edges is None or cell is not None:
            raise ValueError(
                "Pass either cell=, for a periodic search, or edges= with any offsets=, which then "
                "include the shifts across the cell."
            )
        return listed(cloud, edges, offsets, self.radius, self.quadrature)

    def forward(self, pos: Tensor | Neighbourhoods, features: Tensor, **geometry: Any) -> Tensor:
        found = prepared(self, Neighbourhoods, pos, geometry)
        if found.quadrature != self.quadrature:
            raise ValueError(
                f"The geometry was prepared for a {found.quadrature} within {found.radius}, but "
                f"this layer takes a {self.quadrature} within {self.radius}. Call its prepare."
            )
        return self.kernel.integrate(found, features)


class _LatticeIntegral(_SteerableIntegral):
    maps: tuple[str, str]

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        lattice: Lattice,
        *,
        radius: float | None = None,
        basis: RadialBasis | None = None,
        lmax: int | None = None,
        quadrature: Quadrature = "mean",
    ) -> None:
        super().__init__(irreps_in, irreps_out, radius, basis, quadrature, lmax=lmax)
        if self.kernel.ndim != 3:
            raise ValueError(
                "The irreps are planar, but a Lattice fills space. In a plane, use RadiusConv with "
                "the grid's nodes as query= or as pos."
            )
        self.lattice = lattice

    def _search(self, pos: Tensor, **given: Any) -> LatticeGraph:
        dtype = self.kernel.weights[0].dtype
        dtype = torch.promote_types(dtype, torch.float32)
        return self._ready(lattice_graph(pos, self.lattice, self.radius, dtype=dtype, **given))

    def _ready(self, graph: LatticeGraph) -> LatticeGraph:
        """The graph with offsets and shares for this layer, whichever layer made it."""
        graph.check(self.lattice, self.radius)
        to_grid = self.maps[1] == "grid"
        if (graph.quadrature, graph.transposed) == (self.quadrature, to_grid):
            return graph
        graph = graph.whole()
        ((pairs, distances),) = graph.pieces
        nodes = self.lattice.positions(torch.float64, graph.pos.device)
        nodes = nodes[graph.nodes % self.lattice.count].index_select(0, pairs.columns)
        offsets = (graph.pos.double().index_select(0, pairs.rows) - nodes).to(distances.dtype)
        if to_grid:
            offsets, weights, count = -offsets, graph.weights, len(graph.pos)
        else:
            count = graph.slots.numel()
            weights = distances.new_full((), self.lattice.spacing**3).expand(count)
        return graph.for_steerable(
            offsets, weights, quadrature=self.quadrature, source_count=count, transposed=to_grid
        )


class SteerablePointsToGrid(_LatticeIntegral):
    """Integrate features on points onto the nodes of a lattice, with a steerable kernel.

    It is :class:`RadiusConv` with the nodes as queries, and has the same parameters and a
    ``lattice``. Equivariant under the lattice's symmetries (48 for a cube) and reordering. A point
    with no node within the radius is an error.

    ``layer(pos, features, weights=, batch=)`` maps ``(N, 3)`` and ``(N, irreps_in.dim)`` to
    ``(shapes, X, Y, Z, irreps_out.dim)``. ``pos`` may be a :class:`LatticeGraph`.

    Examples
    --------
    >>> encoder = SteerablePointsToGrid("0e", "2x0e + 1o", Lattice.cube(8), radius=0.4)
    >>> encoder(torch.rand(100, 3), torch.ones(100, 1)).shape
    torch.Size([1, 8, 8, 8, 5])
    """

    maps = ("points", "grid")
    keywords = ("weights", "batch")

    def prepare(
        self, pos: Tensor, *, weights: Tensor | None = None, batch: Tensor | None = None
    ) -> LatticeGraph:
        """Find the neighbours once. The result replaces ``pos`` and the keywords."""
        return self._search(pos, weights=weights, batch=batch)

    def forward(self, pos: Tensor | LatticeGraph, features: Tensor, **geometry: Any) -> Tensor:
        graph = self._ready(prepared(self, LatticeGraph, pos, geometry))
        near = self.kernel.integrate(graph, features)
        field = graph.fill(near, near.new_zeros(graph.slots.shape[0], near.shape[1]))
        return field.unflatten(0, (-1, *self.lattice.shape))


class SteerableGridToPoints(_LatticeIntegral):
    """Integrate a field on a lattice around each point, with a steerable kernel.

    It is :class:`RadiusConv` from the nodes, each weighing its cell's volume, and has the same
    parameters and a ``lattice``. For a smooth field, the sum converges to the integral at fourth
    order in the spacing or better. Equivariant under the lattice's symmetries (48 for a cube). A
    point with no node within the radius is an error.

    ``layer(pos, field, batch=)`` maps ``(N, 3)`` and ``(shapes, X, Y, Z, irreps_in.dim)`` to
    ``(N, irreps_out.dim)``. ``pos`` may be a :class:`LatticeGraph`.

    Examples
    --------
    >>> decoder = SteerableGridToPoints("0e", "1o", Lattice.cube(8), radius=0.4)
    >>> decoder(torch.rand(100, 3), torch.randn(1, 8, 8, 8, 1)).shape
    torch.Size([100, 3])
    """

    maps = ("grid", "points")
    keywords = ("batch",)

    def prepare(
        self, pos: Tensor, *, batch: Tensor | None = None, shapes: int | None = None
    ) -> LatticeGraph:
        """Find the neighbours once, on ``shapes`` fields (by default, those ``batch`` names)."""
        if batch is None and shapes is not None and shapes > 1:
            raise ValueError(f"There are {shapes} fields. Pass batch= to choose among them.")
        return self._search(pos, batch=batch, shapes=shapes)

    @either_order
    def forward(
        self, pos: Tensor | LatticeGraph, field: Tensor, *, batch: Tensor | None = None
    ) -> Tensor:
        check_field(field, self.irreps_in, self.lattice, pos, batch)
        shapes = field.shape[0] if isinstance(pos, Tensor) else None
        graph = self._ready(prepared(self, LatticeGraph, pos, {"batch": batch, "shapes": shapes}))
        if field.shape[0] != graph.slots.shape[0]:
            raise ValueError(
                f"There are {len(field)} fields, but the geometry was prepared for "
                f"{len(graph.slots)}. Pass batch= and shapes={len(field)} to prepare."
            )
        return self.kernel.integrate(graph, field.flatten(0, 3))
