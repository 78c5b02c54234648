"""The general equivariant kernel between irreps, and its sum over neighbours."""

from typing import Any

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._checks import check_width
from .._compute.recompute import recomputed
from ..bases import RadialBasis, SolidHarmonics
from ..groups import as_irreps, clebsch_gordan, harmonic_irrep, harmonics, ndim_of
from ..nn import Constant, irrep_columns
from ..nn._norm import squared_lengths
from ._cloud import check_inputs
from ._neighbourhoods import Neighbourhoods

_PIECE_VALUES = 2**21  # on a CPU, a piece of this size stays in the cache
_KEPT_VALUES = 2**25  # past this many, the backward pass recomputes each piece


class SteerableKernel(nn.Module):
    r"""A matrix-valued function of an offset d that satisfies :math:`K(g d) = D(g) K(d) D(g)^{-1}`.

    .. math::
        K(d)_{vm',\,um} = \sum_{l} \sum_{b} W^{l_\mathrm{in}\, l\, l_\mathrm{out}}_{buv}\,
            R_b(|d|) \sum_n C^{l_\mathrm{in}\, l\, l_\mathrm{out}}_{m n m'}\, Y_{ln}(d / R)

    The sum is over the degrees l that parity allows, with radial functions :math:`R_b` of cutoff
    R, solid harmonics Y and Clebsch-Gordan coefficients C. Equivariant under O(3), and smooth at
    zero. Maps offsets ``(..., ndim)`` to ``(..., irreps_out.dim, irreps_in.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
    basis : RadialBasis
    lmax : int, optional
        The highest degree of the harmonics. By default 2, or the irreps' highest if that is more.
    ndim : int, optional
        2 for offsets and irreps in a plane; see :func:`~eqops.groups.as_irreps`.

    Attributes
    ----------
    paths : list of (Irrep, int, Irrep)
        The input, the degree of the harmonics and the output of each path.
    weights : ParameterList
        W for each path, as ``(basis.size, copies in, copies out)``.

    Examples
    --------
    >>> from eqops.bases import GaussianBasis
    >>> kernel = SteerableKernel("0e + 1o", "1o", basis=GaussianBasis(size=4, cutoff=1.0))
    >>> kernel.paths, kernel(torch.rand(7, 3)).shape
    ([(0e, 1, 1o), (1o, 0, 1o), (1o, 2, 1o)], torch.Size([7, 3, 4]))
    """

    maps = None
    gather: Tensor
    scatter: Tensor

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        basis: RadialBasis,
        lmax: int | None = None,
        ndim: int | None = None,
    ) -> None:
        super().__init__()
        self.ndim = ndim = ndim_of(irreps_in, irreps_out, ndim=ndim)
        self.irreps_in, self.irreps_out = as_irreps(irreps_in, ndim), as_irreps(irreps_out, ndim)
        self.basis = basis
        inputs = {irrep: copies for copies, irrep in self.irreps_in.regroup()}
        outputs = {irrep: copies for copies, irrep in self.irreps_out.regroup()}
        lmax = max([2, *self.irreps_in.ls, *self.irreps_out.ls]) if lmax is None else lmax
        self.paths = [
            (a, l, c)
            for a in inputs
            for l in range(lmax + 1)
            for c in a * harmonic_irrep(l, ndim)
            if c in outputs
        ]
        fan_in = {c: sum(inputs[a] for a, _, end in self.paths if end == c) for c in outputs}
        if not outputs:
            raise ValueError("irreps_out is empty. Ask for at least one irrep.")
        if missing := [str(c) for c in outputs if not fan_in[c]]:
            raise ValueError(
                f"No path leads from {self.irreps_in} to the output {missing[0]} with harmonics up "
                f"to lmax={lmax}. Add irreps to the input, or raise lmax."
            )
        self.weights = nn.ParameterList(
            torch.randn(basis.size, inputs[a], outputs[c]) / fan_in[c] ** 0.5
            for a, _, c in self.paths
        )
        degree = max(l for _, l, _ in self.paths)
        self.harmonics = SolidHarmonics(degree) if ndim == 3 else _PlanarHarmonics(degree)
        degrees = self.harmonics.irreps_out

        used = list(dict.fromkeys(a for a, _, _ in self.paths))
        leaving = [[path for path in self.paths if path[0] == a] for a in used]
        self.couplings: Any = nn.ModuleList(Constant(_coupling(p, degrees)) for p in leaving)
        self._inputs = [(a.dim, inputs[a]) for a in used]
        self._results = [[c.dim for _, _, c in paths] for paths in leaving]
        self._arriving = [[i for i, p in enumerate(self.paths) if p[2] == c] for c in outputs]
        self._terms = basis.size * degrees.dim
        self.register_buffer("gather", _by_component(self.irreps_in, used), persistent=False)
        order = _by_component(self.irreps_out, list(outputs))
        self.register_buffer("scatter", order.argsort(), persistent=False)

    def forward(self, offsets: Tensor) -> Tensor:
        check_width(offsets, self.harmonics.irreps_in, "offsets")
        identity = torch.eye(self.irreps_in.dim).to(self.weights[0])[:, None, self.gather]
        each = offsets.reshape(-1, 1, 1, self.ndim).expand(-1, len(identity), 1, -1).flatten(0, 1)
        units = identity.repeat(offsets[..., 0].numel(), 1, 1)
        columns = self._sum(units, each / self.basis.cutoff, torch.ones_like(each[..., 0]))
        return columns[:, self.scatter].view(*offsets.shape[:-1], len(identity), -1).mT

    def integrate(self, geometry: Neighbourhoods, features: Tensor) -> Tensor:
        """Sum the kernel times ``features`` ``(sources, irreps_in.dim)`` over each neighbourhood.

        Targets are taken a piece at a time, so memory does not grow as pairs times channels.
        """
        offsets, shares, places = self._check_geometry(geometry)
        like = self.weights[0].new_empty(geometry.source_count or 0, 0)
        x = check_inputs(self, features, None, like, 1)[0]
        ((pairs, _),) = geometry.pieces
        if geometry.nodes is not None and not geometry.transposed:
            x = x.index_select(0, geometry.nodes)
        x = x.index_select(1, self.gather)
        sources = nn.functional.pad(pairs.rows if geometry.transposed else pairs.columns, (0, 1))

        # One gather for all blocks, since the backward pass makes a whole gradient for each.
        numbers = torch.cat([sources[:0], *(block.flatten() for block in geometry.blocks)])
        sizes = [block.numel() for block in geometry.blocks]
        per_pair = sources.long(), offsets.to(x.dtype), shares.to(x.dtype)
        gathered = [values.index_select(0, numbers).split(sizes) for values in per_pair]
        outputs, held, width = [], 0, x.shape[1]
        for block, *flat in zip(geometry.blocks, *gathered, strict=True):
            parts = [values.unflatten(0, block.shape) for values in flat]
            if torch.compiler.is_compiling():
                outputs.append(self._sum(x[parts[0]], *parts[1:]))
                continue
            per_target = block.shape[1] * (self._terms + width) + self._terms * width
            step = max(1, _PIECE_VALUES * (1 if x.is_cpu else 64) // per_target)
            for piece in zip(*(part.split(step) for part in parts), strict=True):
                held += len(piece[0]) * per_target
                if held > _KEPT_VALUES * (1 if x.is_cpu else 8):
                    x, y = recomputed(self._piece, x, *piece, uses=[self])
                else:
                    x, y = self._piece(x, *piece)
                outputs.append(y)
        if not outputs:  # no target has a neighbour; the zeros still have a gradient
            outputs = [self._sum(x[:1, None], offsets[None], shares[None])]
        rows = torch.cat([*outputs, outputs[0].new_zeros(1, len(self.scatter))])
        return rows.index_select(0, places).index_select(1, self.scatter)

    def _check_geometry(self, geometry: Neighbourhoods) -> tuple[Tensor, Tensor, Tensor]:
        offsets, shares, places = geometry.offsets, geometry.shares, geometry.places
        if offsets is None or shares is None or places is None:
            raise ValueError(
                "The geometry has no offsets. Make it with a steerable layer's prepare."
            )
        made = geometry.radius, offsets.shape[1]
        if not torch.compiler.is_compiling() and made != (self.basis.cutoff, self.ndim):
            raise ValueError(
                f"The geometry was prepared for a {geometry.quadrature} within {made[0]} in "
                f"{made[1]}D, but this kernel has radius {self.basis.cutoff} in {self.ndim}D. "
                "Call this layer's own prepare."
            )
        return offsets, shares, places

    def _piece(
        self, x: Tensor, sources: Tensor, offsets: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        take = _TakeRows.apply if torch.is_grad_enabled() else _TakeRows.forward
        x, near = take(x, sources.flatten())
        return x, self._sum(near.view(*sources.shape, -1), offsets, weights)

    def _sum(self, near: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        """Each target's output from the features ``(targets, width, channels)`` of its neighbours.

        The neighbours are summed against each product of a harmonic and a radial function first.
        Couplings and weights then act once for each target, not once for each pair.
        """
        dtype, size = self.weights[0].dtype, self.basis.size
        offsets, weights = offsets.to(dtype), weights.to(dtype)
        squared = squared_lengths(offsets) * self.basis.cutoff**2
        radial = self.basis.of_squared(squared).mT * weights[:, None]
        terms = (self.harmonics(offsets).mT[:, :, None] * radial[:, None]).flatten(1, 2)

        coupled: list[Tensor] = []
        moments = (terms @ near).split([dim * copies for dim, copies in self._inputs], -1)
        for block, shape, coupling, results in zip(
            moments, self._inputs, self.couplings, self._results, strict=True
        ):
            block = block.view(near.shape[0], -1, size, *shape).permute(1, 3, 0, 2, 4)
            product = coupling.value @ block.reshape(coupling.value.shape[1], -1)
            coupled += product.view(sum(results), near.shape[0], -1).split(results)
        mixed = [part @ w.flatten(0, 1) for part, w in zip(coupled, self.weights, strict=True)]
        totals = [sum((mixed[i] for i in rest), mixed[first]) for first, *rest in self._arriving]
        return torch.cat([component for total in totals for component in total], -1)

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}, {len(self.paths)} paths"


class _PlanarHarmonics(nn.Module):
    """What :class:`~eqops.bases.SolidHarmonics` is in space."""

    def __init__(self, lmax: int) -> None:
        super().__init__()
        self.lmax, self.irreps_in = lmax, as_irreps("1o", 2)
        self.irreps_out = as_irreps(Irreps.spherical_harmonics(lmax), 2)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([harmonics(l, x).mT for l in range(self.lmax + 1)], -2).mT


class _TakeRows(torch.autograd.Function):
    """Select rows of ``x``, and pass ``x`` on for the next piece.

    The pieces then add to one gradient of ``x`` in turn. With ``index_select`` each would make a
    whole one of its own, and time would grow as the square of the number of points.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        return x.view_as(x), x.index_select(0, rows)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        x, rows = inputs
        ctx.shape = x.shape
        ctx.save_for_backward(rows)
        ctx.save_for_forward(rows)
        ctx.set_materialize_grads(False)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> tuple[Tensor, Tensor]:
        return _TakeRows.forward(tangent, *ctx.saved_tensors)

    @staticmethod
    def backward(ctx: Any, total: Tensor | None, grad: Tensor | None) -> tuple:
        if grad is None:
            return total, None
        total = grad.new_zeros(ctx.shape) if total is None else total
        (rows,) = ctx.saved_tensors
        return total.scatter_add_(0, rows[:, None].expand_as(grad), grad), None


def _coupling(paths: list[tuple[Irrep, int, Irrep]], degrees: Irreps) -> Tensor:
    """From each harmonic and input component to the output components of ``paths``."""
    tables = []
    for a, l, c in paths:
        table = torch.zeros(c.dim, degrees.dim, a.dim, dtype=torch.float64)
        table[:, degrees.slices()[l]] = clebsch_gordan(a, degrees[l].ir, c).permute(2, 1, 0)
        tables.append(c.dim**0.5 * table.flatten(1))
    return torch.cat(tables)


def _by_component(irreps: Irreps, kinds: list[Irrep]) -> Tensor:
    """The columns of each of ``kinds`` in turn, ordered by component and then by copy."""
    return torch.cat([irrep_columns(irreps, kind).T.flatten() for kind in kinds])
