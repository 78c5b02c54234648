"""Predicting at other points than a shape's own."""

import os
from typing import Any

import torch
from torch import Tensor

from ... import data
from ...data import Sample
from ...data.mesh._polygons import centre_and_radius
from ._schema import WALL_IRREPS, Example

_NEIGHBOURS = 8
_REACH = 0.5  # in sizes: the model sees the whole volume pressed into a shell this thick
_NEAR_WALL = 0.1  # in sizes


def query_sample(query: Any) -> Sample | None:
    """The points of a file, a sample or an array, if any is given."""
    if isinstance(query, str | os.PathLike):
        return data.read(query)
    return query if isinstance(query, Sample | None) else Sample(query, torch.ones(len(query)))


def nearest(points: Tensor, query: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's nearest points, their shares in an interpolation, and the least distance.

    A share falls to zero as its point leaves the list, and is 1 at the point itself.
    """
    from scipy.spatial import KDTree

    ranks = range(1, min(_NEIGHBOURS, len(points) - 1) + 2)
    found = KDTree(points.numpy(force=True)).query(query.numpy(force=True), ranks, workers=-1)[1]
    rows = torch.as_tensor(found, device=points.device)
    squares = (points[rows] - query[:, None]).square().sum(2)
    relative = squares / squares[:, -1:].clamp(min=1e-300)
    shares = (1 + 1e-9 - relative).square() / (relative + 1e-18)
    return rows, shares / shares.sum(1, keepdim=True), squares[:, 0].detach().sqrt()


def mixed(values: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
    """Interpolate ``(N,)`` or ``(N, C)`` values, one neighbour at a time to save memory."""
    shares = shares.to(values).view(*shares.shape, *[1] * (values.ndim - 1))
    return sum(shares[:, i] * values[rows[:, i]] for i in range(rows.shape[1]))  # type: ignore[return-value]


def check_on_shape(points: Tensor, rows: Tensor, distance: Tensor, size: float) -> None:
    """Refuse queries that are farther from the shape than its points are from each other."""
    patch = points.detach()[rows]
    spacing = (patch - patch[:, :1]).norm(dim=2).amax(1).clamp(min=0.02 * size)
    if (off := distance > spacing).any():
        raise ValueError(
            f"{int(off.sum())} query points lie off the shape, by up to {distance.max():.3g}, but "
            "this run predicts only fields on the shape. Pass points on it, or train with "
            "--volume-target."
        )


def reach_of(sample: Sample, query: Tensor) -> float:
    """How many sizes the farthest query lies from the middle of the shape."""
    centre, size = centre_and_radius(sample.pos, sample.weights)
    return ((query.to(centre) - centre).norm(dim=1).max() / size).item()


def check_reach(reach: float, known: float) -> None:
    if reach > 1.5 * known:
        raise ValueError(
            f"The queries reach {reach:.3g} times the shape's size from it, but the training "
            f"volumes only {known:.3g}. Check their unit and place, or leave the far ones out."
        )


def with_volume(example: Example, query: Tensor) -> Example:
    """Append the queries as points without weight whose features locate the nearest wall.

    A far field lies many sizes away, beyond any lattice, so each point is placed nearer to its
    wall than it is. Its features hold the true distance.
    """
    pos, features, weights = example.pos, example.features, example.weights
    assert features is not None and weights is not None
    size = centre_and_radius(pos, weights)[1]
    rows, shares, _ = nearest(pos, query)
    wall = mixed(pos, rows, shares)
    offset = (query - wall) / size
    distance = (offset.square().sum(1, keepdim=True) + 1e-18).sqrt()
    normal = 0 * wall if example.normals is None else mixed(example.normals, rows, shares)
    of_wall = [
        distance / (distance + _NEAR_WALL),
        distance / (distance + 1),
        offset / (distance + _NEAR_WALL),
        normal / (distance + 1),
    ]
    inputs = mixed(features[:, : -WALL_IRREPS.dim], rows, shares)
    return example._replace(
        pos=torch.cat([pos, wall + size * offset * _REACH / (_REACH + distance)]),
        features=torch.cat([features, torch.cat([inputs, *(x.to(inputs) for x in of_wall)], 1)]),
        weights=torch.cat([weights, weights.new_zeros(len(query))]),
        normals=None if example.normals is None else torch.cat([example.normals, 0 * normal]),
    )
