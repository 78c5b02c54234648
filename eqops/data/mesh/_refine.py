"""More points on the large faces of a coarse surface, such as an STL file from CAD."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .._derived import Derived
from .._sample import Sample, dimension_of, with_derived
from ._geometry import indices
from ._polygons import add_up, at_corners, centre_and_radius, ratio

# A mesh is fine if under this share of its area is in faces over this many spacings long.
_COARSE_SHARE, _COARSE_LENGTH = 0.0537, 2.37
_MOST_NEW_POINTS = 200_000


def _inner_nodes(parts: ndarray) -> tuple[ndarray, ndarray]:
    """The nodes of triangles whose sides are cut in ``parts``, less their corners.

    Returns each node's triangle, and its barycentric coordinates times ``parts``.
    """
    rows, nodes = [], []
    for count in np.unique(parts[parts > 1]):
        chosen, (low, high) = np.flatnonzero(parts == count), np.triu_indices(count + 1)
        steps = np.stack([low, high - low, count - high], 1)
        steps = steps[steps.max(1) < count]
        rows.append(chosen.repeat(len(steps)))
        nodes.append(np.tile(steps, (len(chosen), 1)))
    return np.concatenate(rows), np.concatenate(nodes)


def refine(sample: Sample, spacing: float = 0.137) -> Sample:
    """Add points on large faces, ``spacing`` times the surface's root mean square radius apart.

    A model sums over points, so it cannot see the middle of a large flat face. The sample's own
    points come first, and give most of their weight to the new ones, whose fields are interpolated.
    The result has no faces or cells. Volumes, clouds and fine surfaces are returned as they are.

    Examples
    --------
    >>> coarse = Sample.from_triangles(torch.eye(3), [[0, 1, 2]])
    >>> fine = refine(coarse)
    >>> len(fine.pos), torch.isclose(fine.weights.sum(), coarse.weights.sum()).item()
    (105, True)
    """
    if not spacing > 0:
        raise ValueError(f"spacing is {spacing}, but must be a positive share of the radius.")
    faces = sample.faces
    if faces is None or sample.normals is None or dimension_of(sample) == 3:
        return sample
    if not (counted := sample.weights > 0).all():
        faces = faces[counted[faces].any(1)]
    corners = at_corners(sample.pos, faces)
    sides = corners.roll(1, 1) - corners
    radius = centre_and_radius(sample.pos, sample.weights)[1]
    length = (sides.norm(dim=2).amax(1) / (spacing * radius)).detach()
    vector = torch.linalg.cross(sides[:, 0], sides[:, 1]) / 2
    area = vector.norm(dim=1)
    if (area * (length > _COARSE_LENGTH)).sum() < _COARSE_SHARE * area.sum():
        return sample
    parts = length.ceil().clamp(min=1)
    while ((parts + 1) * (parts + 2) / 2 - 3).sum() > _MOST_NEW_POINTS:
        parts = (length := length / 1.37).ceil().clamp(min=1)
    if parts.max() == 1:
        return sample
    # A sliver has no reliable normal, and a flat sheet no outside, so those follow their corners.
    sound = (area > 1.37e-3 * sides.square().sum((1, 2))) & sample.normals.any(1).take(faces).all(1)

    def lumped(shares: Tensor) -> Tensor:
        return add_up(faces, shares.repeat_interleave(3), len(sample.pos))

    row, steps = (indices(x, faces) for x in _inner_nodes(parts.long().numpy(force=True)))
    piece, mix = area / parts**2, steps / parts.take(row)[:, None]
    around = faces.index_select(0, row)
    old = sample.weights * ratio(lumped(piece), lumped(area))
    new = piece.take(row) * ((steps > 0).sum(1) - 1)  # on a side, half as much as inside

    def interpolated(values: Tensor) -> Tensor:
        return torch.einsum("nk,nk...->n...", mix, at_corners(values.double(), around))

    normals = torch.where(sound.take(row)[:, None], vector[row], interpolated(sample.normals))
    fields = {name: sample.field(name) for name in sample.cell_fields | sample.fields}
    fine = replace(
        sample,
        pos=torch.cat([sample.pos, interpolated(sample.pos)]),
        weights=torch.cat([old, new]),
        normals=torch.cat([sample.normals, ratio(normals, normals.norm(dim=1, keepdim=True))]),
        fields={name: torch.cat([x.double(), interpolated(x)]) for name, x in fields.items()},
        cell_fields={},
        faces=None,
        cells=None,
    )
    measures = {"weights": fine.weights, "normals": fine.normals}
    return with_derived(fine, Derived(_cannot_follow, fine.pos, measures), list(measures))


def _cannot_follow(pos: Tensor) -> dict[str, Any]:
    raise ValueError(
        "A refined sample has no faces, so its weights and normals cannot follow new points. "
        "Change pos first and refine afterwards, or pass weights and normals as well."
    )
