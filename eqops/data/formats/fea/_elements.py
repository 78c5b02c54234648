"""Finite elements as VTK's cells."""

from collections.abc import Iterator

import numpy as np
import scipy
from numpy import ndarray

from .._numbers import groups
from ..vtk._data_sets import DataSet, annotate

# VTK's type for each dimension and number of nodes.
CELL_TYPES = {
    1: {2: 3, 3: 4},
    2: {3: 5, 4: 9, 6: 22, 8: 23, 9: 28},
    3: {4: 10, 5: 14, 6: 13, 8: 12, 10: 24, 13: 27, 15: 26, 20: 25},
}
_TRIANGLE, _SQUARE = [(0, 1), (1, 2), (2, 0)], [(0, 1), (1, 2), (2, 3), (3, 0)]
# The edge of each midside node, by the dimension and number of nodes.
EDGES = {
    (2, 6): _TRIANGLE,
    (2, 8): _SQUARE,
    (2, 9): _SQUARE,
    (3, 10): [*_TRIANGLE, (0, 3), (1, 3), (2, 3)],
    (3, 13): [*_SQUARE, (0, 4), (1, 4), (2, 4), (3, 4)],
    (3, 15): [*_TRIANGLE, (3, 4), (4, 5), (5, 3), (0, 3), (1, 4), (2, 5)],
    (3, 20): [*_SQUARE, (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7)],
}


def with_midside_nodes(
    nodes: ndarray, corners: int, dimension: int
) -> Iterator[tuple[int, ndarray, ndarray]]:
    """VTK's type, rows and nodes, for elements whose absent midside nodes are zero.

    An element with none is linear. In one with some, a corner stands in for each that is absent.
    """
    counts = np.where(nodes[:, corners:].any(1), nodes.shape[1], corners)
    if nodes.shape[1] == 9:
        counts -= (counts == 9) & (nodes[:, 8] == 0)
    for rows in groups(counts):
        block = nodes[rows, : counts[rows[0]]]
        if block.shape[1] > corners and not block.all():
            starts = [start for start, _ in EDGES[dimension, block.shape[1]]]
            middles = block[:, corners : corners + len(starts)]
            middles += (middles == 0) * block[:, starts]
        yield CELL_TYPES[dimension][block.shape[1]], rows, block


def in_vtk_order(points: ndarray, code: int, nodes: ndarray) -> ndarray:
    """Cells with their midside nodes sorted to the edges on which they clearly lie.

    Writers differ in that order: Gmsh lists the edges of a Nastran pyramid in its own.
    """
    dimension = 3 if code in CELL_TYPES[3].values() else 2
    if not (edges := EDGES.get((dimension, nodes.shape[1]))):
        return nodes
    places = np.arange(len(edges)) + np.max(edges) + 1
    xyz = points[nodes[:: 1 + len(nodes) // 1000]]
    xyz = xyz / np.sqrt(xyz.var(1).sum(1) + 1e-300)[:, None, None]  # so each cell counts alike
    cost = np.square(xyz[:, edges].mean(2)[:, :, None] - xyz[:, None, places]).sum((0, 3))
    if (cost.argmin(1) == np.arange(len(edges))).all():
        return nodes
    best = scipy.optimize.linear_sum_assignment(cost)
    if cost[best].sum() < 0.137 * cost.trace():
        nodes[:, places] = nodes[:, places[best[1]]]
    return nodes


def as_structure(mesh: DataSet) -> DataSet:
    """A solid that is meshed for a structural analysis has any fluid outside it."""
    return annotate(mesh, fluid="outside") if mesh.GetMaxSpatialDimension() == 3 else mesh
