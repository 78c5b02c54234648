"""Forces and moments on a body, from the pressure and wall shear on its surface."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .._sample import Sample, dimension_of, faces_of
from ._fluid import Shells, doubt
from ._geometry import indices
from ._polygons import at_corners, centre_and_radius
from ._shadow import shadow_area
from ._specks import without_specks

Vector = Tensor | Sequence[float]
_GAUGE = 0.137  # a gauge pressure comes within this share of its range of zero
_SMALL_GAP, _NO_GAP = 0.0137, 1.37e-6  # as shares of the area
_UNCERTAIN = 0.00537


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


def _on_faces(sample: Sample, values: Tensor, name: str, width: int) -> Tensor:
    values, count = torch.as_tensor(values).to(sample.pos), len(sample.pos)
    if values.shape != (count, width) and (width > 1 or values.shape != (count,)):
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but must have {width} value(s) at each of "
            f"the {count} points. Move cell values there with sample.to_points."
        )
    corners = at_corners(values.reshape(count, width), faces_of(sample))
    if not corners.isfinite().all():
        raise ValueError(f"{name} has NaN or infinite values on the surface. Repair them.")
    return corners


def _stored(sample: Sample, load: str) -> Tensor | None:
    if (name := sample.loads.get(load)) is None:
        return None
    return -sample.field(name[1:]) if name.startswith("-") else sample.field(name)


def _toward_fluid(sample: Sample, pressure: Tensor | None) -> Tensor | int:
    """For each face, 1 if its outside is in the fluid, and -1 if its inside is."""
    name = sample.name or "the sample"
    solid = dimension_of(sample) == 3
    walls = "read the wall alone, with patch=NAME or --patch NAME"
    if solid and sample.fluid == "inside":
        raise ValueError(
            f"The mesh of {name} is a volume of fluid, whose boundary includes inlets, outlets and "
            f"the far field. For a force, {walls}."
        )
    if sample.fluid == "outside" or (pressure is None and not solid):
        return 1
    shells = Shells(sample)
    if sample.fluid == "inside":  # it is still outside the bodies within a duct
        within = np.isin(shells.of_face, shells.enclosed(0.237))
        return indices(2 * within - 1, sample.pos)[:, None, None]
    if reason := doubt(sample, shells, pressure):
        raise ValueError(
            f"It is unclear which side of {name} the fluid is on: {reason}. For flow around a "
            'body, pass replace(sample, fluid="outside") or --fluid outside. '
            + (f"If it is the fluid, {walls}." if solid else 'For flow within it, say "inside".')
        )
    return 1


def _reference(pressure: Tensor, area: Tensor) -> tuple[Tensor | float, float]:
    """The pressure to measure from when none is stated, and how far off that may be.

    Zero for a gauge pressure. An absolute one is measured from its mean, which closes small gaps.
    """
    low, high = (x.item() for x in pressure.aminmax())
    if max(low, -high) <= _GAUGE * (high - low):
        return 0.0, 0.0
    share = area / (3 * area.sum())
    mean = low + ((pressure - low) * share).sum()
    return mean, ((pressure - mean).square() * share).sum().sqrt().item()


def _integrate(
    sample: Sample,
    pressure: Tensor | None,
    shear: Tensor | None,
    reference_pressure: float | Tensor | None,
    total: Callable[[Tensor, Tensor], Tensor],
    lever: float = 1.0,
) -> Tensor:
    """``total`` of the triangles' corners, and of the traction there times the triangle's area."""
    if pressure is None and shear is None:
        pressure, shear = _stored(sample, "pressure"), _stored(sample, "shear")
    if pressure is None and shear is None:
        raise ValueError(
            "There is nothing to integrate: the file does not say which arrays are the loads. "
            "Pass pressure, shear or both."
        )
    corners = at_corners(sample.pos, faces_of(sample))
    a, b, c = corners.split(1, dim=1)
    vector = torch.linalg.cross(b - a, c - a) / 2
    area = vector.norm(dim=-1, keepdim=True)
    on_faces = None if pressure is None else _on_faces(sample, pressure, "pressure", 1)
    vector = -vector * _toward_fluid(sample, pressure)
    loads = 0 if shear is None else _on_faces(sample, shear, "shear", 3) * area
    if (pressure := on_faces) is None:
        return total(corners, torch.as_tensor(loads))
    if reference_pressure is not None:
        if not torch.as_tensor(reference_pressure).isfinite().all():
            raise ValueError(f"reference_pressure is {reference_pressure}, but must be finite.")
        return total(corners, loads + (pressure - reference_pressure) * vector)
    reference, error = _reference(pressure, area)
    result = total(corners, loads + (pressure - reference) * vector)
    if isinstance(reference, Tensor):
        gap, scale = total(corners, vector.expand_as(corners)).norm(), area.sum() * lever
        small = gap < _SMALL_GAP * scale and sample.fluid != "inside"
        if gap > _NO_GAP * scale and not (small and error * gap <= _UNCERTAIN * result.norm()):
            raise ValueError(
                f"The surface of {sample.name or 'the sample'} is open, and its pressures lie "
                f"around {reference.item():.6g}, so the result depends on the pressure behind the "
                "wall. Pass that as reference_pressure= or --reference-pressure: the ambient "
                "pressure, or 0 if these are gauge pressures."
            )
    return result


def _resultant(along: Tensor | None = None) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda _, loads: (loads if along is None else loads @ along).sum((0, 1)) / 3


def force(
    sample: Sample,
    pressure: Tensor | None = None,
    shear: Tensor | None = None,
    *,
    reference_pressure: float | Tensor | None = None,
) -> Tensor:
    r"""The force of the fluid on a wall, as a ``(3,)`` tensor.

    .. math:: F = \int (\tau - (p - p_0)\,n)\,dA

    The normal n points into the fluid. Where :func:`fluid_side` cannot tell which way that is, set
    ``sample.fluid``. With neither ``pressure`` nor ``shear``, the arrays in ``sample.loads`` are
    used. The result is exact for fields that are linear on each triangle, and differentiable in
    the fields and in ``sample.pos``.

    Parameters
    ----------
    pressure : Tensor
        ``(N,)`` values. If they are divided by density, as in incompressible OpenFOAM, so is the
        force.
    shear : Tensor
        ``(N, 3)`` traction that the fluid exerts on the body. OpenFOAM's ``wallShearStress`` has
        the opposite sign: pass its negative.
    reference_pressure : float
        The pressure :math:`p_0` behind the wall. It has no effect on a closed surface, and is 0 for
        gauge pressures. An open surface with absolute pressures needs it.

    Examples
    --------
    A pressure that falls with height lifts a body by its volume:

    >>> corners = [[0, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 1]]
    >>> body = Sample.from_tetrahedra(corners, [[0, 1, 2, 3]])
    >>> force(body, -body.pos[:, 2])
    tensor([0., 0., 1.], dtype=torch.float64)
    """
    return _integrate(sample, pressure, shear, reference_pressure, _resultant())


def moment(
    sample: Sample,
    pressure: Tensor | None = None,
    shear: Tensor | None = None,
    *,
    about: Vector = (0, 0, 0),
    reference_pressure: float | Tensor | None = None,
) -> Tensor:
    r"""The moment of the loads of :func:`force` about a point, as a ``(3,)`` tensor.

    .. math:: M = \int (x - x_0) \times (\tau - (p - p_0)\,n)\,dA
    """
    origin = _vector(sample, about, "about")

    def total(corners: Tensor, loads: Tensor) -> Tensor:
        arms = corners - origin
        return torch.linalg.cross(arms + arms.sum(1, keepdim=True), loads).sum((0, 1)) / 12

    centre, radius = centre_and_radius(sample.pos, sample.weights)
    lever = (radius + (centre - origin).norm()).item()
    return _integrate(sample, pressure, shear, reference_pressure, total, lever)


def frontal_area(sample: Sample, direction: Vector) -> Tensor:
    """The area of a body's shadow along ``direction``. Parts that hide others count once.

    The shadow is cut into up to 5,000 oblique strips. The area is differentiable in the points.

    Examples
    --------
    >>> corners = [[0, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 1]]
    >>> body = Sample.from_tetrahedra(corners, [[0, 1, 2, 3]])
    >>> round(frontal_area(body, (0, 0, 1)).item(), 5)
    3.0
    """
    ahead = _unit(sample, direction, "direction")
    faces = faces_of(sample)
    # A speck far to one side would spread the strips over empty space.
    faces = faces[(without_specks(sample).weights > 0)[faces].any(1)]
    return shadow_area(sample.pos, faces, ahead) if len(faces) else sample.pos.sum() * 0


def _dynamic_force(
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
    reference_pressure: float | Tensor | None = None,
) -> Tensor:
    r"""The part of :func:`force` along ``flow``, over :math:`\rho U^2 A / 2`.

    Only the direction of ``flow`` is used. ``area`` defaults to :func:`frontal_area`. Leave
    ``density`` at 1 for fields that are already divided by it.
    """
    flow = _unit(sample, flow, "flow")
    drag = _integrate(sample, pressure, shear, reference_pressure, _resultant(flow))
    return drag / _dynamic_force(sample, flow, speed, density, area)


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
    reference_pressure: float | Tensor | None = None,
) -> Tensor:
    """Like :func:`drag_coefficient`, along the part of ``up`` at right angles to ``flow``.

    For a wing, pass its planform as ``area``.
    """
    flow, up = _unit(sample, flow, "flow"), _unit(sample, up, "up")
    across = up - (up @ flow) * flow
    if across.norm() < 1e-6:
        raise ValueError(f"up is {up.tolist()}, along the flow. Lift needs a direction across it.")
    lift = _integrate(
        sample, pressure, shear, reference_pressure, _resultant(across / across.norm())
    )
    return lift / _dynamic_force(sample, flow, speed, density, area)
