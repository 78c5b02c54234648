"""Steerable kernel integrals between points and points, and between points and a lattice."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_weights, check_width
from ..bases import GaussianBasis, RadialBasis
from ._backend import Backend, uses_pyg
from ._lattice import Lattice
from ._lattice_graph import lattice_graph
from ._neighbourhoods import Neighbourhoods, Quadrature, neighbourhoods
from ._radius import radius_pairs
from ._steerable_kernel import SteerableKernel


class _SteerableIntegral(nn.Module):
    """A kernel and a rule of quadrature. Subclasses say which points are sources and targets."""

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        radius: float | None,
        basis: RadialBasis | None,
        lmax: int | None,
        quadrature: Quadrature,
    ) -> None:
        super().__init__()
        if basis is None and radius is not None:
            basis = GaussianBasis(6, radius)
        if basis is None or radius not in (None, basis.cutoff):
            raise ValueError(
                f"radius={radius} and basis={basis} do not give one reach for the kernel. Pass "
                "either radius=, or a basis= with that cutoff."
            )
        if quadrature not in ("mean", "sum"):
            raise ValueError(f"quadrature={quadrature!r} is unknown. Pass 'mean' or 'sum'.")
        self.kernel = SteerableKernel(irreps_in, irreps_out, basis=basis, lmax=lmax)
        self.irreps_in, self.irreps_out = self.kernel.irreps_in, self.kernel.irreps_out
        self.radius, self.quadrature = basis.cutoff, quadrature

    def _arrange(
        self, targets: Tensor, sources: Tensor, pairs: tuple[Tensor, Tensor], weights: Tensor | None
    ) -> Neighbourhoods:
        if weights is not None:
            check_weights(weights, len(sources))
        return neighbourhoods(
            targets, sources, pairs, radius=self.radius, weights=weights, quadrature=self.quadrature
        )

    def _check_prepared(self, geometry: Neighbourhoods, *rest: Tensor | None) -> None:
        if (geometry.radius, geometry.quadrature) != (self.radius, self.quadrature):
            raise ValueError(
                f"The geometry was prepared for a {geometry.quadrature} within {geometry.radius}, "
                f"but this layer takes a {self.quadrature} within {self.radius}. Call its prepare."
            )
        if any(argument is not None for argument in rest):
            raise ValueError(
                "Prepared geometry already holds the weights, batch and queries. Pass them to "
                "prepare, and not again here."
            )


class RadiusConv(_SteerableIntegral):
    r"""Convolve features on points with a steerable kernel of compact support.

    .. math:: y_i = \sum_j a_{ij}\, K(q_i - x_j)\, f_j, \qquad a_{ij}^\mathrm{sum} = \mu_j, \quad
              a_{ij}^\mathrm{mean} = \frac{\mu_j}{\sum_k \mu_k\, \varphi(|q_i - x_k|)}

    K is a :class:`SteerableKernel`, :math:`\mu` the quadrature weights (by default 1) and
    :math:`\varphi` the :func:`~eqops.bases.smooth_cutoff`. Every neighbour counts, the point itself
    too. A query with none gets zero, and the mean fades smoothly to that. Exact under E(3) and
    reordering, and twice differentiable in the positions.

    ``conv(pos, features, weights=, batch=, query=, query_batch=)`` maps ``(N, 3)`` and
    ``(N, irreps_in.dim)`` to ``(N or Q, irreps_out.dim)``. The result of :meth:`prepare` can
    stand in for ``pos`` and the keywords.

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

    Examples
    --------
    >>> conv = RadiusConv("0e + 1o", "8x0e + 4x1o", radius=0.3)
    >>> pos, features = torch.rand(100, 3), torch.randn(100, 4)
    >>> conv(pos, features).shape, conv(pos, features, query=pos[:7]).shape
    (torch.Size([100, 20]), torch.Size([7, 20]))
    """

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
    ) -> None:
        super().__init__(irreps_in, irreps_out, radius, basis, lmax, quadrature)
        uses_pyg(backend)
        self.backend = backend

    def prepare(
        self,
        pos: Tensor,
        *,
        weights: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
    ) -> Neighbourhoods:
        """Find the neighbours once, for many calls or many layers."""
        pairs = radius_pairs(
            pos,
            self.radius,
            batch=batch,
            query=query,
            query_batch=query_batch,
            backend=self.backend,
        )
        return self._arrange(pos if query is None else query, pos, pairs, weights)

    def forward(
        self,
        pos: Tensor | Neighbourhoods,
        features: Tensor,
        *,
        weights: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
    ) -> Tensor:
        if isinstance(pos, Tensor):
            pos = self.prepare(
                pos, weights=weights, batch=batch, query=query, query_batch=query_batch
            )
        else:
            self._check_prepared(pos, weights, batch, query, query_batch)
        return self.kernel.integrate(pos, features)


class _LatticeIntegral(_SteerableIntegral):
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
        super().__init__(irreps_in, irreps_out, radius, basis, lmax, quadrature)
        self.lattice = lattice

    def _pairs(
        self, pos: Tensor, batch: Tensor | None, shapes: int | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each pair's point and node, sorted by point, and the nodes' positions for all shapes."""
        graph = lattice_graph(pos.detach(), self.lattice, self.radius, batch=batch, shapes=shapes)
        numbers = graph.split(torch.arange(len(pos), device=pos.device))
        ends = [
            (rows[piece.pairs.rows], graph.nodes[piece.pairs.columns])
            for rows, piece in zip(numbers, graph.pieces, strict=True)
        ]
        points, nodes = (torch.cat(end) for end in zip(*ends, strict=True))
        positions = self.lattice.positions(pos.dtype, pos.device)
        return points, nodes, positions.repeat(len(graph.slots), 1)


class SteerablePointsToGrid(_LatticeIntegral):
    """Integrate features on points onto the nodes of a lattice, with a steerable kernel.

    It is :class:`RadiusConv` with the nodes as queries, and has the same parameters and a
    ``lattice``. Exact under the lattice's symmetries (48 for a cube) and reordering. A point with
    no node within the radius is an error.

    ``layer(pos, features, weights=, batch=)`` maps ``(N, 3)`` and ``(N, irreps_in.dim)`` to
    ``(shapes, X, Y, Z, irreps_out.dim)``.

    Examples
    --------
    >>> encoder = SteerablePointsToGrid("0e", "2x0e + 1o", Lattice.cube(8), radius=0.4)
    >>> encoder(torch.rand(100, 3), torch.ones(100, 1)).shape
    torch.Size([1, 8, 8, 8, 5])
    """

    def prepare(
        self, pos: Tensor, *, weights: Tensor | None = None, batch: Tensor | None = None
    ) -> Neighbourhoods:
        """Find the neighbours once. The result stands in for ``pos`` and the keywords."""
        points, nodes, positions = self._pairs(pos, batch, None)
        nodes, order = nodes.sort(stable=True)
        return self._arrange(positions, pos, (nodes, points[order]), weights)

    def forward(
        self,
        pos: Tensor | Neighbourhoods,
        features: Tensor,
        *,
        weights: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        if isinstance(pos, Tensor):
            pos = self.prepare(pos, weights=weights, batch=batch)
        else:
            self._check_prepared(pos, weights, batch)
        return self.kernel.integrate(pos, features).unflatten(0, (-1, *self.lattice.shape))


class SteerableGridToPoints(_LatticeIntegral):
    """Integrate a field on a lattice around each point, with a steerable kernel.

    It is :class:`RadiusConv` from the nodes, each weighing its cell's volume, and has the same
    parameters and a ``lattice``. For a smooth field, the sum converges to the integral at fourth
    order in the spacing or better. Exact under the lattice's symmetries (48 for a cube). A point
    with no node within the radius is an error.

    ``layer(field, pos, batch=)`` maps ``(shapes, X, Y, Z, irreps_in.dim)`` and ``(N, 3)`` to
    ``(N, irreps_out.dim)``.

    Examples
    --------
    >>> decoder = SteerableGridToPoints("0e", "1o", Lattice.cube(8), radius=0.4)
    >>> decoder(torch.randn(1, 8, 8, 8, 1), torch.rand(100, 3)).shape
    torch.Size([100, 3])
    """

    def prepare(
        self, pos: Tensor, *, batch: Tensor | None = None, shapes: int | None = None
    ) -> Neighbourhoods:
        """Find the neighbours once, on ``shapes`` fields (by default, those ``batch`` names)."""
        points, nodes, positions = self._pairs(pos, batch, shapes)
        volumes = positions.new_full(positions.shape[:1], self.lattice.spacing**3)
        return self._arrange(pos, positions, (points, nodes), volumes)

    def forward(
        self, field: Tensor, pos: Tensor | Neighbourhoods, *, batch: Tensor | None = None
    ) -> Tensor:
        check_width(field, self.irreps_in, "field")
        if field.shape[1:-1] != self.lattice.shape:
            raise ValueError(
                f"field has shape {tuple(field.shape)}, but the lattice needs "
                f"(shapes, {', '.join(map(str, self.lattice.shape))}, channels)."
            )
        if isinstance(pos, Tensor):
            if batch is None and len(field) > 1:
                raise ValueError(
                    f"There are {len(field)} fields. Pass batch= to choose among them."
                )
            pos = self.prepare(pos, batch=batch, shapes=len(field))
        else:
            self._check_prepared(pos, batch)
        return self.kernel.integrate(pos, field.flatten(0, 3))
