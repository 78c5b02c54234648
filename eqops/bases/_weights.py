"""Quadrature weights for points that come without a mesh."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ._nearest import NeighbourTree, for_each_cloud, is_planar

_NEIGHBOURS = 16
# The integral of 1 - r^2 over the unit ball of each dimension.
_WINDOW_INTEGRAL = {1: 4 / 3, 2: np.pi / 2, 3: 8 * np.pi / 15}


def estimate_weights(
    pos: Tensor, *, batch: Tensor | None = None, dimension: int | None = None
) -> Tensor:
    r"""Estimate the length, area or volume that each point of a bare cloud stands for.

    .. math:: w_i = \frac{\int (1 - |x|^2 / h_i^2)_+ \,dx}{\sum_j (1 - r_{ij}^2 / h_i^2)_+}

    with :math:`h_i` the distance to the 16th neighbour. Points at one place share its weight.
    The result is invariant under E(3) and reordering, also where neighbours tie, as on a regular
    grid. There it is within 20% of the cell. It is too large at a boundary. Prefer a mesh's own
    weights.

    It is differentiable in ``pos``, except where three or more neighbours tie for 16th. The
    backward pass then raises a ``ValueError``.

    Parameters
    ----------
    pos : Tensor
        ``(N, 3)``, or ``(N, 2)`` in a plane.
    batch : Tensor, optional
        ``(N,)``, the number of each point's shape.
    dimension : int, optional
        1 for a curve, 2 for a surface and 3 for a volume. By default, each shape's is read from
        how flat its neighbourhoods are, so a very coarse surface can pass for a volume.

    Returns
    -------
    Tensor
        ``(N,)``, positive, with the dtype and device of ``pos``.

    Examples
    --------
    >>> sphere = torch.nn.functional.normalize(torch.randn(3000, 3))
    >>> round(estimate_weights(sphere).sum().item() / (4 * torch.pi), 1)
    1.0
    """
    ndim = 2 if is_planar(pos) else 3
    if dimension not in (None, *range(1, ndim + 1)):
        raise ValueError(f"dimension={dimension} is not from 1 to {ndim}. Pass that, or None.")

    def estimate(cloud: NeighbourTree, _: Tensor | slice) -> Tensor:
        d = dimension or _dimension(cloud)
        pieces = [near.reach**d / near.window.sum(1) for near in cloud.neighbours(_NEIGHBOURS)]
        copies = torch.from_numpy(np.bincount(cloud.place)[cloud.place])
        return _WINDOW_INTEGRAL[d] * cloud.at_inputs(pieces) / copies

    return for_each_cloud(pad(pos, (0, 1)) if ndim == 2 else pos, batch, (), estimate)


def cloud_dimension(pos: Tensor) -> int:
    """Whether :func:`estimate_weights` takes these points for a curve, a surface or a volume."""
    return _dimension(NeighbourTree(pos.detach()))


def _dimension(cloud: NeighbourTree) -> int:
    """The number of directions in which a typical neighbourhood extends."""
    sample = cloud.place[:: 1 + len(cloud.place) // 8192]
    with torch.no_grad():
        scatter = cloud.scatter(next(cloud.neighbours(_NEIGHBOURS, sample))).detach()
    thin, middle, wide = np.median(np.linalg.eigvalsh(scatter.numpy()), 0) + 1e-9
    return 3 if thin > 0.193 * wide else 2 if middle > 0.0137 * wide else 1
