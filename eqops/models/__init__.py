"""Short assemblies of public parts."""

from ._eqfno import EqFNO, rollout
from ._posed import FrameAveraged, Posed
from .eqgino._geometry import EqGINOGeometry
from .eqgino._model import EqGINO
from .steerable._geometry import SteerableGeometry
from .steerable._model import SteerableGINO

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
