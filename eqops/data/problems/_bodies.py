"""Random smooth bodies, as maps of the unit sphere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

_DEGREE = 16


@dataclass(frozen=True)
class Body:
    """A sphere that is given bumps, stretched, pinched, twisted and arched, in that order.

    Each step is invertible, so the surface never crosses itself. The long axis is x.
    """

    semi_axes: np.ndarray
    bump_centres: np.ndarray
    bump_heights: np.ndarray
    bump_sharpness: np.ndarray
    taper: np.ndarray
    waist: float
    waist_at: float
    twist: float
    arch: np.ndarray

    def __call__(self, unit: np.ndarray) -> np.ndarray:
        bumps = np.exp(self.bump_sharpness * (unit @ self.bump_centres.T - 1)) @ self.bump_heights
        lumpy = unit * np.exp(bumps)[:, None]
        x = lumpy[:, :1]
        pinch = 1 - self.waist * np.exp(-(((x - self.waist_at) / 0.35) ** 2))
        y, z = (lumpy[:, 1:] * self.semi_axes[1:] * np.exp(self.taper * x) * pinch).T
        cos, sin = np.cos(self.twist * x[:, 0]), np.sin(self.twist * x[:, 0])
        section = np.stack([cos * y - sin * z, sin * y + cos * z], 1)
        return np.concatenate([self.semi_axes[0] * x, section + self.arch * x**2], 1)


def random_body(rng: np.random.Generator, hard: bool) -> Body:
    """Draw a gently lumpy egg or, if ``hard``, a body with lobes, dents, a waist and a bend."""
    bumps, height, sharpness = (10, 0.45, (6, 16)) if hard else (5, 0.3, (3, 7))
    centres = rng.normal(size=(bumps, 3))
    return Body(
        semi_axes=rng.uniform([0.9, 0.45, 0.35], [1.1, 0.7, 0.55]),
        bump_centres=centres / np.linalg.norm(centres, axis=1, keepdims=True),
        bump_heights=rng.uniform(-height, height, bumps),
        bump_sharpness=rng.uniform(*sharpness, bumps),
        taper=rng.uniform(-0.3, 0.1, 2),
        waist=hard * rng.uniform(0.1, 0.5),
        waist_at=rng.uniform(-0.3, 0.3),
        twist=hard * rng.uniform(-0.6, 0.6),
        arch=hard * rng.uniform([-0.15, -0.4], [0.15, 0.0]),
    )


@cache
def sphere_mesh(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``count`` evenly spread unit vectors and the triangles between them."""
    index = np.arange(count)
    x = 1 - (2 * index + 1) / count
    azimuth = index * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - x**2)
    unit = np.stack([x, ring * np.cos(azimuth), ring * np.sin(azimuth)], 1)
    triangles = scipy.spatial.ConvexHull(unit).simplices.astype(np.int64)
    inward = np.linalg.det(unit[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    return unit, triangles


def fitted_body(unit: np.ndarray, points: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The smooth body that passes closest to ``points`` at the unit vectors ``unit``."""

    def polynomials(unit: np.ndarray) -> np.ndarray:
        """A basis of the spherical harmonics up to ``_DEGREE``, with poles on the x axis."""
        along = np.polynomial.legendre.legvander(unit[:, 0], _DEGREE)
        around = np.vander(unit[:, 1] + 1j * unit[:, 2], _DEGREE + 1, increasing=True)
        terms = np.hstack([along[:, : -m or None] * z[:, None] for m, z in enumerate(around.T)])
        return np.hstack([terms.real, terms.imag[:, _DEGREE + 1 :]])

    coefficients = np.linalg.lstsq(polynomials(unit), points)[0]
    return lambda unit: polynomials(unit) @ coefficients
