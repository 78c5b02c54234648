"""A perceptron on scalars and vectors together."""

from typing import NamedTuple, Self

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._checks import check_width
from .._compute.dense import linear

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
        return Geometric(*(torch.cat(parts, -1) for parts in zip(self, *others, strict=True)))


class VectorPerceptron(nn.Module):
    r"""An MLP that sees scalars and dot products, and gives scalars and gates for vectors.

    .. math::
        a = A v,\quad b = B v,\quad (s', g, h) = \mathrm{MLP}(s,\ a \cdot b),\quad
        v' = g\,a + h\,b

    Exact under O(3). Maps ``(..., irreps_in.dim)`` to ``(..., irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        Scalars (``0e``), then vectors (``1o``). The input needs a vector.
    hidden : int
        The width of the MLP.
    gain : float
        The scale of the first outputs; small for a residual branch.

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
    ) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        self._scalars, vectors = _counts(self.irreps_in)
        scalars_out, vectors_out = _counts(self.irreps_out)
        if not vectors:
            raise ValueError(f"irreps_in={self.irreps_in} has no 1o. For scalars alone, use MLP.")
        channels = vectors_out or vectors
        self._outputs = [scalars_out, vectors_out, vectors_out]
        self.factors = _matrix(2 * channels, vectors)
        self.inner = _matrix(hidden, self._scalars + channels)
        self.outer = _matrix(sum(self._outputs), hidden, gain)
        self.inner_bias = nn.Parameter(torch.zeros(hidden))
        self.outer_bias = nn.Parameter(torch.zeros(sum(self._outputs)))

    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.irreps_in)
        y = self.mix(Geometric.split(x.reshape(-1, x.shape[-1]), self._scalars)).flat()
        return y.view(*x.shape[:-1], y.shape[1])

    def mix(self, x: Geometric) -> Geometric:
        """The same map, without changes of layout."""
        a, b = linear(x.vectors.flatten(0, 1), self.factors).unflatten(0, (-1, 3)).chunk(2, -1)
        dots = _LARGEST_DOT * torch.tanh((a * b).sum(1) / _LARGEST_DOT)
        hidden = linear(torch.cat([x.scalars, dots], 1), self.inner, self.inner_bias, gelu=True)
        out = linear(hidden, self.outer, self.outer_bias)
        scalars, g, h = out.split(self._outputs, 1)
        vectors = (a * g[:, None]).addcmul(b, h[:, None]) if self._outputs[1] else a[..., :0]
        return Geometric(scalars, vectors)


def _counts(irreps: Irreps) -> tuple[int, int]:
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
