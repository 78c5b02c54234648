"""Normalisation of each point's features."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_width
from ._copies import copy_of_column


class Norm(nn.Module):
    r"""Divide each point's features by their root mean square, with a gain for each copy.

    .. math:: y_{um} = \gamma_u\, x_{um} / \sqrt{\operatorname{mean}(x^2) + \epsilon}

    All irreps share the divisor, so a vector that symmetry makes zero stays zero instead of
    being raised from rounding noise. No statistics pass between points, so a batch equals the
    loop. Exact under O(3). Keeps the shape ``(..., irreps.dim)``.

    Parameters
    ----------
    irreps : Irreps or str
        The input, and so the output.
    eps : float
        Keeps the layer smooth at zero.

    Examples
    --------
    >>> Norm("0e + 1o")(torch.tensor([0.0, 0, 0, 7])).detach()
    tensor([0.0000, 0.0000, 0.0000, 2.0000])
    """

    copy: Tensor

    def __init__(self, irreps: Irreps | str, *, eps: float = 1e-5) -> None:
        super().__init__()
        self.irreps_in = self.irreps_out = Irreps(irreps)
        self.eps = eps
        self.gain = nn.Parameter(torch.ones(self.irreps_in.num_irreps))
        self.register_buffer("copy", copy_of_column(self.irreps_in), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.irreps_in)
        scale = ((x * x).mean(-1, keepdim=True) + self.eps).rsqrt()
        return x * scale * self.gain[self.copy]

    def extra_repr(self) -> str:
        return str(self.irreps_in)
