"""Pointwise layers on irreps, and a ``Sequential`` that checks them."""

from .._compute.constant import Constant
from ._conditioning import Conditioning
from ._copies import irrep_columns
from ._embedding import Embedding
from ._gate import Gate
from ._linear import Linear
from ._mlp import MLP
from ._norm import InvariantNorms, Norm
from ._perceptron import Geometric, VectorPerceptron
from ._polynomial import Polynomial
from ._quadratic import Quadratic
from ._sequential import Sequential, SequentialGeometry

__all__ = [
    "MLP",
    "Conditioning",
    "Constant",
    "Embedding",
    "Gate",
    "Geometric",
    "InvariantNorms",
    "Linear",
    "Norm",
    "Polynomial",
    "Quadratic",
    "Sequential",
    "SequentialGeometry",
    "VectorPerceptron",
    "irrep_columns",
]
