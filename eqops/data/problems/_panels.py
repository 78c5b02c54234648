"""A panel method for potential flow around a smooth body."""

from collections.abc import Callable

import numpy as np
import scipy

Surface = Callable[[np.ndarray], np.ndarray]
"""A smooth, orientation-keeping map from ``(N, 3)`` unit vectors to points of a closed surface."""


def surface_velocity(surface: Surface, flow: np.ndarray, at: np.ndarray, panels: int) -> np.ndarray:
    r"""Return the velocity at ``surface(at)`` in a stream whose velocity far away is ``flow``.

    The body is cut along meridians and parallels into ``panels`` by ``panels`` curved panels, each
    with a doublet whose strength is the potential there. Green's identity, with its singularity
    subtracted, is

    .. math:: \Phi(x) - \oint (\Phi(y) - \Phi(x)) \frac{(x - y) \cdot n_y}{4 \pi |x - y|^3} dS_y
              = U \cdot x,

    and the velocity is the gradient of :math:`\Phi` along the surface. ``panels`` is even, and
    ``at`` avoids the poles, which are on the x axis.
    """
    potential = _panel_potential(surface, flow, panels)
    polar, azimuth = np.arccos(at[:, 0]), np.arctan2(at[:, 2], at[:, 1])
    tangents = _tangents(surface, polar, azimuth)
    slopes = _angular_slopes(potential, polar, azimuth)
    return (np.linalg.pinv(tangents) @ slopes[..., None])[..., 0]


def _panel_potential(surface: Surface, flow: np.ndarray, panels: int) -> np.ndarray:
    parallels = (np.arange(panels) + 0.5) * np.pi / panels
    meridians = np.arange(panels) * 2 * np.pi / panels
    polar, azimuth = (a.ravel() for a in np.meshgrid(parallels, meridians, indexing="ij"))
    centres = surface(_unit_vectors(polar, azimuth))
    tangents = _tangents(surface, polar, azimuth)
    areas = np.cross(tangents[:, 0], tangents[:, 1]) * 2 * (np.pi / panels) ** 2

    influence = centres @ areas.T
    influence -= (centres * areas).sum(1)
    for start in range(0, len(centres), panels):  # a parallel at a time stays in the cache
        squares = scipy.spatial.distance.cdist(
            centres[start : start + panels], centres, "sqeuclidean"
        )
        np.fill_diagonal(squares[:, start:], np.inf)
        influence[start : start + panels] /= -4 * np.pi * squares * np.sqrt(squares)
    np.fill_diagonal(influence, 1 - influence.sum(1))

    potential, failed = scipy.sparse.linalg.gmres(influence, centres @ flow, rtol=1e-9, restart=50)
    assert not failed, "an equation of the second kind converges in a few iterations"
    return potential.reshape(panels, panels)


def _angular_slopes(values: np.ndarray, polar: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Differentiate panel values by both angles, through their Fourier series."""
    n = len(values)
    # Followed over the pole and down the far side, a meridian is periodic too.
    periodic = np.concatenate([values, np.roll(values[::-1], n // 2, axis=1)])
    series = np.fft.fft2(periodic, norm="forward")
    k, m = (1j * np.fft.fftfreq(size, 1 / size) for size in periodic.shape)
    along, around = np.exp(np.outer(polar - np.pi / (2 * n), k)), np.exp(np.outer(azimuth, m))
    slopes = [(along @ (series * factor) * around).sum(1).real for factor in (k[:, None], m)]
    return np.stack(slopes, 1)


def _tangents(surface: Surface, polar: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    step = 1e-5
    differences = [
        surface(_unit_vectors(polar + a, azimuth + b))
        - surface(_unit_vectors(polar - a, azimuth - b))
        for a, b in step * np.eye(2)
    ]
    return np.stack(differences, 1) / (2 * step)


def _unit_vectors(polar: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    ring = np.sin(polar)
    return np.stack([np.cos(polar), ring * np.cos(azimuth), ring * np.sin(azimuth)], 1)
