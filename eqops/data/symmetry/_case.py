"""One case, made ready to be compared with its rotations and reflections."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from e3nn.o3 import Irreps
from numpy import ndarray
from torch import Tensor

from ..._checks import collapsed
from ...bases import estimate_normals
from ...bases._weights import cloud_dimension
from .._sample import Sample, as_array, as_field
from ..mesh._polygons import centre_and_radius
from ._candidates import candidates
from ._matching import Field, Match, Shape

Typed = tuple[Tensor, Irreps | str]

_MOST_POINTS, _PROBES, _FIRST_PROBES = 8192, 512, 48
_INPUTS_DIFFER = 0.0137
BROKEN, _PER_MISFIT = 0.0973, 7.37


class Case:
    """A sample's weighted points and fields, centred and scaled, with probes spread by weight."""

    def __init__(
        self, sample: Sample, inputs: Sequence[Typed], targets: Mapping[str, Typed]
    ) -> None:
        if not centre_and_radius(sample.pos, sample.weights)[1] > 0:
            raise collapsed(sample.pos)
        weights = as_array(sample.weights / sample.weights.sum())
        self.weights, self.everywhere = weights, np.flatnonzero(weights)
        rng = np.random.default_rng(0)
        rows = self.everywhere
        rows = rng.choice(rows, _MOST_POINTS, replace=False) if len(rows) > _MOST_POINTS else rows
        nodes, self.mass = _quadrature(sample, weights)
        centre = self.mass @ nodes
        radius = np.sqrt(self.mass @ np.square(nodes - centre).sum(1))
        self.nodes, self.points = ((x - centre) / radius for x in (nodes, as_array(sample.pos)))
        self.shape = Shape(self.points, _normals(sample, self.everywhere), rows)
        self.inputs = [self._field("An input", *pair) for pair in inputs]
        self.targets = {name: self._field(name, *pair) for name, pair in targets.items()}
        drawn = weights.cumsum().searchsorted((np.arange(_PROBES) + rng.random(_PROBES)) / _PROBES)
        self.probes, counts = np.unique(drawn.clip(max=self.everywhere[-1]), return_counts=True)
        self.share = counts / _PROBES
        among = Shape(self.points, self.shape.normals, self.probes).match(np.eye(3), self.probes)
        self.partner = np.searchsorted(self.probes, among.near[:, :2][:, -1])
        self._confirmed: dict[bytes, bool] = {}

    def _field(self, name: str, values: Tensor, irreps: Irreps | str) -> Field:
        values, irreps = as_field(values, name, len(self.weights)), Irreps(irreps)
        array = as_array(values.double()).reshape(len(values), -1)
        if array.shape[1] != irreps.dim:
            raise ValueError(f"{name} has {array.shape[1]} components; {irreps} has {irreps.dim}.")
        array = np.where(self.weights[:, None] > 0, array, 0)
        scalar = np.repeat([str(ir) == "0e" for _, ir in irreps], [part.dim for part in irreps])
        centred = array - self.weights @ array * scalar
        size = np.sqrt(self.weights @ np.square(centred).sum(1))
        return Field(centred / (size if size > 1e-9 * np.abs(array).max() else np.inf), irreps)

    def candidates(self, directions: list[ndarray]) -> ndarray:
        hints = list(directions)
        for field in (*self.inputs, *self.targets.values()):
            if field.irreps.dim == 1:
                hints.append(self.weights * field.values[:, 0] @ self.points)
            elif field.irreps.ls == [1]:
                hints.append(self.weights @ field.values)
        clear = [unit_vector(hint) for hint in hints if np.linalg.norm(hint) > 0.0137]
        units = np.reshape(clear[:3], (-1, 3))
        found = [candidates(self.nodes, [self.mass], units)]
        if self.inputs:
            marks = sum(np.square(field.values).sum(1) for field in self.inputs)
            found.append(candidates(self.points, [self.weights, self.weights * marks], units))
        return np.concatenate(found)

    def errors(self, matrix: ndarray) -> tuple[dict[str, float], float] | None:
        """Each target's error and the most that passes, if the probes find a symmetry."""
        few = self.probes[:: 1 + len(self.probes) // _FIRST_PROBES]
        if self.shape.misfit(self.shape.match(matrix, few)) is None:
            return None
        match = self.shape.match(matrix, self.probes)
        if (misfit := self.shape.misfit(match)) is None or self._inputs_differ(self.shape, match):
            return None
        errors = {}
        for name, field in self.targets.items():
            residual = self.shape.residual(match, field)
            # Noise at one probe is unrelated to that at the next, and drops out of their product.
            coherent = self.share @ (residual * residual[self.partner]).sum(1)
            errors[name] = float(np.sqrt(max(coherent, 0)) / 2)
        return errors, BROKEN + _PER_MISFIT * misfit

    def confirms(self, matrix: ndarray) -> bool:
        """Whether a symmetry holds at every point. Probes miss a small hole, or one loaded node."""
        if (key := matrix.tobytes()) not in self._confirmed:
            whole, pieces = self._whole, 1 + len(self.everywhere) // _MOST_POINTS
            matches = (whole.match(matrix, self.everywhere[i::pieces]) for i in range(pieces))
            self._confirmed[key] = all(
                whole.misfit(match) is not None and not self._inputs_differ(whole, match)
                for match in matches
            )
        return self._confirmed[key]

    @cached_property
    def _whole(self) -> Shape:
        return Shape(self.points, self.shape.normals, self.everywhere)

    def _inputs_differ(self, shape: Shape, match: Match) -> bool:
        residuals = (shape.residual(match, field) for field in self.inputs)
        return any(np.square(x).sum(1).mean() > (2 * _INPUTS_DIFFER) ** 2 for x in residuals)


def _quadrature(sample: Sample, weights: ndarray) -> tuple[ndarray, ndarray]:
    """Points and shares for the shape's moments. Edge midpoints are exact on large faces too."""
    points = as_array(sample.pos)
    if sample.faces is None or len(sample.faces) > 2 * _MOST_POINTS:
        return points[weights > 0], weights[weights > 0]
    faces = as_array(sample.faces)
    a, b, c = points.take(faces.T[:, (weights.take(faces.T) > 0).all(0)], 0)
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return np.concatenate([a + b, b + c, c + a]) / 2, np.tile(area / (3 * area.sum()), 3)


def _normals(sample: Sample, rows: ndarray) -> ndarray:
    if sample.normals is not None:
        return as_array(sample.normals)
    normals, pos = np.zeros((len(sample.pos), 3)), torch.from_numpy(as_array(sample.pos)[rows])
    if cloud_dimension(pos) == 2:
        normals[rows] = estimate_normals(pos).numpy()
    return normals


def unit_vector(vector: ndarray) -> ndarray:
    if vector.shape != (3,) or not 0 < (size := np.linalg.norm(vector.astype(float))) < np.inf:
        raise ValueError(f"The direction {vector.tolist()} must be three numbers, not all zero.")
    return vector / size
