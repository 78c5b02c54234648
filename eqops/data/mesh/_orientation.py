"""Which side of each face of a surface is outside."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy import ndarray

from ._connectivity import Edges, components, side_by_side, sums

_PARALLEL = 0.137
_FLAT = 1.37e-5
_SHARED_RIM = 0.137
SHALLOW = 0.537
"""A patch encloses nothing if its opening is over this share of its area. A hemisphere has 0.5."""


class Facets(NamedTuple):
    """Each face's area, and its ``(F, 3)`` centre and unit normal as the file winds it.

    Centres are taken from the shape's own.
    """

    area: ndarray
    centre: ndarray
    unit: ndarray

    def cones(self) -> ndarray:
        """Three times the signed volume of the cone from the shape's centre to each face."""
        return self.area * np.einsum("ij,ij->i", self.centre, self.unit)


def _seams(points: ndarray, edges: Edges) -> tuple[ndarray, ndarray]:
    """Pairs of open edges that leave a point side by side, as they do beside a hanging node.

    Also returns whether the two run the same way, which means that their faces disagree.
    """
    start, end = edges.start[edges.open], edges.end[edges.open]
    along = points[end] - points[start]
    along /= np.linalg.norm(along, axis=1, keepdims=True).clip(min=1e-300)
    rays = np.column_stack([np.concatenate([start, end]), np.concatenate([along, -along])])
    distance, near = scipy.spatial.KDTree(rays).query(rays, k=3, distance_upper_bound=_PARALLEL)
    coupled = np.isfinite(distance).sum(1) == 2
    couples = near[coupled, :2]
    backward, edge = np.divmod(couples[coupled[couples].all(1)].T, len(start))
    return edges.open[edge], backward[0] == backward[1]


def _agreeing_signs(first: ndarray, second: ndarray, clash: ndarray, count: int) -> ndarray:
    """Signs that make linked faces agree, or zero throughout a patch where none can."""
    side = components(  # each face appears once for each of its two sides
        np.concatenate([first, first + count]),
        np.concatenate([second + count * clash, second + count * ~clash]),
        2 * count,
    )
    return np.sign(side[count:] - side[:count])


def _firmest_links(first: ndarray, second: ndarray, area: ndarray) -> ndarray:
    """A spanning tree of the links, which cannot contradict itself. It avoids small faces."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    links = np.unique(low * np.int64(len(area)) + high, return_index=True)[1]
    smaller = np.minimum(area[low[links]], area[high[links]]) / area.mean()
    links = links[np.argsort(-np.floor(np.log2(smaller + 1.37e-3)), kind="stable")]
    ranks = scipy.sparse.coo_array(
        (np.arange(len(links)) + 1, (low[links], high[links])), (len(area),) * 2
    )
    return links[scipy.sparse.csgraph.minimum_spanning_tree(ranks).data.astype(int) - 1]


def _patches(
    first: ndarray, second: ndarray, clash: ndarray, area: ndarray
) -> tuple[ndarray, ndarray]:
    """Number the sets of linked pieces, and give signs that make the pieces of each agree."""
    count = len(area)
    signs = _agreeing_signs(first, second, clash, count) if clash.any() else np.ones(count)
    if not signs.all():
        tree = _firmest_links(first, second, area)
        signs = _agreeing_signs(first[tree], second[tree], clash[tree], count)
    return components(first, second, count), signs


def _across_gaps(
    points: ndarray, edges: Edges, patch: ndarray, signs: ndarray, area: ndarray
) -> tuple[ndarray, ndarray]:
    """Join patches that share no points, but whose rims run side by side."""
    start, end = points[edges.start[edges.open]], points[edges.end[edges.open]]
    face, size = edges.face[edges.open], np.bincount(patch, area)
    owner, length = patch[face], np.linalg.norm(end - start, axis=1)
    if (owner == owner[0]).all():
        return patch, signs
    one, other, same_way = side_by_side(start, end, owner)
    agreement = np.where(same_way, -1, 1) * signs[face[one]] * signs[face[other]] * length[one]
    low, high = np.sort([owner[one], owner[other]], 0)
    keys, link = np.unique(low * len(size) + high, return_inverse=True)
    votes, pairs = np.bincount(link, agreement), np.stack(np.divmod(keys, len(size)))
    firm = np.abs(votes) > _SHARED_RIM * np.bincount(owner, length)[pairs].min(0)
    group, flips = _patches(pairs[0, firm], pairs[1, firm], votes[firm] < 0, size)
    return group[patch], signs * flips[patch]


def _open_cones(
    facets: Facets, patch: ndarray, signs: ndarray, rimmed: ndarray, cones: ndarray
) -> ndarray:
    """Correct the cones of open patches, which would depend on where the rest of the shape lies."""
    size = np.bincount(patch, facets.area).clip(min=1e-300)
    opening = sums(patch, facets.unit * (signs * facets.area)[:, None])
    centre = sums(patch, facets.centre * facets.area[:, None]) / size[:, None]
    shallow = rimmed & (np.linalg.norm(opening, axis=1) > SHALLOW * size)
    cones = np.where(rimmed & ~shallow, cones - (centre * opening).sum(1), cones)
    # A shallow patch has no inside of its own. It keeps its winding if the file's can be trusted.
    as_wound = np.bincount(patch, signs * facets.area) / size
    sense, used = cones @ as_wound / size.sum(), size > _FLAT * size.sum()
    consistent = (np.abs(as_wound) > 1 - _FLAT) & (shallow | (cones * as_wound * sense >= 0))
    if consistent[used].all() and 2 * len(size) <= len(patch):
        return np.where(shallow, sense * as_wound * size, cones)
    return cones


def outward_signs(points: ndarray, facets: Facets, edges: Edges, radius: float) -> ndarray:
    """For each face, 1 if its winding points outward, -1 if inward, and 0 if it has no outside.

    Faces joined along edges or across narrow gaps form a patch with one orientation. It faces away
    from the volume that it encloses.
    """
    pairs, clash = edges.pairs, np.equal(*edges.start.take(edges.pairs))
    if len(edges.open):
        seams, seam_clash = _seams(points, edges)
        pairs, clash = np.concatenate([pairs, seams], 1), np.concatenate([clash, seam_clash])
    first, second = edges.face.take(pairs)
    patch, signs = _patches(first, second, clash, facets.area)
    if len(edges.open):
        patch, signs = _across_gaps(points, edges, patch, signs, facets.area)
    cones, size = np.bincount(patch, signs * facets.cones()), np.bincount(patch, facets.area)
    if len(edges.open) and len(size) > 1:
        rimmed = np.bincount(patch[edges.face[edges.open]], minlength=len(size)) > 0
        cones = _open_cones(facets, patch, signs, rimmed, cones)
    return signs * (np.sign(cones) * (np.abs(cones) > _FLAT * radius * size))[patch]


def enclosing_sign(facets: Facets) -> int:
    """1 if faces that are wound alike point away from a space that they enclose, or else -1."""
    deep = np.linalg.norm(facets.area @ facets.unit) < SHALLOW * facets.area.sum()
    return 1 if deep and facets.cones().sum() > 0 else -1
