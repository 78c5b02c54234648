"""Lattices, neighbours and kernels: operators between points and grids."""

from ._lattice import Lattice
from ._sparse import Pairs, sparse_product

__all__ = [
    "Lattice",
    "Pairs",
    "sparse_product",
]
