"""Specks: tiny pieces and stray points far from a shape, as scans and exports leave behind."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy
import torch
from numpy import ndarray
from torch import Tensor

from .._derived import Derived
from .._sample import Sample, as_array, with_derived
from ._connectivity import components
from ._geometry import indices
from ._polygons import add_up, centre_and_radius

_SIZE = 0.0237, 0.0373  # a piece's length over the whole's, from speck to part
_GAP = 0.237, 0.437  # in root mean square radii, from near to far
_LITTLE, _FEW = 0.0137, 0.0537
_NEIGHBOURS, _LINK = 16, 2.37


def without_specks(sample: Sample) -> Sample:
    """The sample with no weight on tiny pieces or stray points that lie far from the rest.

    A speck is a separate piece under 2.4% of the whole in length (0.056% in area), and more than
    0.44 root mean square radii beyond its outline. Its weight fades in smoothly up to 3.7%, and
    within 0.24 radii. Parts that are larger, nearer or attached keep their weights, and a sample
    with no specks is returned as it is. No point is removed.

    Examples
    --------
    >>> sphere = torch.nn.functional.normalize(torch.randn(200, 3))
    >>> cloud = Sample(torch.cat([sphere, torch.tensor([[9.0, 0, 0]])]))
    >>> weights = without_specks(cloud).weights
    >>> weights[-1].item(), torch.allclose(weights[:-1], Sample(sphere).weights)
    (0.0, True)
    """
    if _weights(sample) is sample.weights:
        return sample
    return with_derived(sample, Derived(partial(_moved, sample), sample.pos), ["weights"])


def _moved(sample: Sample, pos: Tensor) -> dict[str, Any]:
    return {"weights": _weights(replace(sample, pos=pos))}


def _weights(sample: Sample) -> Tensor:
    pos, weights, cells = sample.pos, sample.weights, sample.cells
    if cells is not None and cells.dimension:
        nodes, offsets, sizes = map(as_array, (cells.nodes, cells.offsets, cells.sizes))
        counts = np.diff(offsets)
        real, first = (
            (sizes > 0).repeat(counts),
            nodes.take(offsets[:-1], mode="clip").repeat(counts),
        )
        fade = _fade(pos, weights, components(nodes[real], first[real], len(pos)), cells.dimension)
    elif sample.faces is not None:
        faces = as_array(sample.faces)
        fade = _fade(pos, weights, components(faces[:, :2].ravel(), faces[:, 1:].ravel(), len(pos)))
    elif sample.is_given("weights"):
        fade = _fade(pos, weights, _clusters(as_array(pos))[0])
    else:
        # A stray point's estimated weight is huge, and says nothing of its size.
        piece, stray = _clusters(as_array(pos))
        trusted = _estimated(pos, indices(~stray, pos).bool()) if stray.any() else weights
        fade = _fade(pos, trusted, piece, suspects=stray)
        return weights if fade is None else _estimated(pos, fade > 0) * fade
    return weights if fade is None else weights * fade


def _estimated(pos: Tensor, kept: Tensor) -> Tensor:
    return pos.new_zeros(len(pos)).masked_scatter(kept, Sample(pos[kept]).weights)


def _clusters(points: ndarray) -> tuple[ndarray, ndarray]:
    """Number the pieces of a cloud, and mark the points of those too sparse to have a shape."""
    rows = np.ascontiguousarray(points).view("V24")[:, 0]
    _, first, place = np.unique(rows, return_index=True, return_inverse=True)
    points, count = points[first], len(first)
    if count <= 2 * _NEIGHBOURS:
        return np.zeros(len(place), int), np.zeros(len(place), bool)
    tree = scipy.spatial.KDTree(points, balanced_tree=False, compact_nodes=False)
    order = tree.indices  # which suits the cache
    distance, near = tree.query(points[order], _NEIGHBOURS + 1, workers=torch.get_num_threads())
    reach = np.empty(count)
    reach[order] = distance[:, -1]
    linked = distance <= _LINK * reach[near]
    piece = components(order.repeat(linked.sum(1)), near[linked], count)
    members = np.bincount(piece)
    small = (members < _FEW * count)[piece]
    if not 0 < small.mean() < _FEW:
        return piece[place], np.zeros(len(place), bool)
    radius = np.sqrt(points[~small].var(0).sum())
    sparse = (members <= _NEIGHBOURS) | (np.bincount(piece, reach) > _GAP[1] * radius * members)
    return piece[place], (small & sparse[piece])[place]


def _fade(
    pos: Tensor,
    weights: Tensor,
    pieces: ndarray,
    dimension: int = 2,
    suspects: ndarray | bool = False,
) -> Tensor | None:
    """A factor for each point's weight, or ``None`` if all are 1."""
    if not pieces.any():
        return None
    piece = indices(pieces, pos)
    share = add_up(piece, weights, int(pieces.max()) + 1) / weights.sum()
    points, mass = as_array(pos), as_array(weights)
    tiny = (as_array(share) < _SIZE[1] ** dimension)[pieces] & ((mass > 0) | suspects)
    if mass[tiny].sum() > _LITTLE * mass.sum():  # loose triangles, or grains: most are the shape
        distance = np.linalg.norm(points - mass @ points / mass.sum(), axis=1)
        order = np.argsort(distance)
        inner = order[: np.searchsorted(mass[order].cumsum(), (1 - _LITTLE) * mass.sum()) + 1]
        tiny &= ~np.isin(pieces, pieces[inner])
    if not tiny.any():
        return None
    core = indices(np.flatnonzero(~tiny & (mass > 0)), pos)
    body = pos[core]
    centre, radius = centre_and_radius(body, weights[core])
    rows = np.flatnonzero(tiny)
    distance, near = scipy.spatial.KDTree(as_array(body), balanced_tree=False).query(points[rows])
    order = np.lexsort([distance, pieces[rows]])
    closest = order[np.unique(pieces[rows][order], return_index=True)[1]]
    closest = closest[distance[closest] > _GAP[0] * radius.item()]
    if not len(closest):
        return None
    speck, foot = indices(rows[closest], pos), body[indices(near[closest], pos)]
    gap = torch.maximum(*(_beyond(body, pos[speck], origin) for origin in (centre, foot)))
    size = share[piece[speck]].clamp(min=1e-30) ** (1 / dimension)
    lost = _step(gap / radius, *_GAP) * (1 - _step(size, *_SIZE))
    return (1 - add_up(piece[speck], lost, len(share)))[piece] if lost.any() else None


def _beyond(body: Tensor, points: Tensor, origins: Tensor) -> Tensor:
    """How far points lie past all of ``body``, going from ``origins``.

    The distance to its nearest point would not do: the corners of a large face are far from a bolt
    in the middle of it.
    """
    unit = torch.nn.functional.normalize(points - origins, dim=1)
    pieces = unit.detach().split(1 + 2**22 // len(body))
    farthest = torch.cat([(part @ body.detach().T).argmax(1) for part in pieces])
    return ((points - body[farthest]) * unit).sum(1)


def _step(x: Tensor, low: float, high: float) -> Tensor:
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * (3 - 2 * t)
