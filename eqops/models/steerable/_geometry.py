"""SteerableGINO's points, checked and tied to a posed lattice, shape by shape."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from ..._batches import direction_rows, rows_of_shapes
from ..._checks import check_finite, check_points, check_query_batch, check_weights, query_index
from ...bases import estimate_weights
from ...graph import (
    Interpolation,
    PosedLattice,
    ShapeDescriptor,
    Sites,
    SplineStencil,
    Survey,
    interpolation,
)

PIECE = 2**14  # points whose features stay in a CPU's cache
# Without gradients, the features of this many points are kept between sweeps, in about 2.3 GB.
# What they leave over goes to stencils, which take twice the room and are quicker to make again.
MOST_KEPT = 5_000_000
_ALWAYS_KEPT = 2**18  # a cloud up to this size keeps its stencils in any batch, and so can compile


class Cloud(NamedTuple):
    """The sources or the queries of one shape, with a stencil for each piece of them."""

    stencils: Iterable[SplineStencil]
    offsets: Tensor
    normals: Tensor
    mass: Tensor

    def pieces(self, *columns: Tensor) -> Iterator[tuple]:
        """The :class:`Sites` of each piece, followed by its rows of each of ``columns``."""
        start = 0
        for stencil in self.stencils:
            rows = slice(start, start + stencil.pairs.shape[0])
            sites = Sites(stencil, self.offsets[rows], self.normals[rows], self.mass[rows])
            yield sites, *(column[rows] for column in columns)
            start = rows.stop


class Shape(NamedTuple):
    rows: Tensor | None  # of its points in a batch
    survey: Survey
    spins: Tensor  # the axial directions, flattened
    sources: Cloud
    targets: tuple[Cloud, Interpolation] | None


class SteerableGeometry(NamedTuple):
    """What :meth:`SteerableGINO.prepare` returns: tensors that do not depend on its weights."""

    shapes: tuple[Shape | None, ...]  # None for a shape that no query asks about
    no_features: Tensor  # (N, 0), in the model's dtype
    order: Tensor | None  # puts the shapes' joined outputs in the caller's order


@dataclass(frozen=True)
class _Stencils:
    kept: tuple[SplineStencil, ...]
    posed: PosedLattice
    others: tuple[Tensor, ...]

    def __iter__(self) -> Iterator[SplineStencil]:
        return chain(self.kept, map(self.posed.stencil, self.others))


def survey_shapes(
    descriptor: ShapeDescriptor,
    resolution: float,
    pos: Tensor,
    directions: Tensor | None,
    weights: Tensor | None,
    normals: Tensor | None,
    batch: Tensor | None,
    query: Tensor | None,
    query_batch: Tensor | None,
    whole: int,
) -> SteerableGeometry:
    """Check the inputs and survey each shape. Clouds of up to ``whole`` points are one piece."""
    check_points(pos)
    members = rows_of_shapes(pos, batch)
    if weights is None:
        weights = estimate_weights(pos.double(), batch=batch)
    check_weights(weights, len(pos))
    dtype = torch.promote_types(descriptor.typical.value.dtype, torch.float32)
    normals = _checked_normals(normals, pos, descriptor.normals).to(dtype)
    directions = _unit_directions(directions, len(members), descriptor.directions.num_irreps, pos)
    check_query_batch(query, query_batch)
    owners = batch if query is None else query_index(query, query_batch, len(members))
    total = len(pos) + (0 if query is None else len(query))
    share = max(0, (MOST_KEPT - total) / (2 * total))  # of the stencils, that there is room for

    def cloud(posed: PosedLattice, points: Tensor, normals: Tensor, mass: Tensor) -> Cloud:
        offsets = posed.offsets(points).to(dtype)
        pieces = offsets.split(whole if len(points) <= whole else PIECE)
        keep_all = len(points) <= _ALWAYS_KEPT or torch.is_grad_enabled()
        count = len(pieces) if keep_all else int(len(pieces) * share)
        kept, others = tuple(map(posed.stencil, pieces[:count])), pieces[count:]
        stencils = _Stencils(kept, posed, others) if others else kept
        return Cloud(stencils, offsets, normals, mass[:, None])

    shapes: list[Shape | None] = []
    for number, (rows, axes) in enumerate(zip(members, directions, strict=True)):
        points, weight = pos[rows], weights[rows].sum(dtype=torch.float64)
        asked = query if query is None or len(members) == 1 else query[owners == number]
        if asked is not None and not len(asked):
            shapes.append(None)
            continue
        posed = PosedLattice(
            points, weights[rows], resolution=resolution, directions=axes, query=asked
        )
        sources = cloud(posed, points, normals[rows], (weights[rows] / weight).to(dtype))
        with torch.autocast(pos.device.type, enabled=False):
            sites = (piece for (piece,) in sources.pieces())
            survey = descriptor.survey(posed, sites, axes.to(dtype), weight)
        targets = None
        if asked is not None:
            between, no_mass = interpolation(points, asked), normals.new_zeros(len(asked))
            targets = cloud(posed, asked, between.of(sources.normals), no_mass), between
        spins = axes[descriptor.spins].flatten().to(dtype)
        own_rows = rows if isinstance(rows, Tensor) else None
        shapes.append(Shape(own_rows, survey, spins, sources, targets))
    order = None if owners is None or len(members) == 1 else owners.argsort(stable=True).argsort()
    return SteerableGeometry(tuple(shapes), normals.new_empty(len(pos), 0), order)


def _checked_normals(normals: Tensor | None, pos: Tensor, used: bool) -> Tensor:
    if not used:
        return pos[:, :0]
    if normals is None or normals.shape != pos.shape:
        given = "is missing" if normals is None else f"has shape {tuple(normals.shape)}"
        raise ValueError(
            f"normals {given}, but the model takes one for each point. Pass shape "
            f"{tuple(pos.shape)}, or for bare clouds build the model with normals=False."
        )
    check_finite(normals, "normals")
    longest = torch.linalg.vector_norm(normals, dim=1).max()
    if longest > 1.01:
        raise ValueError(
            f"normals has a vector of length {longest:.3g}. Pass outward unit vectors, and zero "
            "for points off the surface."
        )
    return normals


def _unit_directions(directions: Tensor | None, shapes: int, count: int, pos: Tensor) -> Tensor:
    full = direction_rows(directions, shapes, pos).double()
    if full.shape[1] != count:
        given = "is missing" if directions is None else f"has shape {tuple(directions.shape)}"
        raise ValueError(
            f"directions {given}, but the model takes {count} for each of {shapes} shapes. Pass "
            f"shape ({shapes}, {count}, 3), or build the model with as many directions as you have."
        )
    lengths = full.norm(dim=2, keepdim=True)
    if not lengths.all():
        raise ValueError("directions holds a zero vector, which has no direction. Pass its axis.")
    return full / lengths
