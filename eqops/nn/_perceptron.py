"""A perceptron on scalars and vectors together."""

from typing import NamedTuple, Self

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._checks import check_width
from .._compute.dense import linear
from .._compute.eager import is_plain_eager

_LARGEST_DOT = 4.0  # bounded products keep a deep stack from overflowing on unusual input


class Geometric(NamedTuple):
    """Features ``S x 0e + V x 1o`` held apart, the form in which they are quickest to mix.

    Attributes
    ----------
    scalars, vectors : Tensor
        ``(N, S)`` and ``(N, 3, V)``.

    Examples
    --------
    >>> Geometric.split(torch.ones(7, 2 + 12), scalars=2).vectors.shape
    torch.Size([7, 3, 4])
    """

    scalars: Tensor
    vectors: Tensor

    @classmethod
    def split(cls, x: Tensor, scalars: int) -> Self:
        """Take apart ``(N, S + 3 V)`` in e3nn's layout."""
        vectors = x[:, scalars:]
        return cls(x[:, :scalars], vectors.unflatten(1, (vectors.shape[1] // 3, 3)).mT)

    def flat(self) -> Tensor:
        """Undo :meth:`split`."""
        return torch.cat([self.scalars, self.vectors.mT.flatten(1)], 1)

    def beside(self, *others: "Geometric") -> "Geometric":
        """These channels, then those of ``others``."""
        scalars = torch.cat([x.scalars for x in (self, *others)], 1)
        vectors = torch.cat([x.vectors.permute(2, 1, 0) for x in (self, *others)])
        return Geometric(scalars, vectors.permute(2, 1, 0))

    def with_normalized_vectors(self) -> "Geometric":
        """Divide each point's vectors by the root of one plus their mean square."""
        vectors = self.vectors.permute(2, 1, 0)
        scale = ((vectors * vectors).sum((0, 1)) / vectors.shape[0] + 1).rsqrt()
        return Geometric(self.scalars, (vectors * scale).permute(2, 1, 0))


def columns(vectors: Tensor) -> Tensor:
    """``(N, 3, V)`` as ``(V, 3 N)``. Arithmetic is quickest with the points last in memory."""
    return vectors.permute(2, 1, 0).flatten(1)


def from_columns(vectors: Tensor) -> Tensor:
    """Undo :func:`columns`."""
    return vectors.unflatten(1, (3, vectors.shape[1] // 3)).permute(2, 1, 0)


class VectorPerceptron(nn.Module):
    r"""An MLP that sees scalars and dot products, and gives scalars and gates for vectors.

    .. math::
        a = A v,\quad b = B v,\quad (s', g, h) = \mathrm{MLP}(s,\ a \cdot b),\quad
        v' = g\,a + h\,b

    Equivariant under O(3). Maps ``(..., irreps_in.dim)`` to ``(..., irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        Scalars (``0e``), then vectors (``1o``). The input needs a vector.
    hidden : int
        The width of the MLP.
    gain : float
        The scale of the first outputs; small for a residual branch.
    normalize : bool
        Whether to bring the input's vectors to a root mean square of at most one first.

    Examples
    --------
    >>> VectorPerceptron("2x0e + 3x1o", "0e + 2x1o")(torch.ones(7, 11)).shape
    torch.Size([7, 7])
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        hidden: int = 64,
        gain: float = 1.0,
        normalize: bool = False,
    ) -> None:
        super().__init__()
        self.normalize = normalize
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        self._scalars, vectors = scalars_and_vectors(self.irreps_in)
        scalars_out, vectors_out = scalars_and_vectors(self.irreps_out)
        if not vectors:
            raise ValueError(f"irreps_in={self.irreps_in} has no 1o. For scalars alone, use MLP.")
        channels = vectors_out or vectors
        self._outputs = [scalars_out, 2 * vectors_out]
        self.factors = _matrix(2 * channels, vectors)
        self.inner = _matrix(hidden, self._scalars + channels)
        self.outer = _matrix(sum(self._outputs), hidden, gain)
        self.inner_bias = nn.Parameter(torch.zeros(hidden))
        self.outer_bias = nn.Parameter(torch.zeros(sum(self._outputs)))

    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.irreps_in)
        y = self.mix(Geometric.split(x.reshape(-1, x.shape[-1]), self._scalars)).flat()
        return y.view(*x.shape[:-1], y.shape[1])

    def mix(self, x: Geometric, *more: Geometric, gains: Tensor | None = None) -> Geometric:
        """The same map, without changes of layout, of ``x`` and any ``more`` channels beside it.

        ``gains`` multiply the input's vectors, one for each.
        """
        parts = x.with_normalized_vectors() if self.normalize else x, *more
        factors = self.factors if gains is None else self.factors * gains
        vectors = [columns(part.vectors) for part in parts if part.vectors.shape[2]]
        first, *rest = zip(factors.split([v.shape[0] for v in vectors], 1), vectors, strict=True)
        ab = torch.mm(*first)
        for pair in rest:
            ab = ab.addmm_(*pair) if is_plain_eager(ab) else ab.addmm(*pair)
        a, b = ab.unflatten(1, (3, x.scalars.shape[0])).chunk(2)
        dots = _LARGEST_DOT * torch.tanh((a * b).sum(1) / _LARGEST_DOT)
        scalars = torch.cat([*(part.scalars for part in parts), dots.T], 1)
        hidden = linear(scalars, self.inner, self.inner_bias, gelu=True)
        (outer, gates), (bias, gate_bias) = (
            p.split(self._outputs) for p in (self.outer, self.outer_bias)
        )
        mixed = a[:0]
        if self._outputs[1]:
            g, h = torch.addmm(gate_bias[:, None], gates, hidden.T)[:, None].chunk(2)
            mixed = (a * g).add_(b * h)
        return Geometric(linear(hidden, outer, bias), mixed.permute(2, 1, 0))


def scalars_and_vectors(irreps: Irreps) -> tuple[int, int]:
    """How many of each there are in irreps that a :class:`Geometric` can hold."""
    counts = irreps.count("0e"), irreps.count("1o")
    kinds = [irrep for copies, irrep in irreps if copies]
    if kinds != sorted(kinds) or not set(kinds) <= {Irrep("0e"), Irrep("1o")}:
        raise ValueError(
            f"{irreps} is not scalars (0e) followed by vectors (1o). "
            "Bring other irreps to that form with Polynomial."
        )
    return counts


def _matrix(rows: int, columns: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, columns) * gain / columns**0.5)
