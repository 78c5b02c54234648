"""EqGINO's kernel: a network of two distances."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..bases import SinusoidalEmbedding
from ..nn import MLP


class DistanceKernel(nn.Module):
    r"""A kernel of two distances that no rotation or reflection about the origin changes.

    .. math::
        \kappa(\rho, d) = \mathrm{MLP}(E(\rho), E(d)), \qquad
        E(t) = (\sin \omega_j t, \cos \omega_j t)_{j < 32}, \quad \omega_j = 10000^{-j}

    Here :math:`\rho` is the target's distance from the origin and :math:`d` its distance from the
    source. The frequencies are those of the published model. Maps two ``(P,)`` tensors to
    ``(P, channels)``.

    Parameters
    ----------
    channels : int
        The number of outputs: one for each irrep that the kernel multiplies.
    hidden : sequence of int
        The widths of the hidden layers, each followed by a GELU.

    Examples
    --------
    >>> DistanceKernel(8)(torch.rand(5), torch.rand(5)).shape
    torch.Size([5, 8])
    """

    def __init__(self, channels: int, hidden: Sequence[int] = (80, 80, 80)) -> None:
        super().__init__()
        self.embedding = SinusoidalEmbedding()
        self.mlp = MLP([2 * self.embedding.size, *hidden, channels])

    def forward(self, radii: Tensor, distances: Tensor) -> Tensor:
        return self.mlp(self.embedding(torch.stack([radii, distances], 1)).flatten(1))
