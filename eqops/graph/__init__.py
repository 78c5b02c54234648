"""Lattices, neighbours and kernels: operators between points and grids."""

from ._distance_kernel import DistanceKernel
from ._integrals import GridToPoints, PointsToGrid
from ._lattice import Lattice
from ._lattice_graph import LatticeGraph, lattice_graph
from ._neighbourhoods import Neighbourhoods
from ._pooling import farthest_points, segment_reduce
from ._radius import radius_pairs
from ._sparse import Pairs, sparse_product
from ._steerable import RadiusConv, SteerableGridToPoints, SteerablePointsToGrid
from ._steerable_kernel import SteerableKernel

__all__ = [
    "DistanceKernel",
    "GridToPoints",
    "Lattice",
    "LatticeGraph",
    "Neighbourhoods",
    "Pairs",
    "PointsToGrid",
    "RadiusConv",
    "SteerableGridToPoints",
    "SteerableKernel",
    "SteerablePointsToGrid",
    "farthest_points",
    "lattice_graph",
    "radius_pairs",
    "segment_reduce",
    "sparse_product",
]
