"""Short assemblies of public parts."""

from typing import Any

from ._averaged import FrameAveraged
from ._eqfno import EqFNO
from ._posed import Posed
from ._rollout import rollout
from .eqgino._factory import factory as _eqgino
from .eqgino._geometry import EqGINOGeometry
from .eqgino._model import EqGINO
from .steerable._factory import factory as _steerable
from .steerable._geometry import SteerableGeometry
from .steerable._model import SteerableGINO

FACTORIES: dict[str, Any] = {"steerable": _steerable, "eqgino": _eqgino}

__all__ = [
    "FACTORIES",
    "EqFNO",
    "EqGINO",
    "EqGINOGeometry",
    "FrameAveraged",
    "Posed",
    "SteerableGINO",
    "SteerableGeometry",
    "rollout",
]
