"""The general equivariant linear map between irreps."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_width
from ._copies import scalar_columns, spread

# Up to this many multiplications for each value read or written, one product with a matrix that
# is mostly zeros beats splitting, transposing and joining the blocks.
_DENSE_LIMIT = 64


class Linear(nn.Module):
    r"""Mix copies of the same irrep, and add a bias to scalars.

    .. math:: y^{l,p}_{vm} = \sum_u W^{l,p}_{vu}\, x^{l,p}_{um}

    Exact under O(3). Maps ``(..., irreps_in.dim)`` to ``(..., irreps_out.dim)``. The matrix of
    each irrep is ``weights[str(irrep)]``, shaped (copies out, copies in).

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        In any order, with repeats. Every irrep of the output must be among the inputs.
    bias : bool
        Whether ``0e`` outputs get a learned constant, which starts at zero.

    Examples
    --------
    >>> Linear("2x0e + 1o", "0e + 4x1o")(torch.ones(7, 5)).shape
    torch.Size([7, 13])
    >>> Linear("2x0e + 1o", "1e")
    Traceback (most recent call last):
    ValueError: No path leads from 2x0e+1x1o to the output 1e...
    """

    scalars: Tensor

    def __init__(
        self, irreps_in: Irreps | str, irreps_out: Irreps | str, *, bias: bool = True
    ) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        if not self.irreps_out.dim:
            raise ValueError("irreps_out is empty. Ask for at least one irrep.")
        self._blocks_in, self._blocks_out = _blocks(self.irreps_in), _blocks(self.irreps_out)
        self.weights = nn.ParameterDict()
        for name in dict.fromkeys(name for name, _, _ in self._blocks_out):
            fan_in, fan_out = _copies(self._blocks_in, name), _copies(self._blocks_out, name)
            if not fan_in:
                raise ValueError(
                    f"No path leads from {self.irreps_in} to the output {name}: a linear map only "
                    f"mixes copies of one irrep. Add {name} to the input, or make it with a "
                    "Quadratic layer or a steerable convolution."
                )
            self.weights[name] = torch.randn(sum(fan_out), sum(fan_in)) / sum(fan_in) ** 0.5
        self.register_buffer("scalars", scalar_columns(self.irreps_out), persistent=False)
        self.bias = (
            nn.Parameter(torch.zeros(len(self.scalars))) if bias and len(self.scalars) else None
        )
        self._widths = n_in, n_out = self.irreps_in.dim, self.irreps_out.dim
        self._dense = n_in * n_out <= _DENSE_LIMIT * (n_in + n_out) and n_in <= 8 * _DENSE_LIMIT

    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.irreps_in)
        bias = None if self.bias is None else spread(self.bias, self.scalars, self._widths[1])
        if self._dense:
            return nn.functional.linear(x, self.matrix(), bias)
        y = self._mix(x)
        return y if bias is None else y + bias.to(y.dtype)

    def matrix(self) -> Tensor:
        """The map without its bias, as ``(irreps_out.dim, irreps_in.dim)``."""
        like = next(iter(self.weights.values()))
        return self._mix(torch.eye(self._widths[0], dtype=like.dtype, device=like.device)).T

    def _mix(self, x: Tensor) -> Tensor:
        inputs: dict[str, list[Tensor]] = {name: [] for name, _, _ in self._blocks_in}
        columns = x.split([copies * dim for _, copies, dim in self._blocks_in], -1)
        for (name, copies, dim), block in zip(self._blocks_in, columns, strict=True):
            inputs[name].append(block.unflatten(-1, (copies, dim)).mT)
        outputs = {}
        for name, weight in self.weights.items():
            mixed = nn.functional.linear(_join(inputs[name]), weight)
            outputs[name] = list(mixed.split(_copies(self._blocks_out, name), -1))
        return _join([outputs[name].pop(0).mT.flatten(-2) for name, _, _ in self._blocks_out])

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}"


def _blocks(irreps: Irreps) -> list[tuple[str, int, int]]:
    return [(str(irrep), copies, irrep.dim) for copies, irrep in irreps.simplify()]


def _copies(blocks: list[tuple[str, int, int]], name: str) -> list[int]:
    return [copies for other, copies, _ in blocks if other == name]


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0].contiguous() if len(parts) == 1 else torch.cat(parts, -1)
