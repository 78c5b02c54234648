"""Small meshes with known answers."""

import numpy as np
import pyvista as pv
from scipy.spatial.transform import Rotation
from vtkmodules.vtkFiltersSources import vtkCellTypeSource

from eqops import data

MIRROR = -Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix()
SHIFT = np.array([3.0, -2.0, 5.0])


def torus(around=24, across=12):
    """Points, triangles and true normals of a ring, whose inner side faces its own centre."""
    i, j = np.mgrid[:around, :across].reshape(2, -1)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    spine = np.stack([np.cos(u), np.sin(u), 0 * u], 1)
    normals = np.cos(v)[:, None] * spine + np.sin(v)[:, None] * [0, 0, 1]
    a, b, c, d = (
        (i + di) % around * across + (j + dj) % across
        for di, dj in [(0, 0), (1, 0), (1, 1), (0, 1)]
    )
    return spine + 0.4 * normals, np.r_[np.c_[a, b, c], np.c_[a, c, d]], normals


def scrambled(triangles, seed=0):
    """The same triangles, each with its corners in a random order."""
    return np.random.default_rng(seed).permuted(triangles, axis=1)


def subdivided(points, triangles, chosen):
    """Split the chosen triangles in four. Their neighbours are left with hanging nodes."""
    old = triangles[chosen]
    ends = np.sort(np.stack([old, np.roll(old, -1, 1)], -1), -1).reshape(-1, 2)
    ends, edge = np.unique(ends, axis=0, return_inverse=True)
    middles = edge.reshape(-1, 3) + len(points)
    corners = [np.c_[old[:, i], middles[:, i], middles[:, i - 1]] for i in range(3)]
    return np.r_[points, points[ends].mean(1)], np.vstack([triangles[~chosen], middles, *corners])


def box(level=0):
    """The surface of the box from the origin to (1, 2, 3), in quadrilaterals."""
    return pv.Box((0, 1, 0, 2, 0, 3), level=level)


def surface(mesh, **rest):
    return data.Sample.from_triangles(mesh.points, mesh.triangulate().regular_faces, **rest)


def through_file(mesh, folder, suffix=None):
    path = folder / f"mesh{suffix or ('.vtp' if isinstance(mesh, pv.PolyData) else '.vtu')}"
    mesh.save(path)
    return data.read(path)


def block_of(cell_type):
    """The cube from the origin to (2, 2, 2), filled with cells of one type."""
    if cell_type == pv.CellType.VOXEL:
        return pv.ImageData(dimensions=(3, 3, 3)).cast_to_unstructured_grid()
    source = vtkCellTypeSource()
    source.SetCellType(cell_type)
    source.SetBlocksDimensions(2, 2, 2)
    source.SetOutputPrecision(1)
    source.Update()
    return pv.wrap(source.GetOutput())
