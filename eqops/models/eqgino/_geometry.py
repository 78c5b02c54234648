"""EqGINO's inputs, checked and brought into the coordinates of its lattice."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..._batches import direction_rows
from ..._checks import check_points, check_query_batch, check_weights, query_index, shape_index
from ...graph import GridToPoints, LatticeGraph, PointsToGrid, lattice_graph

_MOST_PAIRS_AT_ONCE = 2**23


class EqGINOGeometry(NamedTuple):
    """What :meth:`EqGINO.prepare` returns: tensors that do not depend on the model's weights."""

    sources: LatticeGraph
    targets: LatticeGraph | None  # None where the points are their own queries
    frame: tuple[Tensor, Tensor] | None  # each query's direction and offset from the centre


class Cloud(NamedTuple):
    """Points in float64, each shape centred on the origin."""

    pos: Tensor
    batch: Tensor
    weights: Tensor | None  # they sum to 1 in each shape
    shapes: int


def centre_clouds(
    pos: Tensor,
    weights: Tensor | None,
    batch: Tensor | None,
    query: Tensor | None,
    query_batch: Tensor | None,
    *,
    rescale: bool,
) -> tuple[Cloud, Cloud | None]:
    """The points and any queries, centred and perhaps fit to the unit ball."""
    check_points(pos)
    batch, shapes = shape_index(batch, pos)
    if weights is not None:
        check_weights(weights, len(pos))
    exact = pos.double()
    mass = torch.ones_like(exact[:, 0]) if weights is None else weights.double()
    totals = exact.new_zeros(shapes).scatter_add(0, batch, mass)
    if not totals.all():
        raise ValueError(
            f"Shape {int(totals.argmin())} has no points, or none with a weight. Number the shapes "
            "0, 1, 2, ... without gaps, and give each some positive weights."
        )
    mass = mass / _per_point(totals, batch)
    centres = exact.new_zeros(3, shapes).index_add(1, batch, exact.T * mass).T
    offsets = exact - _per_point(centres, batch)
    squares = totals.new_zeros(shapes).scatter_reduce(0, batch, offsets.square().sum(1), "amax")
    _check_extent(squares.sqrt(), centres, pos.dtype)
    scales = (squares.sqrt() + 1e-8 if rescale else torch.ones_like(squares))[:, None]
    points = Cloud(
        offsets / _per_point(scales, batch), batch, None if weights is None else mass, shapes
    )
    check_query_batch(query, query_batch)
    if query is None:
        return points, None

    owner = query_index(query, query_batch, shapes)
    offsets = query.double() - _per_point(centres, owner)
    return points, Cloud(offsets / _per_point(scales, owner), owner, None, shapes)


def connect(
    cloud: Cloud, integral: PointsToGrid | GridToPoints, dtype: torch.dtype, prepared: bool
) -> LatticeGraph:
    """The graph between a cloud and the lattice of ``integral``."""
    pos, batch, weights, shapes = cloud
    lattice, radius = integral.lattice, integral.radius
    if integral.quadrature == "sum":
        # Give every shape the area that makes a node's sum about 1.
        shares = batch.bincount().double().reciprocal()[batch] if weights is None else weights
        weights = shares * (max(lattice.half_widths) / radius) ** 2
    graph = partial(
        lattice_graph,
        pos,
        lattice,
        radius,
        weights=weights,
        batch=batch,
        shapes=shapes,
        dtype=dtype,
    )
    if prepared:  # as one piece, so that clouds of all usual sizes share a compiled graph
        return graph(pairs_per_piece=_MOST_PAIRS_AT_ONCE)
    huge = len(pos) * lattice.nodes_within(radius) > _MOST_PAIRS_AT_ONCE
    return graph(lazy=huge and not torch.is_grad_enabled())


def frame_fields(
    cloud: Cloud, directions: Tensor | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """At each point, its shape's first direction and its offset from the centre."""
    shapes = cloud.shapes
    full = direction_rows(directions, shapes, cloud.pos)
    if full.shape[1] == 0:
        raise ValueError(
            "The model has vector or tensor outputs, whose frame needs a direction such as the "
            f"flow or the load. Pass directions= with shape ({shapes}, 1, 3)."
        )
    if not full[:, 0].any(1).all():
        raise ValueError("A shape's first direction is zero, which fixes no frame. Pass its axis.")
    return full[:, 0].to(dtype).index_select(0, cloud.batch), cloud.pos.to(dtype)


def _per_point(rows: Tensor, batch: Tensor) -> Tensor:
    """The row of each point's shape, left to broadcast if there is one shape."""
    return rows if len(rows) == 1 else rows.index_select(0, batch)


def _check_extent(sizes: Tensor, centres: Tensor, dtype: torch.dtype) -> None:
    # The floor is the rounding of a long float64 sum.
    collapsed = sizes <= max(4 * torch.finfo(dtype).eps, 1e-11) * centres.norm(dim=1)
    if collapsed.any():
        raise ValueError(
            f"Shape {int(collapsed.int().argmax())} is collapsed: its points lie at one place, to "
            f"the precision of {dtype}. A shape needs distinct points. Check the coordinates."
        )
