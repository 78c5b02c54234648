"""The former place of :mod:`eqops._interface`."""

from .._interface import ANY, POINT_KEYWORDS, interface, layer_irreps

__all__ = ["ANY", "POINT_KEYWORDS", "interface", "layer_irreps"]
