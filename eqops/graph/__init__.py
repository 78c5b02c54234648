"""Lattices, neighbours and kernels: operators between points and grids."""

from .._compute.sparse import Pairs, sparse_product
from ._attention import PointAttention
from ._cloud import PointCloud, check_cloud, check_geometry, check_inputs
from ._deflection import Deflection
from ._descriptor import ShapeDescriptor, Survey
from ._distance_kernel import DistanceKernel
from ._elastic_prior import ElasticPrior
from ._flow_prior import FlowPrior
from ._integrals import GridToPoints, PointsToGrid
from ._interpolation import Interpolation, interpolation
from ._lattice import Lattice
from ._lattice_block import LatticeBlock
from ._lattice_graph import LatticeGraph, lattice_graph
from ._neighbourhoods import Neighbourhoods
from ._pooling import farthest_points, segment_reduce
from ._posed_lattice import PosedLattice, Sites
from ._radius import periodic_pairs, radius_pairs
from ._shape_layers import ShapeNorm, ShapePool
from ._spline import SplineStencil, spline_stencil
from ._steerable import RadiusConv, SteerableGridToPoints, SteerablePointsToGrid
from ._steerable_kernel import SteerableKernel

__all__ = [
    "Deflection",
    "DistanceKernel",
    "ElasticPrior",
    "FlowPrior",
    "GridToPoints",
    "Interpolation",
    "Lattice",
    "LatticeBlock",
    "LatticeGraph",
    "Neighbourhoods",
    "Pairs",
    "PointAttention",
    "PointCloud",
    "PointsToGrid",
    "PosedLattice",
    "RadiusConv",
    "ShapeDescriptor",
    "ShapeNorm",
    "ShapePool",
    "Sites",
    "SplineStencil",
    "SteerableGridToPoints",
    "SteerableKernel",
    "SteerablePointsToGrid",
    "Survey",
    "check_cloud",
    "check_geometry",
    "check_inputs",
    "farthest_points",
    "interpolation",
    "lattice_graph",
    "periodic_pairs",
    "radius_pairs",
    "segment_reduce",
    "sparse_product",
    "spline_stencil",
]
