"""The models that a run can hold, behind one interface."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .. import models
from ..data import Sample
from ._schema import Example, Schema

_CLASSES = {"eqgino": "EqGINO", "steerable": "SteerableGINO"}
_FROM_SCHEMA = ("irreps_in", "irreps_out", "conditions", "directions")


class Network(nn.Module):
    """A point model that takes examples. ``options`` are the keywords of its ``build``."""

    def __init__(
        self, name: str, options: Mapping[str, Any], weighted: bool, schema: Schema
    ) -> None:
        super().__init__()
        self.name, self.options, self.weighted = name, dict(options), weighted
        irreps_in, keywords = schema.irreps_in, dict(options, conditions=len(schema.conditions))
        if name == "eqgino":
            # Its encoder is linear in the features, so it would not see points where they are zero.
            irreps_in = Irreps("0e") + irreps_in
        else:
            keywords["directions"] = str(schema.irreps_directions)
        self.model = _model_class(name).build(irreps_in, schema.irreps_out, **keywords)

    def prepare(self, example: Example) -> Any:
        return self.model.prepare(example.pos, **self._geometry(example))

    def forward(self, example: Example, prepared: Any = None) -> Tensor:
        features = example.features
        if self.name == "eqgino":
            ones = torch.ones_like(example.pos[:, :1], dtype=self.dtype)
            features = ones if features is None else torch.cat([ones, features], 1)
        if prepared is not None:
            return self.model(prepared, features, conditions=example.conditions)
        # Given the points themselves, a model can work through a large case in pieces.
        geometry = self._geometry(example)
        return self.model(example.pos, features, conditions=example.conditions, **geometry)

    def _geometry(self, example: Example) -> dict[str, Tensor | None]:
        uses_normals = self.options.get("normals", False)
        if uses_normals and example.normals is None:
            raise ValueError(
                "This run was trained with surface normals, but the case is a bare point cloud. "
                "Pass a mesh with faces or cells, or train with --option normals=false."
            )
        return {
            "directions": example.directions,
            "weights": example.weights if self.weighted else None,
            "normals": example.normals if uses_normals else None,
        }

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def choose_options(
    name: str, given: Mapping[str, Any], samples: Iterable[Sample], normals: bool
) -> dict[str, Any]:
    """Every keyword of the model's ``build``, so that a run outlives changes to the defaults."""
    model = _model_class(name)
    options = {
        key: parameter.default
        for key, parameter in inspect.signature(model.build).parameters.items()
        if key not in _FROM_SCHEMA
    }
    if unknown := given.keys() - options.keys():
        raise ValueError(
            f"The {name} model has no option {', '.join(sorted(unknown))}. "
            f"Its options are {', '.join(options)}."
        )
    for key, value in given.items():
        default = options[key]
        kind = int | float if type(default) is float else type(default)
        if isinstance(default, int | float) and not isinstance(value, kind):
            raise ValueError(f"The option {key} is {value!r}, but must be a value like {default}.")
    if name == "steerable":
        options["normals"] = normals
        options |= model.settings_for((sample.pos, sample.weights) for sample in samples)
    return options | dict(given)


def _model_class(name: str) -> Any:
    return getattr(models, _CLASSES[name])
