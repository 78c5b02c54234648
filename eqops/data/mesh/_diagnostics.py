"""Checks on a sample that its shapes and types cannot make."""

import numpy as np
import torch
from torch import Tensor

from .._sample import Sample, as_array, check_field
from ._connectivity import connect
from ._polygons import centre_and_radius

_ROUGHEST = 0.7
_FEWEST_FACES = 400


def _faces(sample: Sample) -> Tensor:
    if sample.faces is None:
        raise ValueError(f"{sample.name or 'The sample'} has no faces. Read it from a mesh file.")
    return sample.faces


def open_edges(sample: Sample) -> int:
    """How many edges have a face on one side only, once coinciding points are joined."""
    radius = centre_and_radius(sample.pos, sample.weights)[1].item()
    return len(connect(as_array(sample.pos), [as_array(_faces(sample)).T], radius)[1].open)


def roughness(sample: Sample, values: Tensor) -> float:
    """How much point values differ along edges, over how much they differ between any two points.

    It is near 0 for a field that the mesh resolves, and near 1 for values in the wrong order.
    """
    check_field(values, "values", len(sample.pos))
    faces = _faces(sample)
    start, end = faces.flatten(), faces.roll(1, 1).flatten()
    values = values.double().reshape(len(values), -1)
    anywhere = end[np.random.default_rng(0).permutation(len(end))]
    near, far = ((values[start] - values[i]).norm(dim=1).nanmean() for i in (end, anywhere))
    return torch.nan_to_num(near / far).item()


def check_alignment(sample: Sample, name: str) -> None:
    """Refuse a point array that is as rough as noise. Coarse meshes cannot tell, and pass."""
    if sample.faces is None or len(sample.faces) < _FEWEST_FACES:
        return
    if (rough := roughness(sample, sample.fields[name])) > _ROUGHEST:
        raise ValueError(
            f"The values of {name!r} do not line up with the points: neighbours differ {rough:.0%} "
            "as much as random pairs. Check that values and mesh are of one case, in one order."
        )
