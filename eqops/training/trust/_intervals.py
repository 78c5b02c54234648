"""Conformal intervals for the numbers of a whole case: forces, peaks and scalar targets."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..encoding._fields import Field
from ..encoding._schema import Example, Schema, physical_arrays
from ._quantile import COVERAGE

FEWEST_FOR_INTERVALS = 9  # the greatest of nine errors is exceeded one time in ten


class Outcome(NamedTuple):
    """A held-out case, the areas or volumes of its own points, and the model's output."""

    example: Example
    weights: Tensor
    output: Tensor


def amplitude(field: Field, values: Tensor) -> Tensor:
    """How much a field varies over a case: errors are taken to be in proportion to it."""
    x = field.to_irreps(values.detach())
    return (x - x.mean(0)).square().sum(1).mean().sqrt().clamp(min=1e-300)


def misses_of(schema: Schema, outcomes: Sequence[Outcome]) -> dict[str, Tensor]:
    """The errors of numbers, peaks and forces per unit area, with a row for each case."""
    rows = [_misses(schema, *outcome) for outcome in outcomes]
    return {key: torch.stack([row[key] for row in rows]).cpu() for key in rows[0]}


def margin_of(misses: Mapping[str, Tensor], terms: Mapping[str, float]) -> float | None:
    """What a sum of ``misses``, each times a factor, stays under nine times in ten."""
    if not terms.keys() <= misses.keys():
        return None
    sizes = torch.stack([factor * misses[key] for key, factor in terms.items()]).sum(0).abs()
    return sizes.kthvalue(math.ceil(COVERAGE * (len(sizes) + 1))).values.item()


def _misses(schema: Schema, example: Example, weights: Tensor, output: Tensor) -> dict[str, Tensor]:
    sides = schema.split(output, example, len(weights), 0), example.targets
    arrays = [physical_arrays(x[: len(schema.targets)], schema.targets) for x in sides]
    found = {}
    for target in schema.targets:
        predicted, truth = (x[target.name] for x in arrays)
        if target.name in schema.numbers:
            found[f"number/{target.name}"] = (predicted - truth)[0]
            continue
        unit = amplitude(target, predicted)
        peaks = [target.magnitude(x).max() for x in (predicted, truth)]
        found[f"peak/{target.name}"] = (peaks[0] - peaks[1]) / unit
        if example.normals is None or example.directions is None or target.type not in ("0e", "1o"):
            continue
        error = (predicted - truth).view(len(truth), -1) / unit
        traction = -error * example.normals[: len(error)] if target.type == "0e" else error
        along = example.directions[0] @ (weights @ traction / weights.sum())
        for direction, value in zip(schema.directions, along, strict=True):
            found[f"force/{direction.name}/{target.name}"] = value
    return found
