"""The numbers that an engineer takes from a case's fields: forces, coefficients and peaks."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ..data import Sample
from ._experience import amplitude
from ._forces import Forces
from ._surrogate import Surrogate


class Quantity(NamedTuple):
    value: float
    margin: float | None = None  # the half width of the interval that holds nine truths in ten
    place: tuple[float, ...] = ()


@torch.no_grad()
def peaks(
    surrogate: Surrogate, sample: Sample, fields: Mapping[str, Tensor]
) -> dict[str, Quantity]:
    """Each target that is a number, and each field's greatest value with its place."""
    found, counted = {}, sample.weights > 0
    for field in surrogate.schema.targets:
        name, values = field.name, fields[field.name]
        if name in surrogate.schema.numbers:
            margin = surrogate.margin({f"number/{name}": 1})
            found[name] = Quantity(values.flatten()[0].item(), margin)
            continue
        value, row = field.magnitude(values[counted]).max(0)
        margin = surrogate.margin({f"peak/{name}": amplitude(field, values[counted]).item()})
        found[f"{name}_max"] = Quantity(value.item(), margin, (*sample.pos[counted][row].tolist(),))
    return found


@torch.no_grad()
def loads(
    surrogate: Surrogate, sample: Sample, fields: Mapping[str, Tensor], forces: Forces
) -> tuple[dict[str, Quantity], list[str]]:
    """The coefficients and the force, and the reason for each that cannot be given."""
    found: dict[str, Quantity] = {}
    reasons, arguments = [], (surrogate, sample, fields)
    kinds = {"drag": {"flow"}, "lift": {"flow", "up"}}
    for kind in [*(k for k, axes in kinds.items() if axes <= sample.directions.keys()), "force"]:
        try:
            if kind == "force":
                parts = zip("xyz", forces.force(*arguments).tolist(), strict=True)
                found |= {f"force_{axis}": Quantity(value) for axis, value in parts}
            else:
                value = forces.coefficient(kind, *arguments).item()
                found[kind] = Quantity(value, forces.margin(kind, *arguments))
        except ValueError as error:
            reasons.append(str(error))
    return found, list(dict.fromkeys(reasons))
