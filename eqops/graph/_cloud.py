"""The inputs of a point model or operator, checked and brought into one form."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._batches import condition_rows, direction_rows
from .._checks import (
    check_finite,
    check_points,
    check_query_batch,
    check_rows,
    check_tensor,
    check_weights,
    check_width,
    query_index,
    shape_index,
    values_of,
)
from ..bases import estimate_weights

DefaultWeights = Literal["equal", "estimated"]


@dataclass(eq=False)
class PointCloud:
    """One shape or several, checked. :func:`check_cloud` makes it.

    Attributes
    ----------
    pos, query : Tensor
        ``(N, 3)``, and ``(Q, 3)`` or None, at the precision that they were given in.
    weights : Tensor
        ``(N,)`` areas or volumes: the given ones, or else the model's ``default_weights``.
    batch, query_batch : Tensor
        Each point's shape, also where there is one; ``query_batch`` is None without queries.
    shapes : int
    directions, exact_directions : Tensor
        ``(shapes, n, 3)`` unit vectors, in ``dtype`` and in float64.
    normals : Tensor or None
        ``(N, 3)``, in ``dtype``.
    dtype : torch.dtype
        The model's, and at least float32.
    features, conditions : Tensor
        ``(N, irreps_in.dim)`` and ``(shapes, C)``, in ``dtype``; of width zero if there are none.
    """

    pos: Tensor
    weights: Tensor
    batch: Tensor
    shapes: int
    exact_directions: Tensor
    normals: Tensor | None
    query: Tensor | None
    query_batch: Tensor | None
    dtype: torch.dtype
    features: Tensor
    conditions: Tensor

    @property
    def directions(self) -> Tensor:
        return self.exact_directions.to(self.dtype)

    @cached_property
    def totals(self) -> Tensor:
        """``(shapes,)``: each shape's total weight, in float64."""
        return self.sum(self.weights.double())

    @cached_property
    def shares(self) -> Tensor:
        """``(N,)``: the weights over their shape's total, in float64."""
        return self.weights.double() / self.at_points(self.totals)

    @cached_property
    def centres(self) -> Tensor:
        """``(shapes, 3)``: the weighted centroids, in float64."""
        return self.mean(self.pos.double())

    @cached_property
    def offsets(self) -> Tensor:
        """``(N, 3)``: the points about their centroid, subtracted in float64, then in ``dtype``."""
        return (self.pos.double() - self.at_points(self.centres)).to(self.dtype)

    def sum(self, values: Tensor) -> Tensor:
        """Add ``(N, ...)`` over the points of each shape, giving ``(shapes, ...)``."""
        if self.shapes == 1:
            return values.sum(0, keepdim=True)
        return values.new_zeros(self.shapes, *values.shape[1:]).index_add(0, self.batch, values)

    def mean(self, values: Tensor) -> Tensor:
        """The weighted mean of ``(N, ...)`` over each shape, as ``(shapes, ...)``."""
        return self.sum(values * self.shares.to(values.dtype).view(-1, *[1] * (values.ndim - 1)))

    def at_points(self, rows: Tensor) -> Tensor:
        """Give each point its shape's row of ``(shapes, ...)``."""
        return _rows_at(rows, self.batch)

    def at_queries(self, rows: Tensor) -> Tensor:
        """Give each query, or without queries each point, its shape's row of ``(shapes, ...)``."""
        return _rows_at(rows, self.batch if self.query_batch is None else self.query_batch)


def check_cloud(
    model: nn.Module,
    pos: Tensor,
    features: Tensor | None = None,
    *,
    conditions: Tensor | None = None,
    directions: Tensor | None = None,
    weights: Tensor | None = None,
    normals: Tensor | None = None,
    batch: Tensor | None = None,
    query: Tensor | None = None,
    query_batch: Tensor | None = None,
) -> PointCloud:
    """Check the arguments of a point model's call against what ``model`` declares.

    The model's attributes ``irreps_in``, ``conditions`` (a count), ``directions`` (a count or
    irreps) and ``uses_normals`` say what it needs; whatever it has no attribute for is optional.
    ``weights=None`` means its ``default_weights``: ``"equal"``, unless it says ``"estimated"``.
    The dtype is that of its parameters. :doc:`/conventions` describes the arguments.

    Examples
    --------
    >>> from eqops.nn import Linear
    >>> pos = torch.tensor([[0.0, 0, 0], [4, 0, 0]], dtype=torch.float64)
    >>> cloud = check_cloud(Linear("0e", "0e"), pos, torch.ones(2, 1), weights=torch.tensor([3, 1]))
    >>> cloud.offsets[:, 0], cloud.directions.shape
    (tensor([-1.,  3.]), torch.Size([1, 0, 3]))
    """
    given = {"directions": directions, "weights": weights, "normals": normals, "batch": batch}
    cloud = check_geometry(model, pos, **given, query=query, query_batch=query_batch)  # type: ignore[arg-type]
    inputs = check_inputs(model, features, conditions, cloud.features, cloud.shapes)
    cloud.features, cloud.conditions = inputs
    return cloud


def check_geometry(
    model: object,
    pos: Tensor,
    *,
    directions: Tensor | None = None,
    weights: Tensor | None = None,
    normals: Tensor | None = None,
    batch: Tensor | None = None,
    query: Tensor | None = None,
    query_batch: Tensor | None = None,
    local: bool = False,
    ndim: int | None = 3,
) -> PointCloud:
    """The half of :func:`check_cloud` that a ``prepare`` needs: all but features and conditions.

    Parameters
    ----------
    local : bool
        For a layer that sees only neighbourhoods: a shape may be one point, or have no weight.
    ndim : int or None
        2 for points in a plane, and None to take either.
    """
    check_points(pos, ndim=ndim)
    ndim, (index, shapes) = pos.shape[1], shape_index(batch, pos)
    check_query_batch(query, query_batch)
    owners = None if query is None else query_index(query, query_batch, shapes, ndim)
    if weights is not None:
        check_weights(weights, len(pos))
        weights = weights if weights.is_floating_point() else weights.to(pos.dtype)
    elif (rule := getattr(model, "default_weights", "equal")) == "estimated":
        weights = estimate_weights(pos.double(), batch=batch)
    elif rule == "equal":
        weights = pos.new_ones(len(pos))
    else:
        raise ValueError(f"default_weights={rule!r} is unknown. Pass 'equal' or 'estimated'.")
    dtype = torch.promote_types(_dtype(model, pos), torch.float32)
    cloud = PointCloud(
        pos,
        weights,
        index,
        shapes,
        pos.new_empty(shapes, 0, ndim),
        _checked_normals(model, normals, pos, dtype),
        query,
        owners,
        dtype,
        pos.new_empty(len(pos), 0, dtype=dtype),
        pos.new_empty(shapes, 0, dtype=dtype),
    )
    if not local:
        _check_shapes(cloud)
    cloud.exact_directions = _unit_directions(model, directions, shapes, pos)
    return cloud


def check_inputs(
    model: nn.Module, features: Tensor | None, conditions: Tensor | None, like: Tensor, shapes: int
) -> tuple[Tensor, Tensor]:
    """The other half of :func:`check_cloud`: the features and the conditions. It compiles.

    ``like`` is any tensor with a row for each point, in the dtype to return.
    """
    count = like.shape[0]
    if features is None:
        features = like.new_zeros(count, 0)
        if not torch.compiler.is_compiling() and Irreps(getattr(model, "irreps_in", "")).dim:
            raise ValueError(
                f"features is missing, but the model was built for irreps_in='{model.irreps_in}'."
            )
    elif not torch.compiler.is_compiling():
        check_tensor(features, "features")
        if hasattr(model, "irreps_in"):
            check_width(features, Irreps(model.irreps_in))
        if features.ndim != 2:
            raise ValueError(
                f"features has shape {tuple(features.shape)}, but must be (points, channels). "
                "For several states on one mesh, use torch.func.vmap."
            )
        check_rows(features, count, "features")
    expected = getattr(model, "conditions", None)
    if not isinstance(expected, int):
        expected = 0 if conditions is None else torch.as_tensor(conditions).numel() // shapes
    features, rows = features.to(like.dtype), condition_rows(conditions, shapes, expected, like)
    if not torch.compiler.is_compiling():
        total = sum(values_of(x).sum() for x in (features, rows) if x.numel())
        if not math.isfinite(total):  # one wait for a GPU, not two
            check_finite(features, "features")
            check_finite(rows, "conditions")
    return features, rows


def _rows_at(rows: Tensor, index: Tensor) -> Tensor:
    if rows.shape[0] == 1:
        return rows.expand(index.shape[0], *rows.shape[1:])
    return rows.index_select(0, index)


def _dtype(model: object, pos: Tensor) -> torch.dtype:
    state = chain(model.parameters(), model.buffers()) if isinstance(model, nn.Module) else ()
    return next((x.dtype for x in state if x.is_floating_point()), pos.dtype)


def _unit_directions(model: Any, directions: Tensor | None, shapes: int, pos: Tensor) -> Tensor:
    rows = direction_rows(directions, shapes, pos).double()
    count = getattr(model, "directions", None)
    count = Irreps(count).num_irreps if isinstance(count, str | Irreps) else count
    if isinstance(count, int) and rows.shape[1] != count:
        given = "is missing" if directions is None else f"gives {rows.shape[1]}"
        raise ValueError(
            f"directions {given}, but the model takes {count} for each of {shapes} shapes. Pass "
            f"shape ({shapes}, {count}, 3), or build the model with as many directions as you have."
        )
    lengths = rows.norm(dim=2, keepdim=True)
    if rows.numel() and not values_of(lengths).all():
        raise ValueError(
            "directions holds a zero vector. Where a direction is zero it has no axis: pass its "
            "axis, and its size as a condition."
        )
    return rows / lengths


def _checked_normals(
    model: object, normals: Tensor | None, pos: Tensor, dtype: torch.dtype
) -> Tensor | None:
    used = getattr(model, "uses_normals", normals is not None)
    if normals is not None and not used:
        raise ValueError(
            "normals were passed, but the model does not use them. Leave them out, or build the "
            "model with normals=True."
        )
    if not used:
        return None
    if normals is None or normals.shape != pos.shape:
        given = "is missing" if normals is None else f"has shape {tuple(normals.shape)}"
        raise ValueError(
            f"normals {given}, but the model takes one for each point. Pass shape "
            f"{tuple(pos.shape)}, or for bare clouds build the model with normals=False."
        )
    check_tensor(normals, "normals")
    longest = torch.linalg.vector_norm(values_of(normals), dim=-1).max()
    if not longest <= 1.01:
        check_finite(normals, "normals")
        raise ValueError(
            f"normals has a vector of length {longest:.3g}. Pass outward unit vectors, and zero "
            "for points off the surface."
        )
    return normals.to(dtype)


def _check_shapes(cloud: PointCloud) -> None:
    """Require that each shape has some weight, at more than one place."""
    pos = cloud.pos.detach()
    centres = cloud.centres.detach()
    spread = cloud.mean(torch.linalg.vector_norm(pos - cloud.at_points(centres), dim=1)).detach()
    # The floor is the rounding of a long float64 sum.
    rounding = max(torch.finfo(pos.dtype).eps, 1e-11) * centres.norm(dim=1)
    sound = values_of((spread > rounding) & (cloud.totals > 0))
    if sound.all():
        return
    totals = values_of(cloud.totals)
    if not totals.all():
        raise ValueError(
            f"Shape {int(totals.argmin())} has no points, or none with a weight. Number the shapes "
            "0, 1, 2, ... without gaps, and give each some positive weights."
        )
    raise ValueError(
        f"Shape {int(sound.int().argmin())} is collapsed: its points, or those with a weight, lie "
        f"at one place, to the precision of {pos.dtype}. Check the coordinates."
    )
