"""A multilayer perceptron on scalars."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_width
from .._compute.dense import join, linear, row_blocks


class MLP(nn.Module):
    """Affine maps, with the exact GELU between them and none after the last.

    Inputs and outputs are scalars (``0e``), so the layer is invariant under O(3). Weights start at
    a scale that keeps the signal's variance, however deep the network is.

    Maps ``(..., sizes[0])`` to ``(..., sizes[-1])``, in the dtype of the input.

    Parameters
    ----------
    sizes : sequence of int
        The widths of the input, of each hidden layer and of the output.

    Examples
    --------
    >>> MLP([2, 16, 16, 3])(torch.ones(5, 2)).shape
    torch.Size([5, 3])
    """

    keywords = ()

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        if len(sizes) < 2 or min(sizes) < 1:
            raise ValueError(
                f"sizes={list(sizes)} does not describe a network. Pass at least the input and "
                "output widths, each 1 or more."
            )
        self.irreps_in = Irreps(f"{sizes[0]}x0e")
        self.irreps_out = Irreps(f"{sizes[-1]}x0e")
        layers = [nn.Linear(n_in, n_out) for n_in, n_out in pairwise(sizes)]
        for i, layer in enumerate(layers):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if i else "linear")
        self.layers: Any = nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.irreps_in)
        if x.ndim != 2:
            return self.forward(x.reshape(-1, x.shape[-1])).view(
                *x.shape[:-1], self.layers[-1].out_features
            )
        *hidden, last = ((layer.weight, layer.bias) for layer in self.layers)
        out = []
        for rows in row_blocks(x, max(layer.out_features for layer in self.layers)):
            for layer in hidden:
                rows = linear(rows, *layer, gelu=True)
            out.append(linear(rows, *last))
        return join(out)
