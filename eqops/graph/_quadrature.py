r"""The two rules by which every kernel integral weighs its neighbours.

With weights :math:`\mu`, a ``"sum"`` is :math:`\sum_j \mu_j K_{ij} f_j`. A ``"mean"`` divides that
by the mass under the layer's window, :math:`\sum_j \mu_j \varphi_{ij}`.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from ..bases import smooth_cutoff

Quadrature = Literal["mean", "sum"]

_EDGE = 0.02  # the mean window below which a target counts as leaving its last neighbours


def check_quadrature(quadrature: str) -> None:
    if quadrature not in ("mean", "sum"):
        raise ValueError(f"quadrature={quadrature!r} is unknown. Pass 'mean' or 'sum'.")


def reciprocal(mass: Tensor) -> Tensor:
    """The factor that makes a sum a mean: ``1 / mass``, and zero for an empty neighbourhood."""
    return mass.where(mass > torch.finfo(mass.dtype).tiny ** 0.5, math.inf).reciprocal()


def fading_mean(targets: Tensor, count: int, window: Tensor, weights: Tensor) -> Tensor:
    """That factor for each of ``count`` targets, from the pairs' windows and weights.

    It is for a kernel that falls no faster than its window, whose mean would jump as the last
    neighbours leave. The fade there depends on the mean window, and so not on the mesh's density.
    """
    window = window.double()
    under = window * weights
    zeros = under.new_zeros(count)
    scale = reciprocal(zeros.scatter_add(0, targets, under))
    closeness = zeros.scatter_add(0, targets, under * window) * scale
    return scale * (1 - smooth_cutoff(closeness / _EDGE, 1.0))
