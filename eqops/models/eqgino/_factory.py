"""EqGINO as training builds it."""

from collections.abc import Mapping
from typing import Any

from e3nn.o3 import Irreps

from .._options import with_given
from ._model import EqGINO

_FROM_DATA = ("conditions", "constant", "directions")


class _Factory:
    def __call__(
        self,
        irreps_in: Irreps,
        irreps_out: Irreps,
        *,
        conditions: int = 0,
        directions: Irreps | str = "",
        direction_inputs: bool = False,
        **options: Any,
    ) -> EqGINO:
        """Without ``direction_inputs``, directions serve only as in the paper: for the frame."""
        options["directions"] = directions if direction_inputs else None
        model = EqGINO.build(irreps_in, irreps_out, conditions=conditions, constant=True, **options)
        model.as_published = not direction_inputs
        return model

    def options_for(
        self,
        clouds: object,
        inputs: object,
        directions: Mapping[str, Irreps],
        given: Mapping[str, Any],
        *,
        targets: Mapping[str, Irreps] | None = None,
        preset: bool = False,
    ) -> dict[str, Any]:
        """Every option, so that a run outlives changes to the defaults.

        Outside the paper's presets the model is smooth, so that it has shape gradients.
        """
        defaults = {
            k: v for k, v in (EqGINO.build.__kwdefaults__ or {}).items() if k not in _FROM_DATA
        }
        defaults["direction_inputs"] = not preset
        defaults["twice_differentiable"] = not preset and "smooth" not in given
        options = with_given(defaults, given, "eqgino")
        framed = any(Irreps(irreps).lmax for irreps in (targets or {}).values())
        unused = list(directions)[framed:]
        if unused and not (preset or options["direction_inputs"]):
            raise ValueError(
                f"With direction_inputs=false, EqGINO would ignore the direction {unused[0]}. "
                "Leave out the option or the direction."
            )
        return options


factory = _Factory()
