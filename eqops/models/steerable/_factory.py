"""SteerableGINO as training builds it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from e3nn.o3 import Irreps
from torch import nn

from ...graph import ElasticPrior, FlowPrior
from ...nn._copies import copy_of_column
from .._options import with_given
from ._model import SteerableGINO
from ._parts import call

_DEFAULTS = {
    "width": 64,
    "depth": 4,
    "channels": 8,
    "vectors": 1,
    "near": 16,
    "normalize": True,
    "deflection": True,
    "soft_ends": True,
    "smooth": False,
}
# What an absent option means.
_FORMAT_1: dict[str, Any] = {"vectors": 0, "near": 0, "normalize": False, "soft_ends": False}
_SOLID = {"fixed": "fixed", "loaded": "loaded", "cells": 10_000, "poisson": 0.3}
_LOAD_NAMES = "nodal_force", "load", "force", "loaded"  # forces say more than a marker
_CALIBRATION = 5  # shapes from which the prior's typical size is taken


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
        prior = prior_of(irreps_in, directions, options)
        rest = {k: v for k, v in options.items() if k not in (*_SOLID, "prior", "columns")}
        return SteerableGINO.build(
            irreps_in,
            irreps_out,
            conditions=conditions,
            directions=directions,
            prior=prior,
            **_FORMAT_1 | rest,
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
        settings = SteerableGINO.settings_for((c.pos, c.weights) for c in clouds)
        settings["typical_size"] = settings.pop("size")
        normals = all(c.normals is not None for c in clouds)
        axes = sum(directions.values(), Irreps(""))
        loads = [name for name in _LOAD_NAMES if _is_load(name, inputs, axes)]
        solid = _SOLID | {"loaded": loads[0]} if loads else _SOLID
        named = given.keys() & _SOLID.keys() or (
            normals and loads and inputs.get("fixed") == Irreps("0e")
        )
        defaults = {
            "normals": normals,
            **settings,
            **_DEFAULTS,
            **solid,
            "prior": "elastic" if named else "none",
        }
        options = with_given(
            defaults | ({"near": 0} if given.get("smooth") else {}), given, "steerable"
        )
        if options["prior"] == "elastic":
            options["columns"] = _columns(options["fixed"], options["loaded"], inputs, axes)
        elif unused := given.keys() & _SOLID.keys():
            raise ValueError(
                f"The option {min(unused)} is for prior=elastic. Leave one of them out."
            )
        else:
            options = {name: value for name, value in options.items() if name not in _SOLID}
        if clouds[0].features is not None:  # columns past the named inputs, such as a chirality
            spare = clouds[0].features.shape[1] - sum(irreps.dim for irreps in inputs.values())
            inputs = {**inputs, "": Irreps("0o") * spare}
        prior = prior_of(sum(inputs.values(), Irreps("")), axes, options, rough=True)
        return options if prior is None else options | {"prior_scale": _scale(prior, clouds)}


def prior_of(
    irreps_in: Irreps, directions: Irreps, options: Mapping[str, Any], rough: bool = False
) -> nn.Module | None:
    kind = options.get("prior", "none")
    if kind == "elastic":
        fixed, loaded = options["columns"]
        cells = min(options["cells"], 4000) if rough else options["cells"]
        return ElasticPrior(
            irreps_in,
            fixed=fixed,
            loaded=loaded,
            directions=directions,
            cells=cells,
            poisson=options["poisson"],
        )
    if kind == "flow":
        return FlowPrior(directions, resolution=options["resolution"])
    if kind != "none":
        raise ValueError(f"The option prior is {kind!r}, but must be elastic, flow or none.")
    return None


def _is_load(name: str, inputs: Mapping[str, Irreps], directions: Irreps) -> bool:
    kind = inputs.get(name)
    return kind == Irreps("1o") or (kind == Irreps("0e") and directions.count("1o") > 0)


def _columns(
    fixed: str, loaded: str, inputs: Mapping[str, Irreps], directions: Irreps
) -> list[int]:
    if inputs.get(fixed) != Irreps("0e") or not _is_load(loaded, inputs, directions):
        raise ValueError(
            f"The elastic prior needs a scalar input {fixed} that marks the supports, and an input "
            f"{loaded} that holds nodal forces, or marks where a declared direction acts. The "
            f"inputs are: {', '.join(inputs) or 'none'}. Name them with the options fixed "
            "and loaded."
        )
    starts = np.cumsum([0, *(irreps.dim for irreps in inputs.values())]).tolist()
    return [starts[list(inputs).index(name)] for name in (fixed, loaded)]


@torch.no_grad()
def _scale(prior: Any, clouds: Sequence[Any]) -> list[float]:
    """The typical root mean square of each of the prior's channels."""
    copy, sizes = copy_of_column(prior.irreps_out), []
    for cloud in list(clouds)[:_CALIBRATION]:
        offered = {name: getattr(cloud, name, None) for name in prior.keywords}
        guess = call(
            prior, cloud.pos, cloud.features if prior.irreps_in else None, offered
        ).double()
        squares = (cloud.weights / cloud.weights.sum()).double() @ guess.square()
        sizes.append((copy.bincount(squares.cpu()) / copy.bincount()).sqrt())
    return [float(f"{size:.3g}") or 1.0 for size in torch.stack(sizes).median(0).values]


factory = _Factory()
