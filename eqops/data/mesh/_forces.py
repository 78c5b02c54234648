"""Forces and moments on a body, from the pressure and wall shear on its surface."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._sample import Sample

Vector = Tensor | Sequence[float]
_SCAN_LINES = 4096
_OBLIQUE = (0.5347, 0.6931, 0.4835), (-0.7853, 0.1372, 0.6037)


def _triangles(sample: Sample) -> Tensor:
    if sample.faces is None:
        raise ValueError(
            f"{sample.name or 'The sample'} is a cloud of points, but forces and areas need faces. "
            "Read a mesh file, or use Sample.from_triangles."
        )
    return sample.faces


def _vector(sample: Sample, vector: Vector, name: str) -> Tensor:
    vector = torch.as_tensor(vector, dtype=sample.pos.dtype, device=sample.pos.device)
    if vector.shape != (3,) or not vector.isfinite().all():
        raise ValueError(f"{name} is {vector.tolist()}, but must be three finite numbers.")
    return vector


def _unit(sample: Sample, vector: Vector, name: str) -> Tensor:
    vector = _vector(sample, vector, name)
    if not vector.any():
        raise ValueError(f"{name} is zero, but must be a direction, such as (1, 0, 0).")
    return vector / vector.norm()


def _at_corners(sample: Sample, values: Tensor, name: str, width: int) -> Tensor:
    values, count = torch.as_tensor(values).to(sample.pos), len(sample.pos)
    if values.shape != (count, width) and (width > 1 or values.shape != (count,)):
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but must have {width} value(s) at each of "
            f"the {count} points. Move cell values there with sample.to_points."
        )
    corners = values.reshape(count, width)[_triangles(sample)]
    if not corners.isfinite().all():
        raise ValueError(f"{name} has NaN or infinite values on the surface. Repair them.")
    return corners


def _loads(sample: Sample, pressure: Tensor | None, shear: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each triangle's corners, and the traction there times the triangle's area."""
    if pressure is None and shear is None:
        raise ValueError("There is nothing to integrate. Pass pressure, shear or both.")
    corners = sample.pos[_triangles(sample)]
    a, b, c = corners.split(1, dim=1)
    area = torch.linalg.cross(b - a, c - a) / 2
    loads = torch.zeros_like(corners)
    if pressure is not None:
        loads = loads - _at_corners(sample, pressure, "pressure", 1) * area
    if shear is not None:
        loads = loads + _at_corners(sample, shear, "shear", 3) * area.norm(dim=-1, keepdim=True)
    return corners, loads


def force(sample: Sample, pressure: Tensor | None = None, shear: Tensor | None = None) -> Tensor:
    r"""The force on a body, as a ``(3,)`` tensor.

    .. math:: F = \oint (\tau - p\,n)\,dA

    It is exact for fields that are linear on each triangle, and differentiable in the fields and in
    ``sample.pos``.

    Parameters
    ----------
    pressure : Tensor
        ``(N,)`` values. If they are divided by density, as in incompressible OpenFOAM, so is the
        force.
    shear : Tensor
        ``(N, 3)`` traction that the fluid exerts on the body. OpenFOAM's ``wallShearStress`` has
        the opposite sign: pass its negative.

    Examples
    --------
    A pressure that falls with height lifts a body by its volume:

    >>> corners = [[0, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 1]]
    >>> body = Sample.from_tetrahedra(corners, [[0, 1, 2, 3]])
    >>> force(body, -body.pos[:, 2])
    tensor([0., 0., 1.], dtype=torch.float64)
    """
    return _loads(sample, pressure, shear)[1].sum((0, 1)) / 3


def moment(
    sample: Sample,
    pressure: Tensor | None = None,
    shear: Tensor | None = None,
    *,
    about: Vector = (0, 0, 0),
) -> Tensor:
    r"""The moment of the loads of :func:`force` about a point, as a ``(3,)`` tensor.

    .. math:: M = \oint (x - x_0) \times (\tau - p\,n)\,dA
    """
    corners, loads = _loads(sample, pressure, shear)
    arms = corners - _vector(sample, about, "about")
    return torch.linalg.cross(arms + arms.sum(1, keepdim=True), loads).sum((0, 1)) / 12


def _outline(flat: Tensor, faces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The edges across which the number of triangles over a spot changes, and by how much."""
    a, b, c = flat.detach()[faces].unbind(1)
    u, v = b - a, c - a
    turn = (u[:, :1] * v[:, 1:] - u[:, 1:] * v[:, :1]).sign().long()
    after = faces.roll(-1, 1)
    keys = torch.minimum(faces, after) * len(flat) + torch.maximum(faces, after)
    keys, edge = keys.unique(return_inverse=True)
    change = torch.zeros_like(keys)
    change.index_add_(0, edge.flatten(), (turn * (after - faces).sign()).flatten())
    keys = keys[change != 0]
    return flat[keys // len(flat)], flat[keys % len(flat)], change[change != 0]


def frontal_area(sample: Sample, direction: Vector) -> Tensor:
    """The area of a body's shadow along ``direction``. Parts that hide others count once.

    The shadow is cut into 4,096 oblique strips. The result is differentiable in ``sample.pos``.

    Examples
    --------
    >>> corners = [[0, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 1]]
    >>> body = Sample.from_tetrahedra(corners, [[0, 1, 2, 3]])
    >>> round(frontal_area(body, (0, 0, 1)).item(), 5)
    3.0
    """
    ahead = _unit(sample, direction, "direction")
    crosses = torch.linalg.cross(ahead.new_tensor(_OBLIQUE), ahead[None])
    right = max(crosses, key=torch.norm)
    right = right / right.norm()
    flat = sample.pos @ torch.stack([right, torch.linalg.cross(ahead, right)], 1)
    start, end, change = _outline(flat, _triangles(sample))
    if not len(change):
        return flat.sum() * 0
    low, high = torch.cat([start, end])[:, 1].aminmax()
    step = (high - low) / _SCAN_LINES
    y0, y1 = ((point[:, 1] - low) / step - 0.5 for point in (start, end))
    first, counts = torch.minimum(y0, y1).ceil(), (y1.ceil() - y0.ceil()).abs().long()
    edge = torch.repeat_interleave(counts)
    line = (first.long() - counts.cumsum(0) + counts)[edge] + torch.arange(len(edge)).to(edge)
    x = torch.lerp(start[edge, 0], end[edge, 0], (line - y0[edge]) / (y1 - y0)[edge])
    order = x.argsort()
    order = order[line[order].argsort(stable=True)]
    layers = (change * (y0 - y1).sign().long())[edge][order].cumsum(0)
    return (x[order].diff() * (layers[:-1] > 0)).sum() * step


def _reference_force(
    sample: Sample, flow: Tensor, speed: float, density: float, area: float | Tensor | None
) -> Tensor | float:
    area = frontal_area(sample, flow) if area is None else area
    for name, value in {"speed": speed, "density": density, "area": area}.items():
        if not 0 < value < torch.inf:
            raise ValueError(f"The reference {name} is {value:g}. Pass a positive {name}=.")
    return density * speed**2 * area / 2


def drag_coefficient(
    sample: Sample,
    pressure: Tensor | None = None,
    shear: Tensor | None = None,
    *,
    flow: Vector,
    speed: float = 1.0,
    density: float = 1.0,
    area: float | Tensor | None = None,
) -> Tensor:
    r"""The part of :func:`force` along ``flow``, over :math:`\rho U^2 A / 2`.

    Only the direction of ``flow`` is used. ``area`` defaults to :func:`frontal_area`. Leave
    ``density`` at 1 for fields that are already divided by it.
    """
    flow = _unit(sample, flow, "flow")
    reference = _reference_force(sample, flow, speed, density, area)
    return force(sample, pressure, shear) @ flow / reference


def lift_coefficient(
    sample: Sample,
    pressure: Tensor | None = None,
    shear: Tensor | None = None,
    *,
    flow: Vector,
    up: Vector,
    speed: float = 1.0,
    density: float = 1.0,
    area: float | Tensor | None = None,
) -> Tensor:
    """Like :func:`drag_coefficient`, along the part of ``up`` at right angles to ``flow``.

    For a wing, pass its planform as ``area``.
    """
    flow, up = _unit(sample, flow, "flow"), _unit(sample, up, "up")
    across = up - (up @ flow) * flow
    if across.norm() < 1e-6:
        raise ValueError(f"up is {up.tolist()}, along the flow. Lift needs a direction across it.")
    reference = _reference_force(sample, flow, speed, density, area)
    return force(sample, pressure, shear) @ across / across.norm() / reference
