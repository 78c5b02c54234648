"""Values between the points of a cloud."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

_NEIGHBOURS = 8


class Interpolation(NamedTuple):
    """For each query, the ``rows`` of its nearest points and their ``weights``, both ``(Q, k)``."""

    rows: Tensor
    weights: Tensor

    def of(self, values: Tensor) -> Tensor:
        """Carry ``(N, C)`` from the points to the queries."""
        pairs = zip(self.rows.unbind(1), self.weights.to(values.dtype).unbind(1), strict=True)
        return sum(
            (values[rows] * weights[:, None] for rows, weights in pairs), values.new_zeros(())
        )


def interpolation(pos: Tensor, query: Tensor) -> Interpolation:
    r"""Inverse-distance weights from ``pos`` ``(N, 3)`` to ``query`` ``(Q, 3)``.

    .. math:: w_j \propto (1 - r_j^2 / R^2)^2 / r_j^2

    R is the distance to the ninth neighbour. A query on a point gets that point's value. Weights
    vanish as a neighbour leaves, so they are continuous and invariant under E(3), also at ties.

    Examples
    --------
    >>> pos = torch.randn(20, 3)
    >>> torch.allclose(interpolation(pos, pos[:5]).of(pos), pos[:5])
    True
    """
    rows = _Nearest.apply(pos, query)
    squares = torch.stack([(pos[j].double() - query).square().sum(1) for j in rows.unbind(1)], 1)
    ratios = squares / squares[:, -1:].clamp(min=1e-300)
    weights = ((1 - ratios) ** 2 / (ratios + 1e-14))[:, :_NEIGHBOURS]
    return Interpolation(rows[:, :_NEIGHBOURS], weights / (weights.sum(1, keepdim=True) + 1e-12))


class _Nearest(torch.autograd.Function):
    """The rows of each query's nearest points. ``torch.func`` hands a Function plain tensors."""

    @staticmethod
    def forward(pos: Tensor, query: Tensor) -> Tensor:
        from scipy.spatial import KDTree

        ranks = range(1, min(_NEIGHBOURS + 1, len(pos)) + 1)
        tree = KDTree(pos.numpy(force=True), balanced_tree=False)
        found = tree.query(query.numpy(force=True), ranks, workers=torch.get_num_threads())
        return torch.from_numpy(found[1]).to(pos.device)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> None:
        return None

    @staticmethod
    def vmap(info: Any, dims: tuple, pos: Tensor, query: Tensor) -> tuple[Tensor, int]:
        if dims[0] is not None:
            raise ValueError("vmap cannot run over the points. Pass several shapes with batch=.")
        return _Nearest.apply(pos, query.movedim(dims[1], 0)), 0
