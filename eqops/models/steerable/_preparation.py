"""Making SteerableGINO's geometry from points, and checking geometry that was made before."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..._checks import check_query_batch, query_index, values_of
from ..._compute.eager import may_be_transformed
from ...graph import LatticeBlock, ShapeDescriptor, Sites, check_geometry, check_inputs
from ...graph._posed_lattice import Lattices, of_shape, posed_lattices, weighted_points
from ...nn import Geometric
from ._derivatives import once_differentiable
from ._geometry import Points, SteerableGeometry, between
from ._parts import call
from ._sweeps import WHOLE

if TYPE_CHECKING:
    from ._model import SteerableGINO


def geometry_of(
    model: "SteerableGINO",
    pos: Tensor,
    features: Tensor | None,
    faces: Tensor | None,
    given: Any,
    asked: Any,
) -> SteerableGeometry:
    if faces is not None and not model.uses_faces:
        raise ValueError(
            "faces were passed, but the model has no prior that uses them. Leave them out."
        )
    cloud = check_geometry(model, pos, **given, **asked)
    options = {
        "resolution": model.resolution,
        "fine": needs_fine_lattice(model),
        "smooth": model.smooth,
    }
    shapes = list(posed_lattices(cloud, **options))
    lattices = Lattices.join([posed.lattices for _, posed in shapes])
    tied = weighted_points(cloud, lattices)
    surveys = None
    if type(model.descriptor) is ShapeDescriptor:
        normals = tied[1][:, : 3 * model.descriptor.normals]
        surveys = model.descriptor.survey_all(cloud, shapes, tied[0], normals, tied[2])
    seen, guess, amplitudes = cloud.features, cloud.features, cloud.conditions
    if model.correction is not None:
        if model.prepare_takes_features:
            conditions = seen.new_zeros(cloud.shapes, model.conditions)
            seen = check_inputs(model, features, conditions, seen, cloud.shapes)[0]
        with torch.autocast(pos.device.type, enabled=False):
            guess = call(model.prior, pos, seen, given | {"weights": cloud.weights, "faces": faces})
            sizes = (cloud.mean(model.correction.squares(guess.double())) + 1e-60).sqrt()
        guess, amplitudes = (
            x.to(cloud.dtype) for x in model.correction.scaled(guess, cloud.batch, sizes)
        )
    points = Points(pos, cloud.batch, cloud.weights, *tied, seen, guess)
    geometry = SteerableGeometry(
        _signature(model), lattices, surveys, cloud.directions, amplitudes, points
    )
    query, owners = cloud.query, cloud.query_batch
    if query is None or owners is None:
        return geometry
    if not model.smooth:
        query = once_differentiable(query) if query.requires_grad or may_be_transformed() else query
        geometry = geometry._replace(between=between(cloud, query, owners))
    return geometry.with_queries(query, owners)


def with_description(model: "SteerableGINO", geometry: SteerableGeometry) -> SteerableGeometry:
    """Keep what is fixed of the points' description, if they are few enough."""
    points = geometry.points
    if geometry.surveys is None or model.smooth or len(points.pos) > WHOLE:
        return geometry
    given = points.offsets, points.normals, points.mass, geometry.batch_of(points)
    with torch.autocast(points.pos.device.type, enabled=False):
        scalars, vectors = describe(model, geometry, points, geometry.lattices.sites(*given))
    return geometry._replace(description=Geometric(scalars.contiguous(), vectors))


def checked_geometry(
    model: "SteerableGINO",
    geometry: Any,
    given: dict[str, Any],
    query: Tensor | None,
    query_batch: Tensor | None,
) -> SteerableGeometry:
    if not isinstance(geometry, SteerableGeometry):
        raise TypeError(
            f"pos is of type {type(geometry).__name__}, but must be a tensor or the result of "
            "this model's prepare."
        )
    if geometry.settings != _signature(model):
        raise ValueError(
            "pos was prepared by a model with other settings, or in another dtype. Call this "
            "model's own prepare."
        )
    check_query_batch(query, query_batch)
    again = [name for name, value in given.items() if value is not None]
    again += ["query"] * (query is not None and (geometry.has_queries or not model.smooth))
    if again:
        raise ValueError(f"pos is already prepared. Pass {', '.join(again)} to prepare.")
    if query is None:
        return geometry
    return geometry.with_queries(query, query_index(query, query_batch, geometry.shapes))


def _signature(model: "SteerableGINO") -> str:
    """All that prepared geometry depends on."""
    wide = any(p.dtype == torch.float64 for p in model.head.parameters())
    return (
        model.settings
        + (" fine" if needs_fine_lattice(model) else "")
        + (" float64" if wide else "")
    )


def describe(
    model: "SteerableGINO",
    geometry: SteerableGeometry,
    points: Points,
    sites: Sites,
    flat: Tensor | None = None,
) -> Geometric:
    """The descriptor's output, unless it is given ``flat``, and then the prior's."""
    if flat is None:
        normals = points.normals[:, : 3 * model.descriptor.normals]
        described = model.descriptor.describe(geometry.surveys, sites._replace(normals=normals))
    else:
        described = Geometric.split(flat, model.fit.described_scalars)
    if model.correction is None:
        return described
    amplitudes = of_shape(geometry.amplitudes, sites.batch)
    return described.beside(model.correction.describe(points.guess, amplitudes, described.vectors))


def shares_lattice(model: "SteerableGINO", block: nn.Module) -> bool:
    return type(block) is LatticeBlock and block.resolution in (None, model.resolution)


def needs_fine_lattice(model: "SteerableGINO") -> bool:
    return any(shares_lattice(model, block) and block.near for block in model.blocks)


def check_same_features(features: Tensor, seen: Tensor) -> None:
    if torch.compiler.is_compiling():
        return
    if not values_of(features == seen).all() or (features.requires_grad and not seen.requires_grad):
        raise ValueError(
            "The prior was solved in prepare for other features, or without their gradient. Pass "
            "the same features to prepare, or call the model on the points themselves."
        )
