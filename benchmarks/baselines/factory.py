"""The baselines as ``eqops train --model benchmarks.baselines.factory:factory`` builds them.

The option ``kind`` names one. With ``prior=elastic`` it gets SteerableGINO's elastic prior.
"""

from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from eqops.models import FACTORIES, EqGINO
from eqops.models.steerable._factory import prior_of
from eqops.nn import Linear, irrep_columns
from eqops.nn._copies import copy_of_column

from .egnn import EGNN
from .gino import GINO
from .transolver import Transolver

_KINDS = {"gino": GINO, "transolver": Transolver, "egnn": EGNN}
_OF_PRIOR = ("prior", "fixed", "loaded", "cells", "poisson", "columns", "prior_scale")


class WithPrior(nn.Module):
    """A linear map of the prior's output, plus any ``model`` that reads it after the features."""

    prepare_takes_features = uses_faces = True
    geometry_dtype = torch.float64

    def __init__(self, prior: Any, scale: list[float], model: Any, irreps_out: Irreps) -> None:
        super().__init__()
        self.prior, self.model, self.linear = prior, model, Linear(prior.irreps_out, irreps_out)
        self.register_buffer("scale", torch.tensor(scale)[copy_of_column(prior.irreps_out)])
        for weight in self.linear.weights.values():  # start from the mean of the channels
            nn.init.constant_(weight, 1 / weight.shape[1])

    def prepare(self, pos: Tensor, features: Tensor, *, faces: Any, **geometry: Any) -> Any:
        guess = self.prior(pos, features, faces=faces, **geometry) / self.scale
        if not getattr(self.model, "uses_normals", True):
            del geometry["normals"]
        return guess, self.model and self.model.prepare(pos, **geometry)

    def forward(
        self, pos: Any, features: Tensor, *, conditions: Any = None, **geometry: Any
    ) -> Tensor:
        guess, prepared = (
            self.prepare(pos, features, **geometry) if isinstance(pos, Tensor) else pos
        )
        if self.model is None:
            return self.linear(guess)
        correction = self.model(
            prepared, torch.cat([features, self._seen(guess)], 1), conditions=conditions
        )
        return self.linear(guess) + 0.25 * correction

    def _seen(self, guess: Tensor) -> Tensor:
        """EqGINO takes scalars only."""
        scalars = irrep_columns(self.prior.irreps_out, "0e")[:, 0]
        return guess[:, scalars] if isinstance(self.model, EqGINO) else guess


def factory(
    irreps_in: Irreps,
    irreps_out: Irreps,
    *,
    conditions: int,
    directions: Irreps,
    kind: str,
    **options: Any,
) -> nn.Module:
    prior, own = (
        prior_of(irreps_in, directions, options),
        {k: x for k, x in options.items() if k not in _OF_PRIOR},
    )
    if prior is not None:
        scalars = Irreps(f"{prior.irreps_out.count('0e')}x0e")
        irreps_in = irreps_in + (scalars if kind == "eqgino" else prior.irreps_out)
    model = None
    if kind == "eqgino":
        model = FACTORIES[kind](
            irreps_in, irreps_out, conditions=conditions, directions=directions, **own
        )
    elif kind != "linear":
        model = _KINDS[kind](
            irreps_in, irreps_out, conditions=conditions, directions=directions.num_irreps, **own
        )
    return model if prior is None else WithPrior(prior, options["prior_scale"], model, irreps_out)


def _options_for(
    clouds: Any, inputs: Any, directions: Any, given: Any, **rest: Any
) -> dict[str, Any]:
    options = dict(given)
    if asked := {name: given[name] for name in _OF_PRIOR if name in given}:
        chosen = FACTORIES["steerable"].options_for(clouds, inputs, directions, asked)
        options |= {name: chosen[name] for name in _OF_PRIOR if name in chosen}
    if given["kind"] in _KINDS:
        options["length"] = max((c.pos - c.pos.mean(0)).norm(dim=1).max().item() for c in clouds)
    elif given["kind"] == "eqgino":
        options.setdefault("direction_inputs", True)
    return options


factory.options_for = _options_for  # type: ignore[attr-defined]
