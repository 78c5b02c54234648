"""Lattices, neighbours and kernels: operators between points and grids."""

from ._distance_kernel import DistanceKernel
from ._integrals import GridToPoints, PointsToGrid
from ._lattice import Lattice
from ._lattice_graph import LatticeGraph, lattice_graph
from ._sparse import Pairs, sparse_product

__all__ = [
    "DistanceKernel",
    "GridToPoints",
    "Lattice",
    "LatticeGraph",
    "Pairs",
    "PointsToGrid",
    "lattice_graph",
    "sparse_product",
]
