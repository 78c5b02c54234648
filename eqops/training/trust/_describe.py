"""The invariant numbers that place a case among others."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...data import Sample
from ..encoding._schema import Schema
from ..encoding._values import point_values, unit_direction
from ._measures import key, kind_of
from ._quadrature import Surface, surface_of
from ._shape import Direction, Groups, angle, axis_groups, length, principal, shape_groups

# The kinds of group that a model's symmetry makes irrelevant. "quarter" is the cube's rotations.
SYMMETRIES = {
    "translation": ["position"],
    "quarter": ["orientation", "components"],
    "rotation": ["tilt"],
}


def describe(
    sample: Sample, schema: Schema, symmetries: Iterable[str] = SYMMETRIES
) -> dict[str, Tensor]:
    """Groups of numbers that describe a case's shape, orientation, loads and conditions.

    With all ``symmetries``, they are invariant when the case and its directions are translated,
    rotated or reflected together. Each that a model lacks adds groups that depend on the axes.
    """
    found = {name: torch.from_numpy(np.array(x, float)) for name, x in _groups(sample, schema)}
    return relevant(found, symmetries)


def relevant(description: dict[str, Tensor], symmetries: Iterable[str]) -> dict[str, Tensor]:
    spare = {kind for name in symmetries for kind in SYMMETRIES[name]}
    return {name: x for name, x in description.items() if kind_of(name) not in spare}


def _groups(sample: Sample, schema: Schema) -> Groups:
    surface = surface_of(sample)
    directions = [
        Direction(f.name, unit_direction(sample, f.name).numpy(force=True), f.type == "1e")
        for f in schema.directions
    ]
    yield key("size"), [surface.radius]
    if sample.cells is not None and sample.cells.dimension > 1:
        yield key("dimension"), [sample.cells.dimension]
    for field in schema.conditions:
        yield key("condition", field.name), [sample.conditions[field.name]]

    places, pos, weights = {}, sample.pos.numpy(force=True), sample.weights.numpy(force=True)
    counted = slice(None) if weights.all() else weights > 0
    for name, values, parity in _channels(sample, schema):
        values = values[counted]
        if values.ndim == 1:
            low, high = values.min(), values.max()
            yield key("scalar", name), [low, high]
            strength = (values - low) * (high - low > 1e-6 * abs(high))
        else:
            strength = np.sqrt(np.einsum("ni,ni->n", values, values))
            yield key("magnitude", name), [strength.max()]
        if values.shape[1:] == (3,):
            total = np.ones(len(values)) @ values
            alignment = length(total) / (strength.sum() or 1)
            yield key("alignment", name), [alignment]
            if alignment > 0.373:
                unit = total / length(total)
                directions.append(Direction(f"the sum of {name}", unit, axial=parity == 1))
        if strength.any():
            places[name] = _place(pos[counted], weights[counted] * strength, surface)

    for name, (centre, covariance) in places.items():
        widths, axes = principal(covariance)
        yield key("place", name), [length(centre), math.hypot(*widths)]
        if widths[0] < 0.237 * widths[1]:  # it acts on a plane
            yield from axis_groups(directions, [axes["thinnest"]], f" of {name}")
        for d in directions:
            yield key("offset", name, d.name), d.odd(centre @ d.vector)
    for first, second in pairwise(places):
        apart = length(line := places[second][0] - places[first][0])
        yield key("separation", first, second), [apart]
        for d in directions if apart > 0.373 else ():
            yield key("lever", d.name, first, second), [angle(d, Direction("", line / apart))]
    for a, b in combinations(directions, 2):
        yield key("angle", a.name, b.name), [angle(a, b)]
    yield from shape_groups(surface, directions)


def _channels(sample: Sample, schema: Schema) -> Iterator[tuple[str, ndarray, int]]:
    """Each irrep of the inputs with its parity: ``(N,)`` if a true scalar, else ``(N, C)``."""
    for field in schema.inputs:
        values = field.to_irreps(point_values(sample, field.name)).numpy(force=True)
        irreps = [irrep for copies, irrep in field.irreps for _ in range(copies)]
        start = 0
        for number, irrep in enumerate(irreps):
            name = field.name if len(irreps) == 1 else f"{field.name}[{number}]"
            columns = start if irrep.is_scalar() else slice(start, start + irrep.dim)
            yield name, values[:, columns], irrep.p
            start += irrep.dim


def _place(pos: ndarray, amounts: ndarray, surface: Surface) -> tuple[ndarray, ndarray]:
    """The centre and the covariance of where an input acts, in the surface's units."""
    rows = np.flatnonzero(amounts)
    shares = amounts[rows] / amounts[rows].sum()
    pos = (pos.take(rows, 0) - surface.centre) / surface.radius
    centre = shares @ pos
    return centre, (pos.T * shares) @ pos - np.outer(centre, centre)
