"""Weights, normals and boundary triangles of surface and volume meshes.

What joins what is found with NumPy. Every length, area and volume is computed with PyTorch, on the
device of the points and with their gradient.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ._connectivity import connect, joined, occurs_once, weld
from ._orientation import Facets, enclosing_sign, outward_signs
from ._polygons import (
    add_up,
    centre_and_radius,
    cone_volume,
    in_pieces,
    measure_polygons,
    point_normals,
)
from ._triangles import triangulate

Face = Sequence[Sequence[int]]
"""A face of a cell, as the polygons that tile it. Their corners are places in the cell's nodes."""

# VTK's codes for cell types.
POLY_VERTEX, POLY_LINE, TRIANGLE, STRIP, POLYGON, PIXEL, TETRA = 2, 4, 5, 6, 7, 8, 10
CONVEX_POINTS, POLYHEDRON = 41, 42
_TETRA_FACES = [[[0, 1, 3]], [[1, 2, 3]], [[2, 0, 3]], [[0, 2, 1]]]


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
            joined([nodes.ravel() for _, nodes in blocks]),
            np.concatenate([[0], counts.cumsum()]),
            np.repeat(np.array([code for code, _ in blocks], np.uint8), rows),
        )

    def cells(self, sizes: Tensor, dimension: int) -> "Cells":
        nodes, offsets, types = (indices(x, sizes) for x in self)
        return Cells(nodes, offsets, types.byte(), sizes, dimension)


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

    @classmethod
    def of_simplices(cls, nodes: ndarray) -> "Mesh":
        """From ``(C, 3)`` triangles or ``(C, 4)`` tetrahedra."""
        code, faces = (TETRA, _TETRA_FACES) if nodes.shape[1] == 4 else (TRIANGLE, [[[0, 1, 2]]])
        block = Block(np.arange(len(nodes)), nodes, faces)
        return cls(Layout.of_blocks([(code, nodes)]), [block], nodes.shape[1] - 1)


class Cells(NamedTuple):
    """The cells of a mesh. Cell ``i`` has the points ``nodes[offsets[i]:offsets[i + 1]]``.

    ``types`` are VTK's codes. ``sizes`` are areas if ``dimension`` is 2 and volumes if it is 3, and
    zero for cells of a lower dimension.
    """

    nodes: Tensor
    offsets: Tensor
    types: Tensor
    sizes: Tensor
    dimension: int


class Walls(NamedTuple):
    """The same face of several solid cells. ``sign`` is -1 where it is wound inward."""

    nodes: ndarray
    face: Face
    sign: ndarray


def measure(mesh: Mesh, count: int, pos: Tensor) -> dict[str, Any]:
    """A sample's weights, normals, faces and cells, and the fluid's side if the winding tells."""
    if len(pos) != count:
        raise ValueError(
            f"pos has {len(pos)} points, but the sample's mesh has {count}. Build a new sample, "
            "with Sample.from_triangles for example."
        )
    # Products of coordinates keep their digits only near the origin.
    points = pos - pos[int((*mesh.blocks, *mesh.polyhedra)[0].nodes[0, 0])]
    return _surface(points, mesh) if mesh.dimension == 2 else _volume(points, mesh)


def indices(array: ndarray, like: Tensor) -> Tensor:
    """Integers as int64, on the device of ``like``."""
    return torch.from_numpy(np.require(array, np.int64, ["C", "W"])).to(like.device)


def _surface(points: Tensor, mesh: Mesh) -> dict[str, Any]:
    pieces = [(b.cells, b.nodes[:, corners]) for b in mesh.blocks for corners in b.faces[0]]
    polygons = [measure_polygons(points, indices(nodes, points)) for _, nodes in pieces]
    sizes, weights = points.new_zeros(len(mesh.layout.types)), points.new_zeros(len(points))
    for (rows, _), block in zip(pieces, polygons, strict=True):
        sizes.scatter_add_(0, indices(rows, points), block.area)
        weights.scatter_add_(0, block.corners.flatten(), block.shares.flatten())
    centre, radius = centre_and_radius(points, weights)
    plain = points.numpy(force=True)
    labels, edges = connect(plain, [b.corners.numpy(force=True) for b in polygons], radius.item())
    parts = ((b.area, (b.centre - centre[:, None]).T, b.unit.T) for b in polygons)
    facets = Facets(*(joined([x.numpy(force=True) for x in xs]) for xs in zip(*parts, strict=True)))
    if mesh.wound:
        outward = np.full(len(facets.area), enclosing_sign(facets))
        fluid = "inside" if outward[0] > 0 else "outside"
    else:
        outward, fluid = outward_signs(plain, facets, edges, radius.item()), None
    signs = indices(outward, points).split([len(block.area) for block in polygons])
    normals = point_normals(polygons, signs, indices(labels, points), radius)
    faces, cells = triangulate(points, polygons, signs), mesh.layout.cells(sizes, 2)
    return {"weights": weights, "normals": normals, "faces": faces, "cells": cells, "fluid": fluid}


def _cone_volumes(points: Tensor, block: Block, tips: Tensor | None) -> Tensor:
    """The signed volume of the cones to each row's faces, from its tip or its first node."""
    volume = points.new_zeros(len(block.nodes))
    rings = [corners for face in block.faces for corners in face]
    if tips is None:  # a triangle through the tip adds nothing
        rings = [corners for corners in rings if len(corners) > 3 or 0 not in corners]
    for rows, xyz in in_pieces(points, indices(block.nodes, points)):
        nodes = (xyz - (xyz[:, :1] if tips is None else tips[rows].T[:, None])).unbind(1)
        volume[rows] = sum(cone_volume([nodes[i] for i in corners]) for corners in rings)
    return volume


def _unshared(walls: Sequence[Walls], labels: ndarray) -> list[Walls]:
    """Keep the faces that only one cell has, less those collapsed to a line."""
    # A sum of random 64-bit numbers names a set of points whatever their order.
    code = np.random.default_rng(0).integers(2**64, size=len(labels), dtype=np.uint64)[labels]
    keys, real = [], []
    for wall in walls:
        columns = [code.take(wall.nodes[:, i]) for i in set().union(*wall.face)]
        for i, j in combinations(range(len(columns)), 2):
            columns[j][columns[j] == columns[i]] = 0  # a collapsed cell repeats a point
        keys.append(reduce(np.add, columns))
        real.append(sum(column != 0 for column in columns) > 2)
    alone = occurs_once(np.concatenate(keys)) & np.concatenate(real)
    masks = np.split(alone, np.cumsum([len(key) for key in keys])[:-1])
    kept = zip(walls, map(np.flatnonzero, masks), strict=True)
    return [Walls(wall.nodes[rows], wall.face, wall.sign[rows]) for wall, rows in kept]


def _boundary(points: Tensor, walls: Sequence[Walls], radius: Tensor) -> tuple[Tensor, Tensor]:
    """The normals and triangles of the boundary of a solid."""
    walls = _unshared(walls, np.arange(len(points)))
    rings = [w.nodes[:, corners] for w in walls for corners in w.face]
    start = np.concatenate([ring.ravel() for ring in rings])
    end = np.concatenate([np.roll(ring, -1, 1).ravel() for ring in rings])
    if not len(start):
        raise ValueError("Every cell is listed more than once. Remove the duplicate cells.")
    labels = weld(points.numpy(force=True), start, end, radius.item())
    pieces = [(w.nodes[:, c], w.sign) for w in _unshared(walls, labels) for c in w.face]
    polygons = [measure_polygons(points, indices(nodes, points)) for nodes, _ in pieces]
    signs = [indices(sign, points) for _, sign in pieces]
    normals = point_normals(polygons, signs, indices(labels, points), radius)
    return normals, triangulate(points, polygons, signs)


def _volume(points: Tensor, mesh: Mesh) -> dict[str, Any]:
    """Each node takes an equal part of its cells, which stays positive for quadratic ones."""
    nodes, counts = (indices(x, points) for x in (mesh.layout.nodes, np.diff(mesh.layout.offsets)))
    sizes, walls = points.new_zeros(len(counts)), []
    solids: list[tuple[Block, Tensor | None]] = [(block, None) for block in mesh.blocks]
    if mesh.polyhedra:
        cell = torch.repeat_interleave(counts)
        totals = points.new_zeros(len(counts), 3).index_add_(0, cell, points[nodes])
        centres = totals / counts.clamp(min=1)[:, None]
        solids += [(block, centres[indices(block.cells, points)]) for block in mesh.polyhedra]
    for block, tips in solids:
        volume = _cone_volumes(points, block, tips)
        sizes.scatter_add_(0, indices(block.cells, points), volume.abs())
        sign = np.where(volume.numpy(force=True) < 0, -1, 1)
        walls += [Walls(block.nodes, face, sign) for face in block.faces]
    shares = (sizes / counts.clamp(min=1)).repeat_interleave(counts, output_size=len(nodes))
    weights = add_up(nodes, shares, len(points))
    normals, faces = _boundary(points, walls, centre_and_radius(points, weights)[1])
    cells = mesh.layout.cells(sizes, 3)
    return {"weights": weights, "normals": normals, "faces": faces, "cells": cells, "fluid": None}
