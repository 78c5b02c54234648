"""Which points of a surface coincide, and which side of each face is outside."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ._polygons import Polygons, dot, joined, ratio

# Every tolerance is a distance or an angle, never a box, so a turned mesh is treated alike.
_WELD_TO_SHAPE = 1.37e-5
_WELD_TO_EDGE = 1.37e-3
_PARALLEL = 0.137
_FLAT = 1.37e-5


class Edges(NamedTuple):
    """Directed edges between point labels. ``pairs`` lie on each other; ``open`` ones are alone."""

    start: ndarray
    end: ndarray
    face: ndarray
    pairs: ndarray
    open: ndarray


def runs(keys: ndarray) -> tuple[ndarray, ndarray]:
    """The indices of the keys that occur once, and the ``(2, P)`` of those that occur twice."""
    order = np.argsort(keys)
    keys = keys[order]
    new = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
    twice = np.flatnonzero(new[:-2] & ~new[1:-1] & new[2:])
    return order[(new[:-1] & new[1:])[: len(order)]], np.stack([order[twice], order[twice + 1]])


def find_edges(corners: Sequence[ndarray], labels: ndarray) -> Edges:
    """The edges of ``(k, F)`` blocks of polygons, less those of faces collapsed to a line."""
    parts, first = [], 0
    for block in corners:
        start = labels[block]
        end = np.roll(start, -1, 0)
        real = start != end
        face = np.broadcast_to(np.arange(first, first + block.shape[1], dtype=np.int32), real.shape)
        if real.all():
            parts.append((start.ravel(), end.ravel(), face.ravel()))
        else:
            real &= real.sum(0) > 2
            parts.append((start[real], end[real], face[real]))
        first += block.shape[1]
    start, end, face = map(joined, zip(*parts, strict=True))
    keys = np.minimum(start, end) * np.int64(len(labels))
    keys += np.maximum(start, end)
    alone, pairs = runs(keys)
    return Edges(start, end, face, pairs, alone)


def _components(first: ndarray, second: ndarray, count: int) -> ndarray:
    """Number the connected components of a graph, in the order of their lowest nodes."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # A search misses the cache at every step, so first merge each node with a lower neighbour.
    nodes = np.arange(count, dtype=np.int32)
    root = nodes.copy()
    root[np.maximum(first, second)] = np.minimum(first, second)
    while not np.array_equal(above := root.take(root), root):
        root = above
    numbers = np.cumsum(root == nodes, dtype=np.int32)
    tree, trees = numbers.take(root) - 1, int(numbers[-1])
    first, second = tree.take(first), tree.take(second)
    apart = first != second
    graph = coo_array((np.ones(apart.sum()), (first[apart], second[apart])), shape=(trees, trees))
    return connected_components(graph, directed=False)[1].take(tree)


def weld(points: ndarray, start: ndarray, end: ndarray, radius: float) -> ndarray:
    """Label every point, with one point's number for all ends of these edges that coincide."""
    from scipy.spatial import KDTree

    ends = np.concatenate([start, end])
    length = np.tile(np.linalg.norm(points[start] - points[end], axis=1), 2)
    degree = np.bincount(ends, minlength=len(points))
    reach = _WELD_TO_EDGE * ratio(np.bincount(ends, length, len(points)), degree)

    loose = np.flatnonzero(degree)
    loose = loose[np.lexsort(points[loose].T)]
    new = np.concatenate([[True], (points[loose[1:]] != points[loose[:-1]]).any(1)])
    distinct = loose[new]
    reach = np.maximum.reduceat(reach[loose], np.flatnonzero(new))
    distance, near = KDTree(points[distinct]).query(
        points[distinct], k=[2, 3, 4], distance_upper_bound=_WELD_TO_SHAPE * radius
    )
    close = distance <= reach[:, None]
    group = _components(close.nonzero()[0], near[close], len(distinct))

    labels = np.arange(len(points), dtype=np.int32)
    labels[loose] = distinct[np.unique(group, return_index=True)[1]][group[new.cumsum() - 1]]
    return labels


def connect(points: ndarray, corners: Sequence[ndarray], radius: float) -> tuple[ndarray, Edges]:
    """The labels and edges of a surface once duplicate points along its open edges are joined."""
    labels = np.arange(len(points), dtype=np.int32)
    edges = find_edges(corners, labels)
    if len(edges.open):
        welded = weld(points, edges.start[edges.open], edges.end[edges.open], radius)
        if (welded != labels).any():
            return welded, find_edges(corners, welded)
    return labels, edges


def _seams(points: ndarray, edges: Edges) -> tuple[ndarray, ndarray]:
    """Pairs of open edges that leave a point side by side, as they do beside a hanging node.

    Also returns whether the two run the same way, which means that their faces disagree.
    """
    from scipy.spatial import KDTree

    start, end = edges.start[edges.open], edges.end[edges.open]
    along = points[end] - points[start]
    along = ratio(along, np.linalg.norm(along, axis=1, keepdims=True))
    rays = np.column_stack([np.concatenate([start, end]), np.concatenate([along, -along])])
    distance, near = KDTree(rays).query(rays, k=3, distance_upper_bound=_PARALLEL)
    coupled = np.isfinite(distance).sum(1) == 2
    couples = near[coupled, :2]
    backward, edge = np.divmod(couples[coupled[couples].all(1)].T, len(start))
    return edges.open[edge], backward[0] == backward[1]


def _agreeing_signs(first: ndarray, second: ndarray, clash: ndarray, count: int) -> ndarray:
    """Signs that make linked faces agree, or zero throughout a patch where none can."""
    side = _components(  # each face appears once for each of its two sides
        np.concatenate([first, first + count]),
        np.concatenate([second + count * clash, second + count * ~clash]),
        2 * count,
    )
    return np.sign(side[count:] - side[:count])


def _firmest_links(first: ndarray, second: ndarray, area: ndarray) -> ndarray:
    """A spanning tree of the links, which cannot contradict itself. It avoids small faces."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    low, high = np.minimum(first, second), np.maximum(first, second)
    links = np.unique(low * np.int64(len(area)) + high, return_index=True)[1]
    smaller = np.minimum(area[low[links]], area[high[links]]) / area.mean()
    links = links[np.argsort(-np.floor(np.log2(smaller + 1.37e-3)), kind="stable")]
    ranks = coo_array((np.arange(len(links)) + 1, (low[links], high[links])), (len(area),) * 2)
    return links[minimum_spanning_tree(ranks).data.astype(int) - 1]


def outward_signs(
    points: ndarray, blocks: Sequence[Polygons], edges: Edges, centre: ndarray, radius: float
) -> list[ndarray]:
    """For each face, 1 if its winding points outward, -1 if inward, and 0 if it has no outside.

    Faces joined along edges form a patch with one orientation. A patch faces the way that gives
    the cone from the shape's centre a positive volume, which for a closed patch is its own volume.
    """
    pairs, clash = edges.pairs, np.equal(*edges.start[edges.pairs])
    if len(edges.open):
        seams, seam_clash = _seams(points, edges)
        pairs, clash = np.concatenate([pairs, seams], 1), np.concatenate([clash, seam_clash])
    first, second = edges.face[pairs]
    area = joined([block.area for block in blocks])
    count = len(area)
    patch, relative = _components(first, second, count), np.ones(count)
    if clash.any():
        relative = _agreeing_signs(first, second, clash, count)
    if not relative.all():
        tree = _firmest_links(first, second, area)
        relative = _agreeing_signs(first[tree], second[tree], clash[tree], count)
    height = joined([dot(b.centre - centre[:, None], b.unit) for b in blocks])
    mean_height = ratio(np.bincount(patch, relative * height * area), np.bincount(patch, area))
    outward = np.sign(mean_height) * (np.abs(mean_height) > _FLAT * radius)
    return np.split(relative * outward[patch], np.cumsum([len(b.area) for b in blocks])[:-1])


def enclosing_sign(blocks: Sequence[Polygons], centre: ndarray) -> int:
    """1 if faces that are wound alike point away from a space that they enclose, or else -1."""
    net = np.linalg.norm(sum(b.unit @ b.area for b in blocks))
    volume = sum(dot(b.centre - centre[:, None], b.unit) @ b.area for b in blocks)
    return 1 if volume > 0 and net < 0.537 * sum(b.area.sum() for b in blocks) else -1
