"""The general equivariant kernel between irreps, and its sum over neighbours."""

from typing import Any

import torch
from e3nn.o3 import Irrep, Irreps, wigner_3j
from torch import Tensor, nn

from .._checks import check_finite, check_rows, check_width
from .._compute.recompute import recomputed
from ..bases import RadialBasis, SolidHarmonics
from ..nn import Constant, irrep_columns
from ._neighbourhoods import Block, Neighbourhoods

_PIECE_VALUES = 2**21  # on a CPU, a piece of this size stays in the cache
_KEPT_VALUES = 2**25  # past this many, the backward pass recomputes each piece


class SteerableKernel(nn.Module):
    r"""A matrix-valued function of an offset d that satisfies :math:`K(g d) = D(g) K(d) D(g)^{-1}`.

    .. math::
        K(d)_{vm',\,um} = \sum_{l} \sum_{b} W^{l_\mathrm{in}\, l\, l_\mathrm{out}}_{buv}\,
            R_b(|d|) \sum_n C^{l_\mathrm{in}\, l\, l_\mathrm{out}}_{m n m'}\, Y_{ln}(d / R)

    The sum is over the degrees l that parity allows, with radial functions :math:`R_b` of cutoff
    R, solid harmonics Y and Clebsch-Gordan coefficients C. Exact under O(3), and smooth at zero.
    Maps offsets ``(..., 3)`` to ``(..., irreps_out.dim, irreps_in.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
    basis : RadialBasis
    lmax : int, optional
        The highest degree of the harmonics. By default 2, or the irreps' highest if that is more.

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

    gather: Tensor
    scatter: Tensor

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        basis: RadialBasis,
        lmax: int | None = None,
    ) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        self.basis = basis
        inputs = {irrep: copies for copies, irrep in self.irreps_in.regroup()}
        outputs = {irrep: copies for copies, irrep in self.irreps_out.regroup()}
        lmax = max([2, *self.irreps_in.ls, *self.irreps_out.ls]) if lmax is None else lmax
        self.paths = [
            (a, l, c)
            for a in inputs
            for l in range(lmax + 1)
            for c in a * Irrep(l, (-1) ** l)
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
        self.harmonics = SolidHarmonics(max(l for _, l, _ in self.paths))

        used = list(dict.fromkeys(a for a, _, _ in self.paths))
        leaving = [[path for path in self.paths if path[0] == a] for a in used]
        self.couplings: Any = nn.ModuleList(
            Constant(_coupling(p, self.harmonics.lmax)) for p in leaving
        )
        self._inputs = [(a.dim, inputs[a]) for a in used]
        self._results = [[c.dim for _, _, c in paths] for paths in leaving]
        self._arriving = [[i for i, p in enumerate(self.paths) if p[2] == c] for c in outputs]
        self._terms = basis.size * (self.harmonics.lmax + 1) ** 2
        self.register_buffer("gather", _by_component(self.irreps_in, used), persistent=False)
        order = _by_component(self.irreps_out, list(outputs))
        self.register_buffer("scatter", order.argsort(), persistent=False)

    def forward(self, offsets: Tensor) -> Tensor:
        check_width(offsets, self.harmonics.irreps_in, "offsets")
        identity = torch.eye(self.irreps_in.dim).to(offsets)[:, None, self.gather]
        each = offsets.reshape(-1, 1, 1, 3).expand(-1, len(identity), 1, 3).flatten(0, 1)
        units = identity.repeat(offsets[..., 0].numel(), 1, 1)
        columns = self._sum(units, each / self.basis.cutoff, torch.ones_like(each[..., 0]))
        return columns[:, self.scatter].view(*offsets.shape[:-1], len(identity), -1).mT

    def integrate(self, geometry: Neighbourhoods, features: Tensor) -> Tensor:
        """Sum the kernel times ``features`` ``(sources, irreps_in.dim)`` over each neighbourhood.

        Targets are taken a piece at a time, so memory does not grow as pairs times channels.
        """
        check_width(features, self.irreps_in)
        check_rows(features, geometry.source_count, "features")
        if features.ndim != 2:
            raise ValueError(
                f"features has shape {tuple(features.shape)}, but must be (points, channels). For "
                "several shapes, concatenate their points and pass batch=."
            )
        check_finite(features, "features")
        x = features.index_select(1, self.gather)
        width = x.shape[1]
        outputs, held = [], 0
        for block in geometry.blocks:
            per_target = block.sources.shape[1] * (self._terms + width) + self._terms * width
            if torch.compiler.is_compiling():
                outputs.append(self._sum(x[block.sources], block.offsets, block.weights))
                continue
            step = max(1, _PIECE_VALUES * (1 if x.is_cpu else 16) // per_target)
            for piece in map(Block, *(part.split(step) for part in block)):
                held += len(piece.sources) * per_target
                if held > _KEPT_VALUES:
                    x, y = recomputed(self._piece, x, *piece, uses=[self])
                else:
                    x, y = self._piece(x, *piece)
                outputs.append(y)
        nothing = (outputs[0] if outputs else x).new_zeros(1, len(self.scatter))
        rows = torch.cat([*outputs, nothing])
        return rows.index_select(0, geometry.places).index_select(1, self.scatter)

    def _piece(
        self, x: Tensor, sources: Tensor, offsets: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        x, near = _TakeRows.apply(x, sources.flatten())
        return x, self._sum(near.view(*sources.shape, -1), offsets, weights)

    def _sum(self, near: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        """Each target's output from the features ``(targets, width, channels)`` of its neighbours.

        The neighbours are summed against each product of a harmonic and a radial function first.
        Couplings and weights then act once for each target, not once for each pair.
        """
        dtype, size = self.weights[0].dtype, self.basis.size
        offsets, weights = offsets.to(dtype), weights.to(dtype)
        x, y, z = (offsets * offsets).unbind(-1)
        squared = (x + y + z) * self.basis.cutoff**2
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
        ctx.rows, ctx.shape = inputs[1], inputs[0].shape
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, total: Tensor | None, grad: Tensor | None) -> tuple:
        if grad is None:
            return total, None
        total = grad.new_zeros(ctx.shape) if total is None else total
        return total.scatter_add_(0, ctx.rows[:, None].expand_as(grad), grad), None


def _coupling(paths: list[tuple[Irrep, int, Irrep]], lmax: int) -> Tensor:
    """From each harmonic and input component to the output components of ``paths``."""
    tables = []
    for a, l, c in paths:
        table = torch.zeros(c.dim, (lmax + 1) ** 2, a.dim, dtype=torch.float64)
        table[:, l**2 : (l + 1) ** 2] = wigner_3j(a.l, l, c.l, torch.float64).permute(2, 1, 0)
        tables.append(c.dim**0.5 * table.flatten(1))
    return torch.cat(tables)


def _by_component(irreps: Irreps, kinds: list[Irrep]) -> Tensor:
    """The columns of each of ``kinds`` in turn, ordered by component and then by copy."""
    return torch.cat([irrep_columns(irreps, kind).T.flatten() for kind in kinds])
