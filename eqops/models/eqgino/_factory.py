"""EqGINO as training builds it."""

from collections.abc import Mapping
from typing import Any

from e3nn.o3 import Irreps

from .._options import with_given
from ._model import EqGINO

_FROM_DATA = ("conditions", "constant")


class _Factory:
    def __call__(
        self,
        irreps_in: Irreps,
        irreps_out: Irreps,
        *,
        conditions: int = 0,
        directions: Irreps | str = "",
        **options: Any,
    ) -> EqGINO:
        return EqGINO.build(irreps_in, irreps_out, conditions=conditions, constant=True, **options)

    def options_for(
        self, clouds: object, inputs: object, directions: object, given: Mapping[str, Any], **_: Any
    ) -> dict[str, Any]:
        """Every option, so that a run outlives changes to the defaults."""
        defaults = EqGINO.build.__kwdefaults__ or {}
        return with_given(
            {k: v for k, v in defaults.items() if k not in _FROM_DATA}, given, "eqgino"
        )


factory = _Factory()
