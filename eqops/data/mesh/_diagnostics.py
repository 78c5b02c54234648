"""Checks on a sample that its shapes and types cannot make."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .._sample import Sample, as_array, as_field, faces_of
from ._connectivity import Edges, connect
from ._polygons import at_corners, centre_and_radius

_ROUGHEST = 0.7
_FEWEST_FACES = 400


def connectivity(sample: Sample) -> tuple[ndarray, Edges]:
    """A label that the copies of a point share, and the edges of the faces between labels."""
    radius = centre_and_radius(sample.pos, sample.weights)[1].item()
    return connect(as_array(sample.pos), [as_array(faces_of(sample)).T], radius)


def open_edges(sample: Sample) -> int:
    """How many edges have a face on one side only, once coinciding points are joined."""
    return len(connectivity(sample)[1].open)


def roughness(sample: Sample, values: Tensor) -> float:
    """How much point values differ along edges, over how much they differ between any two points.

    It is near 0 for a field that the mesh resolves, and near 1 for values in the wrong order.
    """
    values = as_field(values, "values", len(sample.pos))
    corners = at_corners(values.double().reshape(len(values), -1), faces_of(sample))
    start, end = corners.flatten(0, 1), corners.roll(1, 1).flatten(0, 1)
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(end))).to(end.device)
    near, far = ((start - x).norm(dim=1).nanmean() for x in (end, end.index_select(0, order)))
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
