"""How a number changes as a surface moves along its normal."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy
import torch
from torch import Tensor

from .._sample import Sample, as_array, as_field
from ._diagnostics import connectivity
from ._polygons import centre_and_radius


def shape_sensitivity(
    sample: Sample, objective: Callable[[Sample], Tensor], *, smoothing: float = 0.0
) -> Tensor:
    r"""The derivative of ``objective`` along the outward normal, per unit area, as ``(N,)``.

    .. math:: \delta J = \int s \,(n \cdot \delta x)\,dA

    Pushing the surface out where s is positive raises the objective. Each point stands for a third
    of its triangles. Points inside a volume, and unused ones, get zero.

    Parameters
    ----------
    objective : callable
        Maps the sample, with points that require a gradient, to one number.
    smoothing : float
        Spread the result over this length, in root mean square radii, keeping its integral. The
        raw derivative varies from point to point, so a step along it roughens the mesh.

    Examples
    --------
    A volume grows by the area that moves:

    >>> from eqops.data import force, potential_flow
    >>> (body,) = potential_flow(1, cache=False)
    >>> volume = lambda shape: force(shape, -shape.pos[:, 2])[2]
    >>> round(shape_sensitivity(body, volume).mean().item(), 2)
    1.0
    """
    if sample.faces is None or sample.normals is None or not sample.normals.any():
        raise ValueError(
            f"{sample.name or 'The sample'} has no faces with an outside, so no normal to move "
            "along. Pass the mesh of a body."
        )
    if not 0 <= smoothing < torch.inf:
        raise ValueError(f"smoothing is {smoothing}, but must be a share of the radius, from 0.")
    with torch.enable_grad():
        pos = sample.pos.detach().clone().requires_grad_()
        value = objective(replace(sample, pos=pos))
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise ValueError(
                "objective must return one number as a tensor, computed from the sample that it is "
                "given, with no .item() or .detach() on the way."
            )
        (gradient,) = torch.autograd.grad(value, pos)
    labels = connectivity(sample)[0]  # copies of a point move together
    points, faces = as_array(pos), labels[as_array(sample.faces)]
    sides = points[np.roll(faces, 1, 1)] - points[np.roll(faces, -1, 1)]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
    mass = np.bincount(faces.ravel(), areas.repeat(3) / 3, len(points))
    push = np.bincount(labels, as_array((gradient * sample.normals).sum(1)), len(points))
    push[mass == 0], mass[mass == 0] = 0, 1
    if not smoothing:
        return torch.from_numpy((push / mass)[labels]).to(pos)
    # Solve (1 - length^2 Laplacian) s = push / mass, with linear elements.
    sides *= smoothing * centre_and_radius(sample.pos, sample.weights)[1].item()
    local = sides @ sides.swapaxes(1, 2) / (4 * areas.clip(min=1e-6 * areas.mean()))[:, None, None]
    where = faces.repeat(3, 1).ravel(), np.tile(faces, 3).ravel()
    stiffness = scipy.sparse.csc_array((local.ravel(), where), (len(mass),) * 2)
    density = scipy.sparse.linalg.spsolve(stiffness + scipy.sparse.diags_array(mass), push)
    return torch.from_numpy(density[labels]).to(pos)


def smooth_peak(sample: Sample, values: Tensor, sharpness: float = 4.0) -> Tensor:
    r"""A differentiable stand-in for the greatest of ``(N,)`` values, or of vectors' lengths.

    .. math:: \frac{\sigma}{k} \log \langle e^{k v / \sigma} \rangle

    The mean and the standard deviation :math:`\sigma` are by weight, so the mesh hardly matters.
    The result lies between the mean and the maximum, and nears that as the ``sharpness`` k grows.
    For a stress, pass its von Mises value.

    Examples
    --------
    >>> cloud = Sample(torch.eye(4, 3), torch.ones(4))
    >>> round(smooth_peak(cloud, torch.tensor([1.0, 2, 3, 10]), 40).item(), 1)
    9.9
    """
    values = as_field(values, "values", len(sample.pos))
    if not sharpness > 0:
        raise ValueError(f"sharpness is {sharpness}, but must be positive.")
    used = sample.weights > 0
    values, share = values.to(sample.pos)[used], sample.weights[used] / sample.weights.sum()
    values = values.flatten() if values[0].numel() == 1 else values.norm(dim=1)
    mean = share @ values
    width = (share @ (values - mean).square()).clamp(min=1e-200).sqrt() / sharpness
    return mean + width * ((values - mean) / width + share.log()).logsumexp(0)
