"""Short assemblies of public parts."""

from ._eqgino import EqGINO, EqGINOGeometry

__all__ = [
    "EqGINO",
    "EqGINOGeometry",
]
