"""Normals and curvature of a surface that is known only by its points."""

import torch
from torch import Tensor

from .._checks import check_finite
from ._eigen import differentiable
from ._frames import length
from ._nearest import NeighbourTree, for_each_cloud


def estimate_normals(pos: Tensor, *, batch: Tensor | None = None, neighbours: int = 16) -> Tensor:
    """Unit normals ``(N, 3)``, as the thinnest direction of each point's neighbourhood.

    A cloud has no inside, so each normal just points away from the shape's mean. That is outward
    on a convex body. Up to that sign, the result is E(3)-equivariant wherever the thinnest
    direction is unique, also when neighbours tie. Its gradient is as for :func:`estimate_weights`.

    Examples
    --------
    >>> sphere = torch.nn.functional.normalize(torch.randn(2000, 3))
    >>> bool((estimate_normals(sphere) * sphere).sum(1).min() > 0.98)
    True
    """
    _check_neighbours(neighbours)

    def estimate(cloud: NeighbourTree, _: Tensor | slice) -> Tensor:
        scatters = map(cloud.scatter, cloud.neighbours(neighbours))
        normals = cloud.at_inputs([_eigenvectors(x, [0, 1, 1])[..., 0] for x in scatters])
        return normals.where((normals * cloud.pos[cloud.place]).sum(1, keepdim=True) >= 0, -normals)

    return for_each_cloud(pos, batch, (3,), estimate)


def estimate_curvature(
    pos: Tensor, normals: Tensor, *, batch: Tensor | None = None, neighbours: int = 24
) -> Tensor:
    """The shape operator ``(N, 3, 3)``, from a quadratic fit of the height along unit ``normals``.

    Its eigenvalues are the two principal curvatures, positive where the surface bends away from
    the normal, and a zero along the normal. Its trace is twice the mean curvature. It is
    E(3)-equivariant, also when neighbours tie. Its gradient is as for :func:`estimate_weights`.

    Examples
    --------
    >>> normals = torch.nn.functional.normalize(torch.randn(3000, 3))
    >>> curvature = estimate_curvature(2 * normals, normals)
    >>> torch.linalg.eigvalsh(curvature).mean(0).round(decimals=1).abs()
    tensor([0.0000, 0.5000, 0.5000])
    """
    _check_neighbours(neighbours)
    if normals.shape != pos.shape:
        raise ValueError(
            f"normals has shape {tuple(normals.shape)}, but pos has {tuple(pos.shape)}. "
            "Pass one normal for each point."
        )
    check_finite(normals, "normals")

    def estimate(cloud: NeighbourTree, rows: Tensor | slice) -> Tensor:
        given, pieces, start = normals[rows].double().cpu(), [], 0
        for near in cloud.neighbours(neighbours, cloud.place):
            piece = given[start : (start := start + len(near.rows))]
            pieces.append(_fit(cloud.offsets(near), near.window, piece) / near.reach[:, None, None])
        return torch.cat(pieces)

    return for_each_cloud(pos, batch, (3, 3), estimate)


def principal_direction(curvature: Tensor, normals: Tensor, toward: Tensor) -> Tensor:
    r"""The direction of greatest curvature, as a continuous vector field for a local frame.

    .. math:: v = (\kappa_1 - \kappa_2)\,(t_1 \cdot a)\, t_1

    A principal direction :math:`t_1` has no sign, and none exists where the curvatures agree. The
    vector field a (``toward``) gives the sign, and v fades wherever either is in doubt. It is
    O(3)-equivariant, with the parity of a.

    Maps ``(..., 3, 3)``, ``(..., 3)`` and ``(..., 3)`` to ``(..., 3)``.

    Examples
    --------
    >>> bent_along_x = torch.tensor([2.0, 0, 0]).diag()
    >>> principal_direction(bent_along_x, torch.tensor([0.0, 0, 1]), torch.tensor([-1.0, 1, 1]))
    tensor([-2.,  0.,  0.])
    """
    tangent = torch.eye(3).to(normals) - normals[..., :, None] * normals[..., None, :]
    mean = curvature.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None] / 2
    deviator = curvature - mean * tangent
    half_gap = length(deviator.flatten(-2))[..., None] / 2**0.5
    return ((deviator + half_gap * tangent) * toward[..., None, :]).sum(-1)


def _eigenvectors(matrix: Tensor, space: list[int]) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix.detach())
    return differentiable(matrix, values, vectors, torch.tensor(space, device=matrix.device))


def _fit(offsets: Tensor, window: Tensor, normals: Tensor) -> Tensor:
    tangents = _eigenvectors(normals[:, :, None] * normals[:, None], [0, 0, 1])[..., :2]
    u, v = (tangents.mT @ offsets.mT).unbind(1)
    # With this scale the small ridge below is the same for every choice of tangents.
    design = torch.stack([u * u, 2**0.5 * u * v, v * v, u, v, torch.ones_like(u)], 1)
    weighted = design * window[:, None]
    depth = -offsets @ normals[..., None]
    square = weighted @ design.mT + 1e-5 * torch.eye(6).to(design)
    uu, uv, vv = torch.linalg.solve(square, weighted @ depth)[:, :3, 0].T
    hessian = torch.stack([2 * uu, 2**0.5 * uv, 2**0.5 * uv, 2 * vv], -1).view(-1, 2, 2)
    return tangents @ hessian @ tangents.mT


def _check_neighbours(neighbours: int) -> None:
    if neighbours < 8:
        raise ValueError(f"neighbours={neighbours} is too few to fit a surface. Pass 8 or more.")
