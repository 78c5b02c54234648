"""Weights, normals and boundary triangles of surface and volume meshes."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ._orientation import connect, enclosing_sign, outward_signs, runs, weld
from ._polygons import (
    centre_and_radius,
    cone_volume,
    in_pieces,
    measure_polygons,
    point_areas,
    point_normals,
    ratio,
    triangulate,
)

Face = Sequence[Sequence[int]]
"""A face of a cell, as the polygons that tile it. Their corners are places in the cell's nodes."""

# VTK's codes for cell types.
POLY_VERTEX, POLY_LINE, TRIANGLE, STRIP, POLYGON, PIXEL, TETRA = 2, 4, 5, 6, 7, 8, 10
CONVEX_POINTS, POLYHEDRON = 41, 42


class Block(NamedTuple):
    """Cells of one shape: their numbers in the mesh, ``(C, n)`` nodes, and common faces.

    A surface cell has one face. The faces of a solid are wound alike, inward or outward.
    """

    cells: ndarray
    nodes: ndarray
    faces: Sequence[Face]


class Layout(NamedTuple):
    """All cells of a mesh, as VTK stores them."""

    nodes: ndarray
    offsets: ndarray
    types: ndarray

    @classmethod
    def of_points(cls, count: int) -> "Layout":
        """A cell for each point, without which ParaView shows nothing of a cloud."""
        return cls.of_blocks([(POLY_VERTEX, np.arange(count)[:, None])])

    @classmethod
    def of_blocks(cls, blocks: Sequence[tuple[int, ndarray]]) -> "Layout":
        """From pairs of a cell type and ``(C, n)`` nodes."""
        rows = [len(nodes) for _, nodes in blocks]
        counts = np.repeat([nodes.shape[1] for _, nodes in blocks], rows)
        return cls(
            np.concatenate([nodes.ravel() for _, nodes in blocks]),
            np.concatenate([[0], counts.cumsum()]),
            np.repeat(np.array([code for code, _ in blocks], np.uint8), rows),
        )


class Mesh(NamedTuple):
    """The cells of the highest ``dimension``, 2 or 3, apart from where their points lie.

    A block of ``polyhedra`` has a row for each face, in any winding, and names the face's cell.
    ``wound`` states that every face of a surface points out of the fluid, as OpenFOAM's do.
    """

    layout: Layout
    blocks: Sequence[Block]
    dimension: int
    polyhedra: Sequence[Block] = ()
    wound: bool = False


class Geometry(NamedTuple):
    weights: ndarray
    normals: ndarray
    faces: ndarray
    cell_sizes: ndarray


class Walls(NamedTuple):
    """The same face of several solid cells. ``sign`` is -1 where it is wound inward."""

    nodes: ndarray
    face: Face
    sign: ndarray


def surface_geometry(points: ndarray, blocks: Sequence[Block], layout: Layout) -> Geometry:
    return measure(points, Mesh(layout, blocks, 2))[0]


def measure(points: ndarray, mesh: Mesh) -> tuple[Geometry, str | None]:
    """A mesh's geometry, and the side that the fluid is on if its winding tells."""
    layout, blocks = mesh.layout, mesh.blocks
    if mesh.dimension == 3:
        return volume_geometry(points, blocks, layout, mesh.polyhedra), None
    points = points - points.mean(0)
    pieces = [(block, corners) for block in blocks for corners in block.faces[0]]
    polygons = [measure_polygons(points, block.nodes[:, corners]) for block, corners in pieces]
    sizes = np.zeros(len(layout.types))
    for (block, _), measured in zip(pieces, polygons, strict=True):
        sizes[block.cells] += measured.area
    weights = point_areas(polygons, len(points))
    centre, radius = centre_and_radius(points, weights)
    labels, edges = connect(points, [block.corners for block in polygons], radius)
    if mesh.wound:
        sign = enclosing_sign(polygons, centre)
        signs = [np.full(len(block.area), sign) for block in polygons]
        fluid = "inside" if sign > 0 else "outside"
    else:
        signs, fluid = outward_signs(points, polygons, edges, centre, radius), None
    normals = point_normals(polygons, signs, labels, radius)
    return Geometry(weights, normals, triangulate(polygons, signs), sizes), fluid


def _cone_volumes(points: ndarray, nodes: ndarray, faces: Sequence[Face], tips: ndarray) -> ndarray:
    """The signed volume of the cones from each row's tip to its faces."""
    volume = np.zeros(len(nodes))
    for rows, xyz in in_pieces(points, nodes):
        xyz -= tips[rows].T[:, None]
        for corners in (corners for face in faces for corners in face):
            volume[rows] += cone_volume(xyz[:, corners])
    return volume


def _unshared(walls: Sequence[Walls], labels: ndarray) -> list[Walls]:
    """Keep the faces that only one cell has."""
    # A sum of random 64-bit numbers names a set of points whatever their order.
    code = np.random.default_rng(0).integers(2**64, size=len(labels), dtype=np.uint64)[labels]
    keys = []
    for wall in walls:
        columns = [code[wall.nodes[:, i]] for i in set().union(*wall.face)]
        for i, j in combinations(range(len(columns)), 2):
            columns[j][columns[j] == columns[i]] = 0  # a collapsed cell repeats a point
        keys.append(np.sum(columns, 0))
    alone = np.zeros(sum(map(len, keys)), bool)
    alone[runs(np.concatenate(keys))[0]] = True
    masks = np.split(alone, np.cumsum([len(key) for key in keys])[:-1])
    return [Walls(w.nodes[m], w.face, w.sign[m]) for w, m in zip(walls, masks, strict=True)]


def _boundary(points: ndarray, walls: Sequence[Walls], radius: float) -> tuple[ndarray, ndarray]:
    """The normals and triangles of the boundary of a solid."""
    walls = _unshared(walls, np.arange(len(points)))
    rings = [w.nodes[:, corners] for w in walls for corners in w.face]
    start = np.concatenate([ring.ravel() for ring in rings])
    end = np.concatenate([np.roll(ring, -1, 1).ravel() for ring in rings])
    if not len(start):
        raise ValueError("Every cell is listed more than once. Remove the duplicate cells.")
    labels = weld(points, start, end, radius)
    walls = _unshared(walls, labels)
    polygons = [measure_polygons(points, w.nodes[:, corners]) for w in walls for corners in w.face]
    signs = [w.sign for w in walls for _ in w.face]
    return point_normals(polygons, signs, labels, radius), triangulate(polygons, signs)


def volume_geometry(
    points: ndarray, blocks: Sequence[Block], layout: Layout, polyhedra: Sequence[Block] = ()
) -> Geometry:
    """Each node takes an equal part of its cells, which stays positive for quadratic ones.

    A block of ``polyhedra`` has a row for each face, in any winding, and names the face's cell.
    """
    points = points - points.mean(0)
    counts = np.diff(layout.offsets)
    sizes, walls = np.zeros(len(counts)), []
    solids = [(block, points[block.nodes[:, 0]]) for block in blocks]
    if polyhedra:
        cell = np.repeat(np.arange(len(counts)), counts)
        sums = np.stack([np.bincount(cell, x[layout.nodes], len(counts)) for x in points.T], 1)
        solids += [(block, sums[block.cells] / counts[block.cells, None]) for block in polyhedra]
    for (cells, nodes, faces), tips in solids:
        volume = _cone_volumes(points, nodes, faces, tips)
        np.add.at(sizes, cells, np.abs(volume))
        sign = np.where(volume < 0, -1, 1)
        walls += [Walls(nodes, face, sign) for face in faces]
    weights = np.bincount(layout.nodes, np.repeat(ratio(sizes, counts), counts), len(points))
    radius = centre_and_radius(points, weights)[1]
    return Geometry(weights, *_boundary(points, walls, radius), sizes)
