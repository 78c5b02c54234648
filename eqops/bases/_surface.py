"""Normals and curvature of a surface that is known only by its points."""

import numpy as np
import torch
from torch import Tensor

from .._checks import check_finite
from ._frames import length
from ._nearest import Cloud, for_each_cloud


def estimate_normals(pos: Tensor, *, batch: Tensor | None = None, neighbours: int = 16) -> Tensor:
    """Unit normals ``(N, 3)``, as the thinnest direction of each point's neighbourhood.

    A cloud has no inside, so each normal just points away from the shape's mean. That is outward
    on a convex body. Up to that sign, the result is exact under E(3) wherever the thinnest
    direction is unique, also when neighbours tie. It carries no gradient.

    Examples
    --------
    >>> sphere = torch.nn.functional.normalize(torch.randn(2000, 3))
    >>> bool((estimate_normals(sphere) * sphere).sum(1).min() > 0.98)
    True
    """
    _check_neighbours(neighbours)

    def estimate(cloud: Cloud, _: Tensor | slice) -> np.ndarray:
        normals = np.empty_like(cloud.points)
        for near in cloud.neighbours(neighbours):
            normals[near.rows] = np.linalg.eigh(cloud.scatter(near))[1][..., 0]
        normals[(normals * cloud.points).sum(1) < 0] *= -1
        return normals[cloud.place]

    return for_each_cloud(pos, batch, (3,), estimate)


def estimate_curvature(
    pos: Tensor, normals: Tensor, *, batch: Tensor | None = None, neighbours: int = 24
) -> Tensor:
    """The shape operator ``(N, 3, 3)``, from a quadratic fit of the height along unit ``normals``.

    Its eigenvalues are the two principal curvatures, positive where the surface bends away from
    the normal, and a zero along the normal. Its trace is twice the mean curvature. Exact under
    E(3), also when neighbours tie. It carries no gradient.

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

    def estimate(cloud: Cloud, rows: Tensor | slice) -> np.ndarray:
        given = normals[rows].detach().double().cpu().numpy()
        curvature = np.empty((len(given), 3, 3))
        start = 0
        for near in cloud.neighbours(neighbours, cloud.place):
            piece = slice(start, start := start + len(near.rows))
            fitted = _fit(cloud.offsets(near), near.window, given[piece])
            curvature[piece] = fitted / near.reach[:, None, None]
        return curvature

    return for_each_cloud(pos, batch, (3, 3), estimate)


def principal_direction(curvature: Tensor, normals: Tensor, toward: Tensor) -> Tensor:
    r"""The direction of greatest curvature, as a continuous vector field for a local frame.

    .. math:: v = (\kappa_1 - \kappa_2)\,(t_1 \cdot a)\, t_1

    A principal direction :math:`t_1` has no sign, and none exists where the curvatures agree. The
    vector field a (``toward``) gives the sign, and v fades wherever either is in doubt. Exact under
    O(3), with the parity of a. Maps ``(..., 3, 3)``, ``(..., 3)`` and ``(..., 3)`` to ``(..., 3)``.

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


def _fit(offsets: np.ndarray, window: np.ndarray, normals: np.ndarray) -> np.ndarray:
    tangents = np.linalg.eigh(normals[:, :, None] * normals[:, None])[1][..., :2]
    u, v = np.moveaxis(offsets @ tangents, -1, 0)
    # With this scale the small ridge below is the same for every choice of tangents.
    design = np.stack([u * u, 2**0.5 * u * v, v * v, u, v, np.ones_like(u)], -1)
    weighted = (design * window[..., None]).swapaxes(1, 2)
    depth = -offsets @ normals[..., None]
    uu, uv, vv = np.linalg.solve(weighted @ design + 1e-5 * np.eye(6), weighted @ depth)[:, :3, 0].T
    hessian = np.stack([2 * uu, 2**0.5 * uv, 2**0.5 * uv, 2 * vv], -1).reshape(-1, 2, 2)
    return tangents @ hessian @ tangents.swapaxes(1, 2)


def _check_neighbours(neighbours: int) -> None:
    if neighbours < 8:
        raise ValueError(f"neighbours={neighbours} is too few to fit a surface. Pass 8 or more.")
