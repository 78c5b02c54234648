"""A multilayer perceptron on scalars."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.dense import join, linear, linear_of_gelu, row_blocks
from ._copies import check_features


class MLP(nn.Module):
    """Affine maps, with a GELU between them and none after the last.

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
        check_features(x, self.irreps_in)
        widest = max(layer.out_features for layer in self.layers)
        y = join([self._rows(rows) for rows in row_blocks(x.reshape(-1, x.shape[-1]), widest)])
        return y.view(*x.shape[:-1], y.shape[-1])

    def _rows(self, x: Tensor) -> Tensor:
        layers = [(layer.weight, layer.bias) for layer in self.layers]
        if not torch.is_grad_enabled():  # each GELU is fused with the product before it
            for layer in layers[:-1]:
                x = linear(x, *layer, gelu=True)
            return linear(x, *layers[-1])
        x = linear(x, *layers[0])
        for layer in layers[1:]:
            x = linear_of_gelu(x, *layer)
        return x
