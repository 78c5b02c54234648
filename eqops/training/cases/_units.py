"""Keeping cases in one system of units: refusing a mix, and converting on request."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import torch

from ... import data
from ..._extras import require
from ...data import Sample
from ..encoding._schema import Schema
from ..encoding._values import array_name

# Cases of one study differ in size by far less, and units of length by 10 or more.
_UNIT_GAP = 5.0
_LENGTH_FACTORS = [
    f**sign for f in (10, 12, 25.4, 1 / 0.0254, 100, 304.8, 1e3, 1e6) for sign in (1, -1)
]
_IF_RIGHT = "If the sizes are right, say so with --scale 1."


def check_size(size: float, low: float, high: float) -> None:
    """Refuse a case that seems to be in another unit than the range of a run's cases."""
    if not low / _UNIT_GAP < size < high * _UNIT_GAP:
        raise ValueError(
            f"Its size is {size:.4g}, but the run was trained on sizes from {low:.4g} to "
            f"{high:.4g}, so it seems to have another unit of length. Convert it with, say, "
            f"--scale {_likely_factor((low * high) ** 0.5 / size):.4g}. {_IF_RIGHT}"
        )


def check_sizes(sizes: Mapping[str, float]) -> None:
    """Refuse cases, given by name, whose sizes fall into groups that are far apart."""
    names = sorted(sizes, key=sizes.__getitem__)
    for count, (small, large) in enumerate(pairwise(names), 1):
        if sizes[large] > _UNIT_GAP * sizes[small]:
            odd, usual = sorted([names[count:], names[:count]], key=len)
            a, b = (sizes[group[len(group) // 2]] for group in (odd, usual))
            raise ValueError(
                f"{', '.join(odd[:8])}{' and more' * (len(odd) > 8)}: the size is about {a:.4g}, "
                f"but {b:.4g} in the other cases, so the unit of length seems to differ. Convert "
                f"with, say, --scale '{odd[0]}={_likely_factor(b / a):.4g}', where the name may "
                f"hold wildcards. {_IF_RIGHT}"
            )


def stated_units(sample: Sample, schema: Schema) -> dict[str, str]:
    """The units that a case states for its coordinates and for what a run takes from it."""
    names = ["pos", *schema.taken, *(field.name for field in schema.outputs)]
    return {name: unit for name in names if (unit := sample.units.get(array_name(sample, name)))}


def check_units(stated: Mapping[str, str], known: Mapping[str, str], where: str) -> None:
    for name in stated.keys() & known.keys():
        if not same_unit(stated[name], known[name]):
            raise ValueError(
                f"{name} is in the unit {stated[name]}, but in {known[name]} {where}. Convert it "
                f"with --unit '{name}={known[name]}'."
            )


@cache
def same_unit(a: str, b: str) -> bool:
    if a.replace(" ", "") == b.replace(" ", ""):
        return True
    try:
        return all(abs(convert(x, a, b) - x) < 1e-9 for x in (0.0, 1.0))
    except (ValueError, ImportError):
        return False


def convert(values: Any, source: str, target: str) -> Any:
    if source == target:
        return values
    registry = _registry()
    try:
        a, b = (re.sub(r"(?<=[A-Za-z])(-?\d)\b", r"^\1", unit) for unit in (source, target))
        zero, one = (registry.Quantity(x, a).m_as(b) for x in (0.0, 1.0))
    except Exception as error:  # pint's parser raises many kinds
        raise ValueError(
            f"Cannot convert {source} to {target} ({error}). Export the case again in {target}."
        ) from error
    return (values.double() if torch.is_tensor(values) else values) * (one - zero) + zero


def converted(sample: Sample, units: Mapping[str, str]) -> Sample:
    """The sample with each array or condition that states a unit in the one asked for."""
    asked = {name.casefold(): unit for name, unit in units.items()}
    wanted = {name: asked[name.casefold()] for name in sample.units if name.casefold() in asked}
    if not wanted:
        return sample
    stated = sample.units
    if "pos" in wanted:
        sample = data.rescaled(sample, convert(1.0, stated["pos"], wanted["pos"]))
    groups: Any = {
        group: {
            name: convert(x, stated[name], wanted[name]) if name in wanted else x
            for name, x in getattr(sample, group).items()
        }
        for group in ("fields", "cell_fields", "conditions", "directions")
    }
    return replace(sample, units=stated | wanted, **groups)


def _likely_factor(ratio: float) -> float:
    return min(_LENGTH_FACTORS, key=lambda factor: max(factor / ratio, ratio / factor))


@cache
def _registry() -> Any:
    return require("pint", "train").UnitRegistry()
