"""SteerableGINO as training builds it."""

from collections.abc import Mapping, Sequence
from typing import Any

from e3nn.o3 import Irreps

from ._model import SteerableGINO

_DEFAULTS = {"width": 64, "depth": 3, "channels": 8, "deflection": True}


class _Factory:
    """Builds the model from a run's stored options, and chooses those of a new run."""

    def __call__(
        self,
        irreps_in: Irreps,
        irreps_out: Irreps,
        *,
        conditions: int,
        directions: Irreps,
        **options: Any,
    ) -> SteerableGINO:
        return SteerableGINO.build(
            irreps_in, irreps_out, conditions=conditions, directions=directions, **options
        )

    def options_for(
        self,
        clouds: Sequence[Any],
        inputs: Mapping[str, Irreps],
        directions: Mapping[str, Irreps],
        given: Mapping[str, Any],
        *,
        targets: Mapping[str, Irreps] | None = None,
        preset: bool = False,
    ) -> dict[str, Any]:
        """Every option to store, so that a run outlives changes to the defaults."""
        options: dict[str, Any] = {"normals": all(c.normals is not None for c in clouds)}
        options |= SteerableGINO.settings_for((c.pos, c.weights) for c in clouds) | _DEFAULTS
        for key, value in given.items():
            if key not in options:
                raise ValueError(
                    f"The steerable model has no option {key}. "
                    f"Its options are {', '.join(options)}."
                )
            kinds = (int, float) if type(options[key]) is float else (type(options[key]),)
            if type(value) not in kinds:
                raise ValueError(
                    f"The option {key} is {value!r}, but must be a value like {options[key]}."
                )
        return options | dict(given)


factory = _Factory()
