"""A case's arrays, conditions and directions by name, checked."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ... import data
from ..._checks import check_finite
from ...data import Sample
from ...data.mesh._polygons import centre_and_radius
from ._fields import name_in


def cleaned(sample: Sample) -> Sample:
    sample = data.without_specks(sample)
    if not sample.weights.any() or (sample.pos == sample.pos[0]).all():
        raise ValueError("The shape has collapsed: it has no extent, area or volume.")
    return sample


def size_of(sample: Sample) -> float:
    """The root mean square distance of the shape from its centre."""
    return centre_and_radius(sample.pos, sample.weights)[1].item()


def array_name(sample: Sample, name: str) -> str:
    """The sample's own spelling of an array's name."""
    alike = [key for key in sample.fields | sample.cell_fields if key.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def is_number(sample: Sample, name: str) -> bool:
    """Whether ``name`` is one number for the case, and not an array."""
    return name in sample.conditions and name not in sample.fields | sample.cell_fields


def point_values(sample: Sample, name: str) -> Tensor:
    """A finite float64 array on the points. A condition is spread over them."""
    if is_number(sample, name):
        return condition_value(sample, name).expand(len(sample.pos), 1)
    values = sample.field(name).double()
    if not values.detach().sum().isfinite():  # a point without weight may hold anything
        values = values.index_fill(0, (sample.weights == 0).nonzero()[:, 0], 0)
        check_finite(values, name)
    return values


def condition_value(sample: Sample, name: str) -> Tensor:
    if name not in sample.conditions:
        raise ValueError(
            f"The condition {name} is missing (present: {', '.join(sample.conditions) or 'none'}). "
            f"Give it in a table, in the file or, to predict, as {name}=VALUE."
        )
    value = sample.pos.new_tensor([[sample.conditions[name]]])
    check_finite(value, f"The condition {name}")
    return value


def unit_direction(sample: Sample, name: str) -> Tensor:
    if name not in sample.directions:
        raise ValueError(
            f"The direction {name} is missing (present: {', '.join(sample.directions) or 'none'}). "
            f"Give it as {name}=X,Y,Z or {name}=@ARRAY."
        )
    vector = sample.directions[name].to(sample.pos.device, torch.float64)
    if not 0 < vector.norm() < torch.inf:
        raise ValueError(
            f"The direction {name} is {vector.tolist()}, which points nowhere. "
            "Give a finite vector that is not zero."
        )
    return vector / vector.norm()


def with_directions(
    sample: Sample, directions: Mapping[str, Any], lengths: Collection[str] = ()
) -> Sample:
    """Set directions from three numbers, from ``"X,Y,Z"`` or from ``"@ARRAY"``.

    The length of each that is named in ``lengths`` becomes the condition of its name.
    """
    found = {name_in(spec): _direction(sample, name_in(spec), x) for spec, x in directions.items()}
    numbers = {name: found[name].norm().item() for name in lengths}
    return replace(
        sample, directions=sample.directions | found, conditions=sample.conditions | numbers
    )


def source_of(name: str, direction: Any) -> str | None:
    """The array or columns that a direction is read from, if it differs from case to case."""
    is_read = isinstance(direction, str) and direction.startswith("@")
    return (direction[1:] or name) if is_read else None


def _direction(sample: Sample, name: str, value: Any) -> Tensor:
    if array := source_of(name, value):
        return _array_direction(sample, name, array)
    if isinstance(value, Tensor) and value.shape == (3,):
        return value.double()
    try:
        parts = value.strip("()[] ").split(",") if isinstance(value, str) else value
        x, y, z = map(float, parts)
    except (TypeError, ValueError):
        raise ValueError(
            f"The direction {name} is {value!r}. Write it as {name}=X,Y,Z or {name}=@ARRAY."
        ) from None
    return sample.pos.new_tensor([x, y, z])


def _array_direction(sample: Sample, name: str, array: str) -> Tensor:
    if array in sample.directions:
        return sample.directions[array]
    arrays = sample.cell_fields | sample.fields
    vectors = [key for key, values in arrays.items() if values.shape[1:] == (3,)]
    if array not in vectors:
        raise ValueError(
            f"The direction {name} comes from {array!r}, which is not among the vectors here "
            f"({', '.join([*sample.directions, *vectors]) or 'none'}). Add it to the file or to a "
            f"table, or give {name}=X,Y,Z."
        )
    values = arrays[array].double()
    if array in sample.fields:
        values = values[sample.weights > 0]
    if values.mean(0).norm() < 1e-3 * values.norm(dim=1).mean():
        raise ValueError(f"The vectors of {array!r} cancel, so they give {name} no direction.")
    return values.mean(0)
