"""What SteerableGINO works out about a batch of shapes before any learned weight is used."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._batches import rows_of_shapes
from ...graph import Interpolation, PointCloud, interpolation
from ...graph._descriptor import Surveys
from ...graph._posed_lattice import Lattices
from ...nn import Geometric


class Points(NamedTuple):
    """The sources or the queries. Every tensor has a row for each; unused ones have no columns."""

    pos: Tensor
    batch: Tensor
    weights: Tensor
    offsets: Tensor
    normals: Tensor
    mass: Tensor
    features: Tensor  # in prepared geometry, those that the prior read
    guess: Tensor  # the prior's output

    def rows(self, rows: Tensor | slice) -> "Points":
        return Points(*(x[rows] for x in self))


class SteerableGeometry(NamedTuple):
    """What :meth:`SteerableGINO.prepare` returns: tensors that do not depend on its weights."""

    settings: str  # of the model that made it
    lattices: Lattices
    surveys: Surveys | None
    directions: Tensor
    amplitudes: Tensor  # of the prior's output, for each shape
    points: Points
    description: Geometric | None = None  # of the points, if they are few enough to keep it
    queries: Points | None = None
    between: Interpolation | None = None

    @property
    def shapes(self) -> int:
        return self.directions.shape[0]

    @property
    def has_queries(self) -> bool:
        return self.queries is not None

    def batch_of(self, points: Points) -> Tensor | None:
        return None if self.shapes == 1 else points.batch

    def means(self, values: Tensor) -> Tensor:
        """The weighted mean of ``(N, ...)`` over each shape."""
        weighted = values * self.points.mass.view(-1, *[1] * (values.ndim - 1))
        if self.shapes == 1:
            return weighted.sum(0, keepdim=True)
        zeros = weighted.new_zeros(self.shapes, *values.shape[1:])
        return zeros.index_add(0, self.points.batch, weighted)

    def with_queries(self, query: Tensor, batch: Tensor) -> "SteerableGeometry":
        offsets = self.lattices.offsets(query, None if self.shapes == 1 else batch)
        none = self.points.mass.new_zeros(query.shape[0], 1)
        given = query, batch, none[:, 0], offsets.to(none.dtype), none[:, :0], none
        return self._replace(queries=Points(*given, none[:, :0], none[:, :0]))


def join(parts: Sequence[SteerableGeometry]) -> SteerableGeometry:
    """One batch of all the shapes that were prepared apart, in their order, to run in one pass."""
    if not parts or any(part.has_queries or part.settings != parts[0].settings for part in parts):
        raise ValueError(
            "join takes one or more geometries that one model prepared without queries."
        )
    if len(parts) == 1:
        return parts[0]
    points, shapes = [], 0
    for part in parts:
        points.append(part.points._replace(batch=part.points.batch + shapes))
        shapes += part.shapes
    surveys = [part.surveys for part in parts if part.surveys is not None]
    described = [part.description for part in parts if part.description is not None]
    description = None
    if len(described) == len(parts):
        vectors = torch.cat([x.vectors.permute(2, 1, 0) for x in described], 2)
        description = Geometric(torch.cat([x.scalars for x in described]), vectors.permute(2, 1, 0))
    return SteerableGeometry(
        parts[0].settings,
        Lattices.join([part.lattices for part in parts]),
        Surveys.join(surveys) if surveys else None,
        torch.cat([part.directions for part in parts]),
        torch.cat([part.amplitudes for part in parts]),
        Points(*map(torch.cat, zip(*points, strict=True))),
        description,
    )


def subset(geometry: SteerableGeometry, rows: Tensor) -> SteerableGeometry:
    """The geometry of a random sample of the points, to train on a large case in less time.

    The pose, the description and the prior stay those of the whole.
    """
    if geometry.has_queries or geometry.shapes > 1:
        raise ValueError("subset takes the geometry of one shape, prepared without queries.")
    points, kept = geometry.points.rows(rows), geometry.description
    share = points.mass.sum()
    points = points._replace(mass=points.mass / share, weights=points.weights / share)
    description = None if kept is None else Geometric(kept.scalars[rows], kept.vectors[rows])
    return geometry._replace(points=points, description=description)


def between(cloud: PointCloud, query: Tensor, owners: Tensor) -> Interpolation:
    """From each shape's points with weight to its queries."""
    numbers = torch.arange(len(cloud.pos), device=cloud.pos.device)
    found: list[Any] = []
    for shape, rows in enumerate(rows_of_shapes(cloud.pos, cloud.batch)):
        own = numbers[rows][cloud.weights[rows] > 0]
        near, weights = interpolation(
            cloud.pos[own], query if cloud.shapes == 1 else query[owners == shape]
        )
        spare = 0, 8 - near.shape[1]  # a shape may have fewer points than a query has neighbours
        found.append([torch.nn.functional.pad(x, spare) for x in (own[near], weights)])
    order = owners.argsort(stable=True).argsort()
    return Interpolation(*(torch.cat(parts)[order] for parts in zip(*found, strict=True)))
