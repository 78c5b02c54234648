"""The invariant numbers that place a case among others."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.linalg import norm
from torch import Tensor

from ...data import Sample
from .._fields import Field
from .._schema import Schema, point_values, unit_direction
from ._measures import key
from ._moments import Moments
from ._quadrature import Surface, surface_of

Groups = Iterator[tuple[str, list[float]]]


class Direction(NamedTuple):
    """A unit vector. ``weight`` fades to zero as a field's resultant loses its direction."""

    name: str
    vector: ndarray
    axial: bool
    weight: float = 1.0


def describe(sample: Sample, schema: Schema, tilt: bool = False) -> dict[str, Tensor]:
    """Groups of numbers that describe a case's shape, attitude, loads and conditions.

    None changes when the case and its directions move, rotate or reflect together. With ``tilt``,
    for a model that is equivariant only under the cube's rotations, the angles from the coordinate
    axes count too.
    """
    groups = _groups(sample, schema, tilt)
    return {name: torch.from_numpy(np.array(values, np.float64)) for name, values in groups}


def _groups(sample: Sample, schema: Schema, tilt: bool) -> Groups:
    surface = surface_of(sample)
    directions = [
        Direction(f.name, unit_direction(sample, f.name).numpy(force=True), f.type == "1e")
        for f in schema.directions
    ]
    yield key("size"), [surface.radius]
    if sample.cells is not None:
        yield key("dimension"), [sample.cells.dimension]
    for field in schema.conditions:
        yield key("condition", field.name), [sample.conditions[field.name]]

    places, weights = {}, sample.weights.numpy(force=True)
    counted = slice(None) if weights.all() else weights > 0
    for field in schema.inputs:
        for name, values, parity in _channels(sample, field):
            values, shares = values[counted], weights[counted]
            if values.ndim == 1:
                yield key("scalar", name), [values.min(), values.max()]
                strength = values - values.min()
            else:
                strength = np.sqrt(np.einsum("ni,ni->n", values, values))
                yield key("magnitude", name), [strength.max()]
                if values.shape[1] == 3:
                    directions.append(_resultant(name, values, strength, parity == 1))
            pos = sample.pos.numpy(force=True)[counted]
            places[name], spread = _place(pos, shares * strength, surface)
            yield key("place", name), [norm(places[name]), spread]
    for a, b in pairwise(places):
        yield key("separation", a, b), [norm(places[a] - places[b])]
    for d in directions:
        for name, place in places.items():
            yield key("offset", name, d.name), _signed([place @ d.vector], d.axial, d.weight)
        if tilt:
            yield key("tilt", d.name), [d.weight * _degrees(abs(d.vector).max())]
    for first, second in combinations(directions, 2):
        cosine = _signed([first.vector @ second.vector], first.axial != second.axial)[0]
        angle = first.weight * second.weight * _degrees(cosine)
        yield key("angle", first.name, second.name), [angle]
    yield from _geometry(surface, directions, tilt)


def _channels(sample: Sample, field: Field) -> Iterator[tuple[str, ndarray, int]]:
    """Each irrep of an input with its parity: ``(N,)`` if a true scalar, else ``(N, C)``."""
    values = field.to_irreps(point_values(sample, field.name)).numpy(force=True)
    irreps = [irrep for copies, irrep in field.irreps for _ in range(copies)]
    start = 0
    for number, irrep in enumerate(irreps):
        name = field.name if len(irreps) == 1 else f"{field.name}[{number}]"
        columns = start if irrep.is_scalar() else slice(start, start + irrep.dim)
        yield name, values[:, columns], irrep.p
        start += irrep.dim


def _resultant(name: str, vectors: ndarray, lengths: ndarray, axial: bool) -> Direction:
    total = np.ones(len(vectors)) @ vectors
    coherence = norm(total) / (lengths.sum() or 1)
    return Direction(
        f"the resultant of {name}", total / (norm(total) or 1), axial, _step(coherence, 0.2, 0.6)
    )


def _place(pos: ndarray, amounts: ndarray, surface: Surface) -> tuple[ndarray, float]:
    """The centre of where an input acts, and its rms radius, in the surface's units."""
    rows = np.flatnonzero(amounts)
    if not len(rows):
        return np.zeros(3), 0.0
    shares, pos = amounts[rows] / amounts.sum(), (pos[rows] - surface.centre) / surface.radius
    centre = shares @ pos
    return centre, np.sqrt((shares @ np.square(pos - centre)).sum())


def _geometry(surface: Surface, directions: list[Direction], tilt: bool) -> Groups:
    pos, shares, normals, oriented = surface[:4]
    m = Moments.of(pos, 0 * pos if normals is None else normals, oriented, shares)
    variances, axes = np.linalg.eigh(m.xx)
    widths = np.sqrt(variances.clip(1e-6))
    # A principal axis means nothing where two variances are equal.
    thin, long = _step(widths[1:] / widths[:-1], 1.1, 1.5)
    skew = np.einsum("iij->j", m.xxx)
    yield key("proportions"), [*widths[:2], norm(skew), norm(m.xxx), np.einsum("iijj", m.xxxx)]
    if tilt and not directions:
        yield key("tilt", "the longest axis"), [long * _degrees(abs(axes[:, 2]).max())]
    for d in directions:
        v = d.vector
        angles = [long * _degrees(abs(v @ axes[:, 2])), thin * _degrees(abs(v @ axes[:, 0]))]
        yield key("attitude", d.name), [d.weight * x for x in (*angles, np.sqrt(abs(v @ m.xx @ v)))]
        yield key("sense", d.name), _signed([m.xxx @ v @ v @ v, skew @ v], d.axial, d.weight)
    if normals is None:
        return
    yield (
        key("surface"),
        [
            surface.area / surface.radius**2,
            norm(m.n),
            np.trace(m.xn),
            *np.linalg.eigvalsh(m.nn)[1:],
            norm(m.nnn),
            _boxiness(m),
            np.einsum("ijij", m.xxnn),
        ],
    )
    yield from _concavities(surface, m, directions)
    for d in directions:
        v = d.vector
        even = [v @ m.nn @ v, m.nnnn @ v @ v @ v @ v, norm(np.cross(m.nn @ v, v))]
        yield key("facing", d.name), [d.weight * x for x in even]
        cubic = [t @ v @ v @ v for t in (m.nnn, m.xnn, m.xxn)]
        mixed = [np.einsum("iij,j", m.xxn, v), np.einsum("iij,j", m.xnn, v)]
        yield key("ends", d.name), _signed([m.n @ v, *cubic, *mixed], d.axial, d.weight)
    for a, b in combinations(directions, 2):
        u, v, weight = a.vector, b.vector, a.weight * b.weight
        side = np.cross(u, v)
        lateral = [t @ w @ side for t in (m.xx, m.nn) for w in (u, v)]
        lateral += [m.n @ side, *(t @ side @ side @ side for t in (m.xxx, m.nnn))]
        yield key("asymmetry", a.name, b.name), _signed(lateral, True, weight)
        if not (a.axial or b.axial):
            second = [u @ t @ v for t in (m.xx, m.nn)]
            third = [
                t @ r @ q @ p
                for t in (m.xxx, m.nnn, m.xnn)
                for p, q, r in ((u, v, v), (v, u, u), (u, side, side), (v, side, side))
            ]
            yield key("profile", a.name, b.name), [weight * x for x in (*second, *third)]


def _concavities(surface: Surface, whole: Moments, directions: list[Direction]) -> Groups:
    """Holes and pockets: faces whose planes cut deep into the shape's ellipsoid of inertia."""
    pos, shares, normals, oriented = surface[:4]
    assert normals is not None
    reach = np.sqrt(np.einsum("im,im->m", whole.xx @ normals, normals).clip(1e-12))
    height = np.einsum("im,im->m", pos, normals) / reach
    amounts = shares * oriented * _step(-height, -0.8, -0.5)
    share, rows = amounts.sum(), np.flatnonzero(amounts)
    if not share:
        yield key("concavity"), [0.0] * 8
        return
    shares, pos = amounts[rows] / share, pos[:, rows]
    centre = pos @ shares
    pos = pos - centre[:, None]
    radius = np.sqrt((np.square(pos) @ shares).sum() + 1e-12)
    m = Moments.of(pos / radius, normals[:, rows], oriented[rows], shares)
    facing = np.linalg.eigvalsh(m.nn)
    roundness = np.einsum("ijij", m.xxnn) - np.trace(m.xn) ** 2
    form = [
        norm(centre),
        radius,
        facing[0],
        facing[2] - facing[1],
        _boxiness(m),
        norm(m.nnn),
        roundness,
    ]
    yield key("concavity"), [share, *(_step(share, 0.001, 0.008) * np.array(form))]


def _boxiness(m: Moments) -> float:
    """The mean of the fourth Legendre polynomial over pairs of normals: 0 on a sphere."""
    return (35 * np.square(m.nnnn).sum() - 30 * np.square(m.nn).sum() + 3 * np.trace(m.nn) ** 2) / 8


def _signed(values: list[float], pseudoscalar: bool, weight: float = 1.0) -> list[float]:
    return [weight * (abs(x) if pseudoscalar else x) for x in values]


def _degrees(cosine: float) -> float:
    return np.degrees(np.arccos(min(max(cosine, -1), 1)))


def _step(x, low: float, high: float):
    """Rise continuously from 0 at ``low`` to 1 at ``high``."""
    return np.minimum(np.maximum((x - low) / (high - low), 0), 1)
