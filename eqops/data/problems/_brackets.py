"""Random angle brackets, meshed with curved bricks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view


class Hole(NamedTuple):
    """A round hole. ``along`` is measured on the flat plate, the others in local half-widths."""

    along: float
    across: float
    radius: float


class BracketMesh(NamedTuple):
    """Nodes, ``(E, 3, 3, 3)`` node numbers of quadratic bricks, and two masks of nodes."""

    pos: np.ndarray
    bricks: np.ndarray
    clamped: np.ndarray
    loaded: np.ndarray

    def tetrahedra(self) -> np.ndarray:
        """Cut each brick, by its corners, into two prisms and each prism into three."""
        corners = self.bricks[:, ::2, ::2, ::2].reshape(-1, 2, 4)
        # Sorting a prism's corners makes neighbours cut their common side alike.
        prisms = np.sort(corners[..., [[0, 1, 3], [0, 2, 3]]]).swapaxes(1, 2).reshape(-1, 6)
        return np.concatenate([prisms[:, first : first + 4] for first in range(3)])


@dataclass(frozen=True)
class Bracket:
    """A tapered plate with holes, bent once. Lengths are in millimetres.

    It leaves a wall at x = 0 along x and bends towards z. The last hole is the eye, about which
    the end is rounded.
    """

    half_widths: tuple[float, float]  # at the wall and at the eye
    thickness: float
    bend_start: float
    bend_length: float
    bend_angle: float
    holes: tuple[Hole, ...]

    def mesh(self, refinement: int = 1) -> BracketMesh:
        """Mesh the bracket. A finer mesh has every point of the coarsest one."""
        flat, quads = _join(self._patches(2 * refinement))
        layers = np.linspace(-0.5, 0.5, 4 * refinement + 1) * self.thickness
        offsets = len(flat) * sliding_window_view(np.arange(len(layers)), 3)[::2]
        along, across = np.tile(flat, (len(layers), 1)).T
        eye = self.holes[-1]
        from_eye = np.hypot(along - eye.along, across) / self.half_widths[1]
        return BracketMesh(
            pos=self._bend(along, across, np.repeat(layers, len(flat))),
            bricks=(offsets[:, None, :, None, None] + quads[:, None]).reshape(-1, 3, 3, 3),
            clamped=np.abs(along) < 1e-9,
            loaded=np.isclose(from_eye, eye.radius),
        )

    def _half_width(self, along: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(along, [0, self.holes[-1].along], self.half_widths))

    def _patches(self, refinement: int) -> list[np.ndarray]:
        """Cover the flat plate with grids of points: a ring round each hole, and strips between."""
        across = np.linspace(-1, 1, 6 * refinement + 1)
        strip_cells = [2, 7, 1] if len(self.holes) == 3 else [2, 13]
        patches, start = [], 0.0
        for hole, cells in zip(self.holes, strip_cells, strict=True):
            reach = float(self._half_width(hole.along))
            along = np.linspace(start, hole.along - reach, cells * refinement + 1)[:, None]
            strip = np.stack(np.broadcast_arrays(along, self._half_width(along) * across), -1)
            patches += [strip, self._ring(hole, across, refinement)]
            start = hole.along + reach
        return patches

    def _ring(self, hole: Hole, side: np.ndarray, refinement: int) -> np.ndarray:
        # Points of the plane are complex numbers here.
        square = np.append(np.outer(1j ** np.arange(4), 1 + 1j * side[:-1]), 1 - 1j)
        circle = np.exp(1j * np.pi * np.linspace(-0.25, 1.75, len(square)))
        is_eye = hole is self.holes[-1]
        if is_eye:
            square = np.where(square.real > 1e-9, circle, square)
        reach = self._half_width(hole.along)
        along = hole.along + reach * square.real
        outer = along + 1j * self._half_width(along) * square.imag
        inner = hole.along + reach * (1j * hole.across + hole.radius * circle)
        outward = np.linspace(0, 1, (2 if is_eye else 4) * refinement + 1)[:, None]
        points = inner + (outer - inner) * outward * (0.6 + 0.4 * outward)
        return np.stack([points.real, points.imag], -1)

    def _bend(self, along: np.ndarray, across: np.ndarray, height: np.ndarray) -> np.ndarray:
        radius = self.bend_length / self.bend_angle
        bent = np.clip(along - self.bend_start, 0, self.bend_length)
        beyond = np.maximum(along - self.bend_start - self.bend_length, 0)
        rotation = np.exp(1j * bent / radius)
        xz = along - bent - beyond + 1j * radius + rotation * (beyond + 1j * (height - radius))
        return np.stack([xz.real, across, xz.imag], 1)


def random_bracket(rng: np.random.Generator) -> Bracket:
    """Draw a bracket with a window before the bend, an eye, and often a window after the bend."""
    wall, eye = rng.uniform([22, 15], [28, 21])
    first = wall + rng.uniform(8, 20)
    bend_start, bend_length = first + wall, rng.uniform(30, 45)
    second = bend_start + bend_length + 24
    windows = [first, second] if rng.random() < 0.6 else [first]
    holes = [Hole(at, rng.uniform(-0.15, 0.15), rng.uniform(0.3, 0.6)) for at in windows]
    holes.append(Hole(second + 24 + eye + rng.uniform(2, 12), 0.0, rng.uniform(0.35, 0.55)))
    return Bracket(
        half_widths=(wall, eye),
        thickness=rng.uniform(11, 15),
        bend_start=bend_start,
        bend_length=bend_length,
        bend_angle=np.radians(rng.uniform(45, 100)),
        holes=tuple(holes),
    )


def _join(patches: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Merge coinciding points of the grids. Return the points and nine-node quadrilaterals."""
    points = np.concatenate([patch.reshape(-1, 2) for patch in patches])
    twins = scipy.spatial.KDTree(points).query_ball_point(points, 1e-6)
    kept, numbers = np.unique([min(same) for same in twins], return_inverse=True)
    quads = []
    for patch in patches:
        grid, numbers = np.split(numbers, [patch.size // 2])
        windows = sliding_window_view(grid.reshape(patch.shape[:2]), (3, 3))
        quads.append(windows[::2, ::2].reshape(-1, 3, 3))
    return points[kept], np.concatenate(quads)
