"""Pointwise layers on irreps, and a ``Sequential`` that checks them."""

from .._constant import Constant
from ._conditioning import Conditioning
from ._copies import irrep_columns
from ._gate import Gate
from ._linear import Linear
from ._mlp import MLP
from ._norm import Norm
from ._quadratic import Quadratic
from ._sequential import Sequential

__all__ = [
    "MLP",
    "Conditioning",
    "Constant",
    "Gate",
    "Linear",
    "Norm",
    "Quadratic",
    "Sequential",
    "irrep_columns",
]
