"""How far to trust a prediction: whether its case is familiar, and bounds on its error."""

from ._bounds import Bounds
from ._describe import describe
from ._reference import Familiarity, Reference

__all__ = ["Bounds", "Familiarity", "Reference", "describe"]
