"""More points on the large faces of a coarse surface, such as an STL file from CAD."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._derived import Derived
from .._sample import Sample, with_derived
from ._polygons import add_up, centre_and_radius, ratio

# A mesh is fine if under this share of its area is in faces over this many spacings long.
_COARSE_SHARE, _COARSE_LENGTH = 0.0537, 2.37
_MOST_NEW_POINTS = 200_000


def _inner_nodes(parts: int) -> tuple[Tensor, Tensor]:
    """The nodes of a triangle whose sides are cut in ``parts``, less its corners.

    Returns their barycentric coordinates and their shares of the area.
    """
    low, high = torch.combinations(torch.arange(parts + 1), with_replacement=True).T
    steps = torch.stack([low, high - low, parts - high], 1)
    steps = steps[steps.amax(1) < parts].double()
    return steps / parts, ((steps > 0).sum(1) - 1).double() / parts**2


def refine(sample: Sample, spacing: float = 0.137) -> Sample:
    """Add points on large faces, ``spacing`` times the surface's root mean square radius apart.

    A model sums over points, so it cannot see the middle of a large flat face. The sample's own
    points come first, and hand most of their weight to the new ones, whose fields are interpolated.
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
    if faces is None or sample.normals is None or (sample.cells and sample.cells.dimension != 2):
        return sample
    faces = faces[(sample.weights > 0)[faces].any(1)]
    corners = sample.pos[faces]
    sides = corners.roll(1, 1) - corners
    radius = centre_and_radius(sample.pos, sample.weights)[1]
    length = (sides.norm(dim=2).amax(1) / (spacing * radius)).detach()
    vector = torch.linalg.cross(sides[:, 0], sides[:, 1]) / 2
    area = vector.norm(dim=1)
    if area[length > _COARSE_LENGTH].sum() < _COARSE_SHARE * area.sum():
        return sample
    while True:
        parts = length.ceil().clamp(min=1)
        if ((parts + 1) * (parts + 2) / 2 - 3).sum() <= _MOST_NEW_POINTS:
            break
        length = length / 1.37
    if parts.max() == 1:
        return sample
    # A sliver has no reliable normal, and a flat sheet no outside, so those follow their corners.
    sound = (area > 1.37e-3 * sides.square().sum((1, 2))) & sample.normals[faces].any(2).all(1)

    def lumped(shares: Tensor) -> Tensor:
        return add_up(faces, shares.repeat_interleave(3), len(sample.pos))

    weights = [sample.weights * ratio(lumped(area / parts**2), lumped(area))]
    rows, mixes = [], []
    for count in parts[parts > 1].unique().tolist():
        chosen, (nodes, shares) = (parts == count).nonzero()[:, 0], _inner_nodes(int(count))
        rows.append(chosen.repeat_interleave(len(nodes)))
        mixes.append(nodes.to(area).repeat(len(chosen), 1))
        weights.append(torch.outer(area[chosen], shares.to(area)).flatten())
    row, mix = torch.cat(rows), torch.cat(mixes)

    def interpolated(values: Tensor) -> Tensor:
        return torch.einsum("nk,nk...->n...", mix, values[faces[row]].double())

    normals = torch.where(sound[row, None], vector[row], interpolated(sample.normals))
    fields = {name: sample.field(name) for name in sample.cell_fields | sample.fields}
    fine = replace(
        sample,
        pos=torch.cat([sample.pos, interpolated(sample.pos)]),
        weights=torch.cat(weights),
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
