"""Short assemblies of public parts."""

from ._eqfno import EqFNO, rollout
from ._eqgino import EqGINO, EqGINOGeometry
from ._posed import FrameAveraged, Posed

__all__ = [
    "EqFNO",
    "EqGINO",
    "EqGINOGeometry",
    "FrameAveraged",
    "Posed",
    "rollout",
]
