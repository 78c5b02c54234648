"""A Fourier neural operator on irreps fields."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_finite
from ..groups import as_irreps, harmonic_irrep, ndim_of
from ..nn import Conditioning, Gate, Linear, Norm, Quadratic, Sequential, irrep_columns
from ..nn._copies import spread
from ..spectral import FourierBlock, SteerableSpectralConv
from ..spectral._domain import Boundary, Spacing, boundaries, check_field
from ..spectral._profiles import Profile
from ._cellwise import Cellwise

_MOST_BLOCKS = 256


class EqFNO(Sequential):
    r"""A Fourier neural operator from grid to grid, with vectors and tensors in every layer.

    .. math:: y = Q \circ B_L \circ \dots \circ B_1 \circ P\, (x)

    P lifts each cell to the hidden irreps, each B is a :class:`~eqops.spectral.FourierBlock`, and
    Q reads the output. The standard model, from :meth:`build`, is equivariant under the cube's 48
    symmetries (Oh), or the square's 8 (D4), as far as they preserve each axis's spacing and
    boundary, and under whole-cell shifts along periodic axes. Its weights apply to any grid that
    resolves its modes.

    ``model(x, *, conditions=None, spacing=None)`` maps ``(batch, *cells, irreps_in.dim)`` to
    ``(batch, *cells, irreps_out.dim)``; ``conditions`` is ``(batch, C)``.

    Parameters
    ----------
    lift, project : torch.nn.Module
        P and Q.
    blocks : sequence of torch.nn.Module

    Examples
    --------
    >>> model = EqFNO.build("0e + 1o", "1o", modes=4, depth=2)
    >>> model(torch.randn(2, 8, 8, 8, 4)).shape
    torch.Size([2, 8, 8, 8, 3])
    >>> EqFNO.build("0o", "1o", modes=8, ndim=2)(torch.randn(2, 16, 16, 1)).shape
    torch.Size([2, 16, 16, 2])
    """

    def __init__(self, lift: nn.Module, blocks: Sequence[nn.Module], project: nn.Module) -> None:
        if not isinstance(lift, nn.Module):
            raise TypeError("EqFNO takes modules. For irreps, call EqFNO.build(irreps_in, ...).")
        super().__init__(lift, *blocks, project)

    @classmethod
    def build(
        cls,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        conditions: int = 0,
        hidden: Irreps | str = "8x0e + 4x1o + 4x1e",
        modes: float | None = 8,
        depth: int = 3,
        padding: float | Sequence[float] = 0.0,
        gate: bool = True,
        radial: Profile | None = None,
        spacing: Spacing = None,
        boundary: Boundary = "periodic",
        ndim: int | None = None,
    ) -> Self:
        """The standard model. Scale its inputs and outputs to about one.

        Parameters
        ----------
        irreps_in, irreps_out : Irreps or str
        conditions : int
            The number of scalars for each field, such as a viscosity or a time step.
        hidden : Irreps or str
            The features between blocks. Irreps of the input or output that it lacks are added.
        modes, radial, padding, spacing, boundary, ndim
            As for :class:`~eqops.spectral.SteerableSpectralConv`.
        depth : int
            The number of blocks.
        gate : bool
            Follow each block's tensor products by a :class:`~eqops.nn.Gate`. Equations that are
            quadratic, as those of fluids are, train faster without.
        """
        ndim = ndim_of(irreps_in, irreps_out, hidden, ndim=ndim)
        irreps_in, irreps_out, hidden = (
            as_irreps(x, ndim) for x in (irreps_in, irreps_out, hidden)
        )
        if depth not in range(1, _MOST_BLOCKS + 1):
            raise ValueError(f"depth={depth} is not a number of blocks. Pass 1 to {_MOST_BLOCKS}.")
        ends = (irreps_in + irreps_out).regroup()
        hidden = (
            hidden + Irreps([(2 * n, ir) for n, ir in ends if not hidden.count(ir)])
        ).regroup()
        _check_reached(irreps_in, hidden, irreps_out, depth)
        lift = _Lift(irreps_in, hidden, boundary)
        hidden = lift.irreps_out

        def conv(irreps: Irreps) -> SteerableSpectralConv:
            return SteerableSpectralConv(
                hidden,
                irreps,
                modes,
                radial=radial,
                padding=padding,
                spacing=spacing,
                boundary=boundary,
            )

        blocks = [
            FourierBlock(_damped(conv(hidden)), _pointwise(hidden, conditions, gate))
            for _ in range(depth)
        ]
        return cls(lift, blocks, _damped(_Project(conv(irreps_out))))

    def forward(self, x: Tensor, **keywords: Any) -> Tensor:  # type: ignore[override]
        check_finite(x, "The field")
        if keywords.get("conditions") is not None:
            check_finite(keywords["conditions"], "conditions")
        return super().forward(x, **keywords)


class _Lift(nn.Module):
    """A linear map onto the hidden irreps. Those that the input lacks start at zero.

    Between walls the scalars get a random constant. From its odd continuation a convolution makes
    the distance to the walls, and the direction to them.

    Channels come first in the memory of the result. The blocks keep that layout, in which they
    need no transposition.
    """

    keywords = ()
    scalars: Tensor

    def __init__(self, irreps_in: Irreps, hidden: Irreps, boundary: Boundary) -> None:
        super().__init__()
        self._ndim = ndim_of(hidden)
        walled = set(boundaries(boundary, self._ndim)) != {"periodic"}
        present = Irreps([block for block in hidden if irreps_in.count(block.ir)])
        absent = Irreps([block for block in hidden if block not in list(present)])
        self.irreps_in, self.irreps_out = irreps_in, present + absent
        self.linear, self._zeros = Linear(irreps_in, present, bias=not walled), absent.dim
        self.register_buffer(
            "scalars", irrep_columns(self.irreps_out, "0e")[:, 0], persistent=False
        )
        count = len(self.scalars) * walled
        self.constant = nn.Parameter(torch.randn(count)) if count else None

    def forward(self, x: Tensor) -> Tensor:
        check_field(x, self._ndim, self.irreps_in)
        matrix = nn.functional.pad(self.linear.matrix(), (0, 0, 0, self._zeros)).to(x.dtype)
        y = matrix @ x.flatten(0, -2).T
        bias = self.linear.bias if self.constant is None else self.constant
        if bias is not None:
            y = y + spread(bias.to(y.dtype), self.scalars, y.shape[0])[:, None]
        return y.T.unflatten(0, x.shape[:-1])


class _Project(nn.Module):
    """A convolution, plus a linear map that passes the modes beyond its cutoff."""

    maps, keywords = ("grid", "grid"), ("spacing",)

    def __init__(self, conv: SteerableSpectralConv) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = conv.irreps_in, conv.irreps_out
        self.conv, self.linear = conv, Linear(conv.irreps_in, conv.irreps_out)

    def forward(self, x: Tensor, spacing: Spacing = None) -> Tensor:
        y = self.conv(x, spacing=spacing)
        return (self.linear(x.flatten(0, -2)).view(y.shape) + y).contiguous()


def _pointwise(hidden: Irreps, conditions: int, gated: bool) -> Sequential:
    # This norm leaves small features alone, and keeps the products of large ones bounded.
    layers: list[nn.Module] = [Norm(hidden, eps=1.0)]
    if conditions:
        layers.append(Conditioning(hidden, conditions))
    channels = max((copies for copies, ir in hidden if ir.l), default=hidden.num_irreps)
    gate = Gate(hidden)
    products = Quadratic(hidden, gate.irreps_in if gated else hidden, channels=channels)
    if gated:
        return Cellwise(*layers, products, gate, _damped(Linear(hidden, hidden)))
    _damped(products.mix)
    return Cellwise(*layers, products)


@torch.no_grad()
def _damped(layer: nn.Module) -> nn.Module:
    """Shrink a linear layer's weights, so that what it adds starts small."""
    for weight in layer.parameters():
        weight.mul_(0.25)
    return layer


def _check_reached(irreps_in: Irreps, hidden: Irreps, irreps_out: Irreps, depth: int) -> None:
    """Follow which irreps can depend on the input, through convolutions and products."""
    reached = {ir for _, ir in irreps_in.regroup()}
    harmonics = {harmonic_irrep(l, ndim_of(hidden)) for l in range(2 * hidden.lmax + 1)}
    for stage in range(2 * depth + 1):
        factors = reached if stage % 2 else harmonics
        reached |= {c for a in reached for b in factors for c in a * b if c in hidden}
    for _, ir in irreps_out.regroup():
        if ir not in reached:
            raise ValueError(
                f"No path leads from {irreps_in} to the output {ir} with depth={depth} and "
                f"hidden={hidden}, so it would be zero. Add layers, or 1o and 1e to hidden."
            )
