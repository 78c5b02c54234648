"""Short assemblies of public parts."""

from ._eqfno import EqFNO, rollout
from ._eqgino import EqGINO
from ._eqgino_geometry import EqGINOGeometry
from ._posed import FrameAveraged, Posed
from ._steerable import SteerableGINO
from ._steerable_geometry import SteerableGeometry

__all__ = [
    "EqFNO",
    "EqGINO",
    "EqGINOGeometry",
    "FrameAveraged",
    "Posed",
    "SteerableGINO",
    "SteerableGeometry",
    "rollout",
]
