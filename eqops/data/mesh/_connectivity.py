"""Which points of a surface coincide, and which edges meet. None of it has a gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy import ndarray

# Every tolerance is a distance or an angle, never a box, so a rotated mesh is treated alike.
_WELD_TO_SHAPE = 1.37e-5
_WELD_TO_EDGE = 1.37e-3
_GAP_TO_EDGE = 0.237
_ALIGNED = 0.763


class Edges(NamedTuple):
    """Directed edges between point labels. ``pairs`` lie on each other; ``open`` ones are alone."""

    start: ndarray
    end: ndarray
    face: ndarray
    pairs: ndarray
    open: ndarray


def joined(parts: Sequence[ndarray]) -> ndarray:
    """``np.concatenate``, without a copy if there is one part."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def sums(group: ndarray, rows: ndarray, count: int = 0) -> ndarray:
    """Add up the ``(n, 3)`` rows of each group."""
    return np.stack([np.bincount(group, column, count) for column in rows.T], 1)


def _firsts(ordered: ndarray) -> ndarray:
    """Marks where each run of equal keys starts, and the end."""
    return np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])


def occurs_once(hashes: ndarray) -> ndarray:
    """Marks the random 64-bit keys that have no twin. They are few, so a table narrows them."""
    ordered = np.sort(hashes)
    new, bits = _firsts(ordered), len(hashes).bit_length()
    single, table = ordered[new[:-1] & new[1:]], np.zeros(2**bits, bool)
    table[single >> 64 - bits] = True
    marks = table.take((hashes >> 64 - bits).view(np.int64))
    marks[marks] = np.isin(hashes[marks], single)
    return marks


def _singles_and_pairs(keys: ndarray) -> tuple[ndarray, ndarray]:
    """The indices of the keys that occur once, and the ``(2, P)`` of those that occur twice."""
    bits = len(keys).bit_length()
    if keys.max(initial=0) < 2 ** (63 - bits):  # sorting is several times faster than argsort
        order = keys << bits | np.arange(len(keys))
        order.sort()
        new = _firsts(order >> bits)
        order &= 2**bits - 1
    else:
        order = np.argsort(keys)
        new = _firsts(keys[order])
    twice = np.flatnonzero(new[:-2] & ~new[1:-1] & new[2:])
    return order[(new[:-1] & new[1:])[: len(order)]], np.stack([order[twice], order[twice + 1]])


def find_edges(corners: Sequence[ndarray], labels: ndarray) -> Edges:
    """The edges of ``(k, F)`` blocks of polygons, less those of faces collapsed to a line."""
    parts, first = [], 0
    for block in corners:
        start = labels.take(block)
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
    keys = np.minimum(start, end, dtype=np.int64) * len(labels) + np.maximum(start, end)
    alone, pairs = _singles_and_pairs(keys)
    return Edges(start, end, face, pairs, alone)


def components(first: ndarray, second: ndarray, count: int) -> ndarray:
    """Number the connected components of a graph, in the order of their lowest nodes.

    Each node joins its lowest neighbour, and the resulting trees are the nodes of a smaller graph.
    On meshes that is several times faster than SciPy's search.
    """
    nodes = np.arange(count)
    if not len(first):
        return nodes
    root = nodes.copy()
    np.minimum.at(root, np.maximum(first, second), np.minimum(first, second, dtype=root.dtype))
    while not np.array_equal(above := root.take(root), root):
        root = above
    numbers = np.cumsum(root == nodes)
    tree = numbers.take(root) - 1
    first, second = tree.take(first), tree.take(second)
    apart = np.flatnonzero(first != second)
    return components(first.take(apart), second.take(apart), numbers[-1]).take(tree)


def weld(points: ndarray, start: ndarray, end: ndarray, radius: float) -> ndarray:
    """Label every point, with one point's number for all ends of these edges that coincide."""
    ends = np.concatenate([start, end])
    length = np.tile(np.linalg.norm(points[start] - points[end], axis=1), 2)
    degree = np.bincount(ends, minlength=len(points))
    reach = _WELD_TO_EDGE * np.bincount(ends, length, len(points)) / np.maximum(degree, 1)

    loose = np.flatnonzero(degree)
    loose = loose[np.lexsort(points[loose].T)]
    new = np.concatenate([[True], (points[loose[1:]] != points[loose[:-1]]).any(1)])
    distinct = loose[new]
    reach = np.maximum.reduceat(reach[loose], np.flatnonzero(new))
    distance, near = scipy.spatial.KDTree(points[distinct]).query(
        points[distinct], k=[2, 3, 4], distance_upper_bound=_WELD_TO_SHAPE * radius
    )
    close = distance <= reach[:, None]
    group = components(close.nonzero()[0], near[close], len(distinct))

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


def side_by_side(start: ndarray, end: ndarray, group: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Pairs of segments ``(n, 3)`` from different groups that run beside each other.

    Such are the rims of parts that were meshed apart. Each segment is first in at most one pair.
    Also returns whether the two run the same way.
    """
    middle, length = (start + end) / 2, np.linalg.norm(end - start, axis=1)
    along = (end - start) / np.where(length > 0, length, np.inf)[:, None]
    near = scipy.spatial.KDTree(middle).query(middle, k=range(1, min(9, len(middle)) + 1))[1]
    first, rank = np.nonzero(group[near] != group[:, None])
    second = near[first, rank]
    offset = middle[first] - start[second]
    foot = (offset * along[second]).sum(1).clip(0, length[second])
    gap = np.linalg.norm(offset - foot[:, None] * along[second], axis=1)
    cosine = (along[first] * along[second]).sum(1)
    close = gap < _GAP_TO_EDGE * np.maximum(length[first], length[second])
    found = np.flatnonzero(close & (np.abs(cosine) > _ALIGNED))
    found = found[np.unique(first[found], return_index=True)[1]]
    return first[found], second[found], cosine[found] > 0
