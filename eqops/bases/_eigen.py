"""Eigenvectors with derivatives that stay finite where eigenvalues tie."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_tracked(x: Tensor) -> bool:
    """Whether derivatives with respect to ``x`` may be asked for, in reverse or forward mode."""
    backward = x.requires_grad and torch.is_grad_enabled()
    return backward or forward_ad.unpack_dual(x).tangent is not None


def differentiable(matrix: Tensor, values: Tensor, vectors: Tensor, space: Tensor) -> Tensor:
    """Give the detached eigenvectors (columns) of symmetric matrices two derivatives.

    ``space`` numbers the subspace of each. Only those subspaces follow the matrix.
    """
    if not is_tracked(matrix):
        return vectors
    # The derivative of eigh is infinite at a tie, although the tied subspace is smooth. Each step
    # of perturbation theory between subspaces supplies one order of derivatives.
    gaps = values[..., None, :] - values[..., None]
    gaps = gaps.where((space[:, None] != space) & (gaps.abs() > 1e-13), torch.inf)
    for _ in range(2):
        step = vectors.mT @ matrix @ vectors / gaps
        vectors = vectors + vectors @ (step + step @ step / 2)
    return vectors
