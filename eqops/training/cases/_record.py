"""Checking one training case, and reducing it to a small record."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from ... import data
from ...data import Sample
from ..encoding._fields import name_in
from ..encoding._queries import reach_of
from ..encoding._schema import Moments, Schema, irreps_of, typed_arrays
from ..encoding._values import (
    array_name,
    cleaned,
    condition_value,
    point_values,
    size_of,
    source_of,
    unit_direction,
    with_directions,
)
from ..trust import describe
from ._cases import Case
from ._facts import Facts, Ranges
from ._identity import fingerprint, is_rescaled_copy, signature
from ._solver_inputs import special_supports, with_plain_supports
from ._units import stated_units


class Record(NamedTuple):
    schema: Schema
    moments: Moments
    fingerprint: str
    signature: Tensor
    description: dict[str, Tensor]
    facts: Facts
    ranges: Ranges
    has_normals: bool
    leaks: set[tuple[str, str]]  # each input array that is a copy of a target, and that target
    broken: list[str] | None  # symmetries, if they were tried


def for_training(case: Case, sample: Sample) -> tuple[Sample, list[str]]:
    """A loaded case with its directions, and the conditions that are their lengths."""
    config = case.config
    named = {*config.conditions, *map(name_in, config.inputs)}
    sample = with_plain_supports(cleaned(sample), named)
    absent = named - {*sample.conditions, *sample.fields, *sample.cell_fields}
    lengths = [name for name in map(name_in, config.directions) if name in absent]
    return with_directions(sample, config.directions, lengths), lengths


def examine(
    case: Case, sample: Sample, lengths: list[str], volume: Sample | None, thorough: bool
) -> Record:
    config = case.config
    _check_present(case, sample)
    declared = config.targets, config.inputs, config.conditions, [*config.directions]
    schema = Schema.unscaled(sample, *declared, config.chiral)
    if config.volume_targets:
        if volume is None:
            raise ValueError("A volume target needs the volume. Pass --volume, or --patch.")
        schema = replace(schema, volume_targets=typed_arrays(volume, config.volume_targets))
    fluid = data.fluid_side(sample) or "unknown" if thorough and sample.faces is not None else None
    units = stated_units(sample, schema) | (stated_units(volume, schema) if volume else {})
    directions = {name: tuple(vector.tolist()) for name, vector in sample.directions.items()}
    ranges = Ranges(
        [size_of(sample)] * 2,
        {name: [value] * 2 for name, value in sample.conditions.items()},
        {f.name: [sample.directions[f.name].norm().item()] * 2 for f in schema.directions},
        reach_of(sample, volume.pos) if volume else 0.0,
    )
    return Record(
        schema,
        schema.moments(sample, volume),
        fingerprint(sample, schema),
        signature(sample, schema),
        describe(sample, schema, symmetries=()),
        Facts(units, lengths, sample.loads, fluid, directions, sorted(special_supports(sample))),
        ranges,
        sample.normals is not None,
        _leaks(sample, schema),
        _broken(sample, schema) if thorough and config.check_symmetry else None,
    )


def _check_present(case: Case, sample: Sample) -> None:
    config = case.config
    targets = {array_name(sample, name_in(spec)) for spec in config.targets}
    sources = {name_in(spec): source_of(name_in(spec), x) for spec, x in config.directions.items()}
    faults = [
        f"The direction {name} comes from the target {source}, which a new case will not have. "
        f"Give it as {name}=X,Y,Z, or in a table."
        for name, source in sources.items()
        if source in targets
    ]
    checks: list[tuple[Callable[[Sample, str], Tensor], str]] = [
        *((condition_value, name) for name in config.conditions),
        *((point_values, name_in(spec)) for spec in config.targets + config.inputs),
        *((unit_direction, name) for name in sources),
    ]
    for check, name in checks:
        try:
            check(sample, name)
        except ValueError as error:
            faults.append(str(error))
    if faults:
        raise ValueError(" ".join(faults))


def _leaks(sample: Sample, schema: Schema) -> set[tuple[str, str]]:
    counted = sample.weights > 0
    return {
        (a.name, b.name)
        for a in (*schema.inputs, *schema.conditions)
        for b in schema.targets
        if a.irreps.dim == b.irreps.dim
        and is_rescaled_copy(irreps_of(sample, a)[counted], irreps_of(sample, b)[counted])
    }


def _broken(sample: Sample, schema: Schema) -> list[str]:
    arrays = [f for f in schema.targets if f.name not in schema.numbers]
    found = data.broken_symmetries(
        sample,
        directions=[(unit_direction(sample, f.name), f.irreps) for f in schema.directions],
        inputs=[(irreps_of(sample, f), f.irreps) for f in schema.inputs],
        targets={f.name: (irreps_of(sample, f), f.irreps) for f in arrays},
        chiral=schema.chiral,
    )
    return [f"{fault.symptom} {fault.remedy}" for fault in found]
