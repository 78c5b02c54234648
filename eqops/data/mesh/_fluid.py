"""Which side of a surface the fluid is on, where a sample does not say."""

import re
from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from torch import Tensor

from .._sample import Sample, as_array, dimension_of
from ._connectivity import components, side_by_side, sums
from ._diagnostics import connectivity
from ._orientation import SHALLOW

_PRESSURE = re.compile(r"(p|cp|p_?rgh|p_?mean|.*pressure.*)(_pred)?", re.IGNORECASE)
_VELOCITY = re.compile(r"(u|u_?mean|vel|.*velocity.*)(_pred)?", re.IGNORECASE)
# Openings are measured in squares of a shell's volume over its area. A pipe's end has 13 or more,
# and the patch where a wheel meets the road under 1.
_PINHOLE, _PORT = 0.0537, 2.37
_FLAT_RIM = 0.863
_SEAM = 0.137
_MINOR_AREA = 0.0537
_PARTS_TRIED = 8
_SLENDER = 4.37  # a pipe's length, over the square root of its cross-section


class Shells:
    """The connected pieces of a sample's faces. Pieces that meet across a narrow gap are one."""

    def __init__(self, sample: Sample) -> None:
        centre = sample.weights @ sample.pos / sample.weights.sum()
        self.points, self.faces = as_array(sample.pos - centre), as_array(sample.faces)
        a, b, c = self.points.take(self.faces.T, 0)
        self.centres, self.vectors = (a + b + c) / 3, np.cross(b - a, c - a) / 2
        self.areas = np.linalg.norm(self.vectors, axis=1)

        labels, edges = connectivity(sample)
        self._start, self._end = start, end = edges.start[edges.open], edges.end[edges.open]
        self._loop = self._rim = components(start, end, len(labels))[start]
        corners = labels.take(self.faces.T)
        links = [corners[:2], corners[1:]]
        if len(start):
            one, other, _ = side_by_side(self.points[start], self.points[end], self._loop)
            self._rim = components(self._loop[one], self._loop[other], len(labels))[self._loop]
            links.append(start[np.stack([one, other])])
        first, second = np.concatenate(links, 1)
        piece = components(first, second, len(labels))
        self.of_face = np.unique(piece[corners[0]], return_inverse=True)[1]
        self._of_edge = self.of_face[edges.face[edges.open]]
        self.area = np.bincount(self.of_face, self.areas).clip(min=1e-300)
        middle = sums(self.of_face, self.centres * self.areas[:, None]) / self.area[:, None]
        self._offsets = self.centres - middle[self.of_face]
        self.volume = np.bincount(self.of_face, (self._offsets * self.vectors).sum(1)) / 3
        self.thickness = np.abs(self.volume) / self.area

    def openings(self) -> Iterator[tuple[int, ndarray, ndarray]]:
        """Each shell with openings, their vector areas from the largest, and how flat they are."""
        if not len(self._start):
            return
        first, rim = np.unique(self._rim, return_index=True, return_inverse=True)[1:]
        start, end = self.points[self._start], self.points[self._end]
        length = np.linalg.norm(end - start, axis=1, keepdims=True) + 1e-300
        hub = sums(rim, (start + end) * length) / np.bincount(rim, 2 * length[:, 0])[:, None]
        fan = np.cross(start - hub[rim], end - hub[rim]) / 2
        vector, shell = sums(rim, fan), self._of_edge[first]
        size = np.linalg.norm(vector, axis=1)
        of_loops = np.linalg.norm(sums(self._loop, fan), axis=1)[self._loop]
        apart = np.bincount(rim, of_loops / np.bincount(self._loop)[self._loop])
        real = size > np.maximum(_SEAM * apart, _PINHOLE * self.thickness[shell] ** 2)
        flatness = size / np.bincount(rim, np.linalg.norm(fan, axis=1)).clip(min=1e-300)
        order = np.flatnonzero(real)[np.lexsort([-size[real], shell[real]])]
        for rows in np.split(order, np.flatnonzero(np.diff(shell[order])) + 1):
            if len(rows):
                yield shell[rows[0]], vector[rows], flatness[rows]

    def is_lengthwise(self, shell: int, unit: ndarray) -> bool:
        """Whether a shell is shorter along ``unit`` than in some direction across it."""
        rows = self.of_face == shell
        moments = self._offsets[rows].T * self.areas[rows] @ self._offsets[rows]
        return unit @ moments @ unit < 0.537 * np.linalg.eigvalsh(moments)[-1]

    def enclosed(self, share: float, most: int | None = None) -> list[int]:
        """The bodies that the largest shell surrounds by over ``share`` of the full solid angle."""
        outer, *others = np.argsort(-self.volume)
        bodies = [shell for shell in others if self.volume[shell] > 0][:most]
        walls = self.points[self.faces[self.of_face == outer].T] if bodies else np.empty(0)

        def probes(shell: int) -> ndarray:
            centres = self.centres[self.of_face == shell]
            far = np.square(centres).sum(1).argmax()
            return centres[[far, np.square(centres - centres[far]).sum(1).argmax(), 0]]

        return [s for s in bodies if all(_surrounding(walls - x) > share for x in probes(s))]


def _surrounding(corners: ndarray) -> float:
    """The share of the full solid angle that ``(3, F, 3)`` triangles fill around the origin."""
    a, b, c = corners / np.linalg.norm(corners, axis=2, keepdims=True).clip(min=1e-300)
    across = 1 + (a * b + b * c + c * a).sum(1)
    return np.arctan2((a * np.cross(b, c)).sum(1), across).sum() / (2 * np.pi)


def _is_a_body(shells: Shells, shell: int, openings: ndarray, flatness: ndarray) -> bool:
    """A body may be cut by one plane along its length, and may stand on a floor."""
    size = np.linalg.norm(openings, axis=1)
    unit, ports = openings / size[:, None], size > _PORT * shells.thickness[shell] ** 2
    if ports[1:].any() or size[0] > SHALLOW * shells.area[shell]:
        return False
    if ports[0] and not (flatness[0] > _FLAT_RIM and shells.is_lengthwise(shell, unit[0])):
        return False
    feet = unit[~ports]
    return not len(feet) or (feet @ feet[0] > _FLAT_RIM).all()


def _named(sample: Sample, pattern: re.Pattern[str], width: int, load: str = "") -> list[str]:
    arrays = (sample.cell_fields | sample.fields).items()
    return [k for k, x in arrays if (k == load or pattern.fullmatch(k)) and x[0].numel() == width]


def _flows_through(shells: Shells, velocity: ndarray) -> bool:
    """Whether a velocity enters by some faces and leaves by others, as in a capped duct."""
    velocity = np.nan_to_num(velocity[shells.faces].mean(1))
    flux, speed = (velocity * shells.vectors).sum(1), np.linalg.norm(velocity, axis=1)
    caps = np.abs(flux) > _FLAT_RIM * speed * shells.areas
    through, across = np.abs(flux[caps]).sum(), np.abs(flux).sum()
    balanced = abs(flux.sum()) < 0.237 * across
    return balanced and through > 0.763 * across and 0.0137 * speed @ shells.areas < through


def _has_outlet(shells: Shells, pressure: ndarray) -> bool:
    """Whether a pressure is held uniform and low on one flat piece, as solvers do at an outlet."""
    corners = np.nan_to_num(pressure.ravel()).take(shells.faces.T)
    values, low, spread = corners.mean(0), corners.min(), np.ptp(corners)
    held = (np.ptp(corners, axis=0) < 1e-7 * spread) & ((values < low + spread / 7) | (values == 0))
    facing = shells.vectors[held].sum(0)
    if not (area := np.linalg.norm(facing)) > 0.9963 * shells.areas[held].sum():
        return False
    # A pressure that depends only on height, as in water at rest, is uniform on any level face.
    # Developed flow in a straight pipe has the same pressure, so a slender shape stays in doubt.
    height = (shells.points @ facing / area).take(shells.faces.T).ravel()
    if np.ptp(height) ** 3 > _SLENDER**2 * shells.volume.max():
        return True
    basis = np.polynomial.chebyshev.chebvander(2 * (height - height.min()) / np.ptp(height) - 1, 7)
    fitted = basis @ np.linalg.lstsq(basis, corners.ravel())[0]
    return np.abs(fitted - corners.ravel()).max() > 1.37e-3 * spread


def doubt(sample: Sample, shells: Shells, pressure: Tensor | None = None) -> str | None:
    """Why a sample may not be a body with fluid around it, or ``None`` if nothing suggests so.

    The evidence is its shape, its arrays, and the ``pressure`` that is about to be integrated.
    """
    pressures = _named(sample, _PRESSURE, 1, sample.loads.get("pressure", ""))
    velocities = _named(sample, _VELOCITY, 3)
    if dimension_of(sample) == 3:
        if (shells.volume < -1.37e-3 * shells.area**1.5).any():
            return "it is a volume with a cavity"
        names = pressures + velocities
        return f"it is a volume that holds {names[0]!r}" if names else None
    unclear = [shell for shell, *rims in shells.openings() if not _is_a_body(shells, shell, *rims)]
    if shells.area[unclear].sum() > _MINOR_AREA * shells.area.sum():
        return "it is open, as a duct or a sheet is"
    if shells.enclosed(_FLAT_RIM, _PARTS_TRIED):
        return "one part encloses another, as a wind tunnel does"
    for name in velocities:
        if _flows_through(shells, as_array(sample.field(name))):
            return f"{name!r} passes through it, as in a capped duct"
    arrays = {repr(name): sample.field(name) for name in pressures}
    for name, values in (arrays | ({} if pressure is None else {"the pressure": pressure})).items():
        if _has_outlet(shells, as_array(values).astype(float)):
            return f"{name} is uniform on a flat face, as at the outlet of a capped duct"
    return None


def fluid_side(sample: Sample) -> str | None:
    """``"outside"`` or ``"inside"`` for where the fluid is, or ``None`` if that is unclear.

    This is ``sample.fluid`` if it is set. Otherwise the fluid is outside a closed surface, a body
    cut along its length or standing on a floor, and a solid. Ducts, sheets, and meshes whose arrays
    show flow within them are unclear.

    Examples
    --------
    >>> faces = [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]
    >>> fluid_side(Sample.from_triangles(torch.eye(4, 3), faces))
    'outside'
    >>> fluid_side(Sample.from_triangles(torch.eye(3), faces[:1])) is None
    True
    """
    if sample.fluid is not None or sample.faces is None:
        return sample.fluid
    return None if doubt(sample, Shells(sample)) else "outside"
