"""Invariants of a surface's moments: its shape, and its orientation to the directions."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ._measures import key
from ._moments import Moments
from ._quadrature import Surface

Groups = Iterator[tuple[str, list[float]]]


class Direction(NamedTuple):
    name: str
    vector: ndarray
    axial: bool = False

    def odd(self, *values: float) -> list[float]:
        """Values that change sign with the vector. If it is axial, a reflection flips them too."""
        return [abs(x) if self.axial else x for x in values]


def length(x: ndarray) -> float:
    return math.sqrt(np.vdot(x, x))


def angle(a: Direction, b: Direction) -> float:
    """In degrees. A reflection reverses just one of a polar and an axial vector."""
    cosine = a.vector @ b.vector
    return _degrees(cosine if a.axial == b.axial else abs(cosine))


def axis_groups(directions: list[Direction], axes: Iterable[Direction], suffix: str = "") -> Groups:
    for axis, d in product(axes, directions):
        yield key("axis", d.name, axis.name + suffix), [_degrees(abs(axis.vector @ d.vector))]


def principal(covariance: ndarray) -> tuple[list[float], dict[str, Direction]]:
    """The rms widths, and those principal axes that they set clearly apart."""
    variances, vectors = np.linalg.eigh(covariance)
    widths = np.sqrt(np.maximum(variances, 1e-6)).tolist()
    ends = [("longest", 2, widths[2] / widths[1]), ("thinnest", 0, widths[1] / widths[0])]
    return widths, {
        name: Direction(f"the {name} axis", vectors[:, i]) for name, i, gap in ends if gap > 1.373
    }


def shape_groups(surface: Surface, directions: list[Direction]) -> Groups:
    m = Moments.of(surface.pos, surface.normals, surface.oriented, surface.shares)
    widths, axes = principal(m.xx)
    skew, kurtosis = m.xxx.trace(), m.xxxx.trace().trace()
    yield key("proportions"), [*widths[:2], length(skew), length(m.xxx), kurtosis]
    yield from axis_groups(directions, axes.values())
    for d in directions if len(directions) > 1 else [*directions, *axes.values()]:
        yield key("tilt", d.name), [_degrees(abs(d.vector).max())]
    yield key("position"), [*surface.centre]
    yield key("orientation"), [*m.xx[np.triu_indices(3)], *skew]
    for d in directions:
        v = d.vector
        yield key("components", d.name), [*v]
        image = m.xx @ v
        yield key("attitude", d.name), [max(image @ v, 1e-6) ** 0.5, _across(image, v)]
        yield key("skewness", d.name), d.odd(m.xxx @ v @ v @ v, skew @ v)
    for a, b in combinations(directions, 2):
        yield from _in_plane(a, b, "positions", "", m.xx, m.xxx)
    if surface.normals is None:
        return

    # Normals at points are smoother than those of faces, so the two are never compared.
    source = "faces" if surface.meshed else "points"
    area, facing = surface.area / surface.radius**2, np.linalg.eigvalsh(m.nn)[1:]
    form = [area, length(m.n), m.xn.trace(), *facing, length(m.nnn), _boxiness(m), _convexity(m)]
    yield key("surface", source), form
    for d in directions:
        v = d.vector
        yield key("facing", d.name, source), [*_facing(m, v), m.nnnn @ v @ v @ v @ v]
        cubic = [t @ v @ v @ v for t in (m.nnn, m.xnn, m.xxn)]
        yield key("ends", d.name, source), d.odd(m.n @ v, *cubic, m.xnn.trace() @ v)
        if d.axial:
            yield key("sweep", d.name, source), [_curl(np.einsum("ilkl->ik", m.xxnn)) @ v]
    for a, b in combinations(directions, 2):
        yield from _in_plane(a, b, "normals", source, m.nn, m.nnn, m.xnn)
        if a.axial != b.axial:
            spin, flow = (a, b) if a.axial else (b, a)
            twist = _curl(m.xnn @ flow.vector) @ spin.vector
            yield key("twist", a.name, b.name, source), [twist]
    yield from _concavities(surface, m, axes.get("longest"), directions, source)


def _in_plane(
    a: Direction, b: Direction, of: str, source: str, second: ndarray, *thirds: ndarray
) -> Groups:
    """Moments in the frame of two directions, grouped by which reversals change their sign."""
    u, v = a.vector, b.vector
    frame = np.array([u, v, _curl(np.outer(u, v))])
    square = (frame @ second @ frame.T).tolist()
    cubes = [np.einsum("ai,ibc->abc", frame, frame @ t @ frame.T) for t in thirds]
    sideways = [square[0][2], square[1][2], *(t[2, 2, 2] for t in cubes)]
    yield key(f"asymmetry of {of}", a.name, b.name, source), [abs(x) for x in sideways]
    lean = square[0][1] if a.axial == b.axial else abs(square[0][1])
    yield key(f"lean of {of}", a.name, b.name, source), [lean]
    for i, (d, other) in enumerate([(a, b), (b, a)]):
        tapers = [t[i, j, j] for t in cubes for j in (1 - i, 2)]
        yield key(f"taper of {of}", d.name, other.name, source), d.odd(*tapers)


def _concavities(
    surface: Surface,
    whole: Moments,
    axis: Direction | None,
    directions: list[Direction],
    source: str,
) -> Groups:
    """Holes and pockets: the faces whose planes cut deep into the shape's ellipsoid of inertia."""
    pos, normals = surface.pos, surface.normals
    assert normals is not None
    reach = np.einsum("im,im->m", whole.xx.astype(pos.dtype) @ normals, normals)
    # This is 1.73 all over a sphere, and at least 1 on a box.
    height = np.einsum("im,im->m", pos, normals) / np.sqrt(np.maximum(reach, 1e-8))
    rows = np.flatnonzero((height < 0.8) & (reach > 1e-8))
    amounts = surface.shares[rows] * np.minimum((0.8 - height[rows]) / 0.3, 1)
    amounts *= 1 if surface.oriented is None else surface.oriented[rows]
    share = float(amounts.sum())
    yield key("concave share", source), [share]
    if share < 0.00237:  # a few stray faces have no form to speak of
        return
    shares, pos = amounts / share, pos.take(rows, 1)
    centre = pos @ shares
    pos -= centre[:, None]
    extent = math.sqrt((np.square(pos) @ shares).sum() + 1e-6)
    m = Moments.of(pos / extent, normals.take(rows, 1), None, shares)
    facing = np.linalg.eigvalsh(m.nn)
    form = [facing[0], facing[2] - facing[1], _boxiness(m), length(m.nnn)]
    unevenness = _convexity(m) - m.xn.trace() ** 2
    yield key("concavity", source), [length(centre), extent, *form, unevenness]
    if axis:
        yield key("concavity aside", source), [_across(centre, axis.vector)]
    for d in directions:
        v = d.vector
        odd = d.odd(centre @ v, m.xxx @ v @ v @ v, m.nnn @ v @ v @ v)
        yield key("concavity along", d.name, source), [*odd, *_facing(m, v)]


def _degrees(cosine: float) -> float:
    return math.degrees(math.acos(min(max(cosine, -1), 1)))


def _across(x: ndarray, unit: ndarray) -> float:
    return length(x - x @ unit * unit)


def _facing(m: Moments, v: ndarray) -> tuple[float, float]:
    """The share of a surface that faces ``v``, and how far ``v`` is from its principal axes."""
    image = m.nn @ v
    return image @ v, _across(image, v)


def _boxiness(m: Moments) -> float:
    """The mean of the fourth Legendre polynomial over pairs of normals: 0 on a sphere."""
    return (35 * length(m.nnnn) ** 2 - 30 * length(m.nn) ** 2 + 3 * m.nn.trace() ** 2) / 8


def _convexity(m: Moments) -> float:
    """The mean square distance of the faces' planes from the centre."""
    return m.xxnn.reshape(9, 9).trace()


def _curl(t: ndarray) -> ndarray:
    """The axial vector of a matrix: the cross product, for an outer product."""
    return np.array([t[1, 2] - t[2, 1], t[2, 0] - t[0, 2], t[0, 1] - t[1, 0]])
