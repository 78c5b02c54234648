"""The general equivariant linear map between irreps."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.dense import join, linear, row_blocks
from ..groups import as_irreps, ndim_of
from ._columns import Columns, blocks_of
from ._copies import check_features, irrep_columns, spread

# Up to this many multiplications by zero for each value read or written, one product with the
# whole matrix beats splitting, transposing and joining the blocks.
_DENSE_LIMIT = 64


class Linear(nn.Module):
    r"""Mix copies of the same irrep, and add a bias to scalars.

    .. math:: y^{l,p}_{vm} = \sum_u W^{l,p}_{vu}\, x^{l,p}_{um}

    Equivariant under O(3). Maps ``(..., irreps_in.dim)`` to ``(..., irreps_out.dim)``. The matrix
    of each irrep is ``weights[str(irrep)]``, shaped (copies out, copies in).

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        In any order, with repeats. Every irrep of the output must be among the inputs.
    bias : bool
        Whether ``0e`` outputs get a learned constant, which starts at zero.
    ndim : int, optional
        2 reads the irreps in a plane, as :func:`~eqops.groups.as_irreps` describes.

    Examples
    --------
    >>> Linear("2x0e + 1o", "0e + 4x1o")(torch.ones(7, 5)).shape
    torch.Size([7, 13])
    >>> Linear("2x0e + 1o", "1e")
    Traceback (most recent call last):
    ValueError: No path leads from 2x0e+1x1o to the output 1e...
    """

    keywords = ()
    entries: Tensor
    scalars: Tensor

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        bias: bool = True,
        ndim: int | None = None,
    ) -> None:
        super().__init__()
        ndim = ndim_of(irreps_in, irreps_out, ndim=ndim)
        irreps_in, irreps_out = as_irreps(irreps_in, ndim), as_irreps(irreps_out, ndim)
        self.irreps_in, self.irreps_out = irreps_in, irreps_out
        if not self.irreps_out.dim:
            raise ValueError("irreps_out is empty. Ask for at least one irrep.")
        self._blocks_in, self._blocks_out = blocks_of(self.irreps_in), blocks_of(self.irreps_out)
        self._shape = n_out, n_in = self.irreps_out.dim, self.irreps_in.dim
        self._dims = {name: dim for name, _, dim in self._blocks_out}
        self.weights = nn.ParameterDict()
        entries = []
        for name in self._dims:
            rows, columns = irrep_columns(irreps_out, name), irrep_columns(irreps_in, name)
            if not len(columns):
                raise ValueError(
                    f"No path leads from {self.irreps_in} to the output {name}: a linear map only "
                    f"mixes copies of one irrep. Add {name} to the input, or make it with a "
                    "Quadratic layer or a steerable convolution."
                )
            self.weights[name] = torch.randn(len(rows), len(columns)) / len(columns) ** 0.5
            entries.append((rows.T[:, :, None] * n_in + columns.T[:, None]).flatten())
        self.register_buffer("entries", torch.cat(entries), persistent=False)
        self.register_buffer("scalars", irrep_columns(irreps_out, "0e")[:, 0], persistent=False)
        self.bias = (
            nn.Parameter(torch.zeros(len(self.scalars))) if bias and len(self.scalars) else None
        )
        self._dense = n_in * n_out - len(self.entries) <= _DENSE_LIMIT * (n_in + n_out)

    def forward(self, x: Tensor) -> Tensor:
        check_features(x, self.irreps_in)
        bias = None if self.bias is None else spread(self.bias, self.scalars, self._shape[0])
        bias = None if bias is None else bias.to(x.dtype)
        if self._dense:
            return linear(x, self.matrix().to(x.dtype), bias)
        blocks = row_blocks(x.reshape(-1, x.shape[-1]), max(self._shape))
        y = join([self._mix(rows) for rows in blocks])
        return (y if bias is None else y + bias.to(y.dtype)).view(*x.shape[:-1], self._shape[0])

    def matrix(self) -> Tensor:
        """The map without its bias, as ``(irreps_out.dim, irreps_in.dim)``."""
        values = [self.weights[name].flatten().repeat(dim) for name, dim in self._dims.items()]
        size = self._shape[0] * self._shape[1]
        return spread(torch.cat(values), self.entries, size).view(self._shape)

    def _on_columns(self, x: Columns) -> Columns:
        y = {}
        for name in self._dims:
            weight, rows = self.weights[name].to(x[name].dtype), x[name].flatten(1)
            if name == "0e" and self.bias is not None:
                rows = torch.addmm(self.bias.to(rows.dtype)[:, None], weight, rows)
            else:
                rows = weight @ rows
            y[name] = rows.view(weight.shape[0], *x[name].shape[1:])
        return y

    def _mix(self, x: Tensor) -> Tensor:
        inputs: dict[str, list[Tensor]] = {name: [] for name, _, _ in self._blocks_in}
        columns = x.split([copies * dim for _, copies, dim in self._blocks_in], -1)
        for (name, copies, dim), block in zip(self._blocks_in, columns, strict=True):
            inputs[name].append(block.unflatten(-1, (copies, dim)).mT)
        outputs = {}
        for name, dim in self._dims.items():
            mixed = linear(_join(inputs[name]).flatten(0, 1), self.weights[name].to(x.dtype))
            parts = [copies for other, copies, _ in self._blocks_out if other == name]
            outputs[name] = list(mixed.unflatten(0, (-1, dim)).split(parts, -1))
        return _join([outputs[name].pop(0).mT.flatten(-2) for name, _, _ in self._blocks_out])

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}"


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0].contiguous() if len(parts) == 1 else torch.cat(parts, -1)
