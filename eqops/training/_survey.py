"""Reading each case once, and refusing data that would train a wrong model."""

import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch import Tensor

from .. import data
from ..data import Sample
from ._cases import Case, Problems
from ._config import Config
from ._fields import split_type
from ._identity import checksum, fingerprint, signature
from ._queries import reach_of
from ._schema import Moments, Schema, irreps_of, typed_arrays
from ._solver_inputs import special_supports, with_plain_supports
from ._units import check_sizes, check_units, size_of
from ._values import (
    array_name,
    condition_value,
    point_values,
    source_of,
    unit_direction,
    with_directions,
)
from .trust import describe

log = logging.getLogger("eqops")

_BROKEN_SHARE = 0.2  # of the cases tried; an odd one may have an unsteady wake


@dataclass(frozen=True)
class Facts:
    """What the training files stated or showed, which a new file may not."""

    units: dict[str, str]
    lengths: list[str]  # the conditions that are the lengths of the directions of their names
    loads: dict[str, str]
    fluid: str | None  # "unknown" if the cases left it open
    directions: dict[str, tuple[float, ...]]  # those that are the same in every case
    supports: list[str]  # the arrays on sliding or moving supports that any case had


class Record(NamedTuple):
    """All that is needed of a case before the first step. It is small."""

    schema: Schema
    moments: Moments
    fingerprint: str
    signature: Tensor
    description: dict[str, Tensor]
    size: float
    reach: float | None  # of the volume around it
    facts: Facts
    conditions: dict[str, float]
    has_normals: bool
    echoes: set[tuple[str, str]]  # inputs that equal a target
    broken: list[str] | None  # symmetries, if they were tried


def read_for_training(case: Case, sample: Sample | None = None) -> tuple[Sample, list[str]]:
    """The case with its directions, and which conditions are their lengths."""
    config, sample = case.config, data.without_specks(case.load(sample))
    if not sample.weights.any() or (sample.pos == sample.pos[0]).all():
        raise ValueError("The shape has collapsed: it has no extent, area or volume.")
    named = {*config.conditions, *(split_type(spec)[0] for spec in config.inputs)}
    sample = with_plain_supports(sample, named)
    present = sample.conditions | sample.fields | sample.cell_fields
    axes = [split_type(spec)[0] for spec in config.directions]
    lengths = [name for name in axes if name in named and name not in present]
    return with_directions(sample, config.directions, lengths), lengths


def examine(
    case: Case, sample: Sample, lengths: list[str], volume: Sample | None, thorough: bool
) -> Record:
    config = case.config
    _check_present(case, sample)
    schema = Schema.unscaled(
        sample,
        config.targets,
        config.inputs,
        config.conditions,
        [*config.directions],
        config.chiral,
    )
    if config.volume_targets:
        if volume is None:
            raise ValueError("A volume target needs the volume. Pass --volume, or --patch.")
        schema = replace(schema, volume_targets=typed_arrays(volume, config.volume_targets))
    told = (*schema.inputs, *schema.conditions)
    sums = {f: checksum(point_values(sample, f.name)) for f in (*told, *schema.targets)}
    fluid = (
        (data.fluid_side(sample) or "unknown") if thorough and sample.faces is not None else None
    )
    stated = stated_units(sample, schema) | (stated_units(volume, schema) if volume else {})
    directions = {name: tuple(vector.tolist()) for name, vector in sample.directions.items()}
    return Record(
        schema,
        schema.moments(sample, volume),
        fingerprint(sample, schema),
        signature(sample, schema),
        describe(sample, schema, tilt=True, placement=True),
        size_of(sample),
        reach_of(sample, volume.pos) if volume else None,
        Facts(stated, lengths, sample.loads, fluid, directions, sorted(special_supports(sample))),
        sample.conditions,
        sample.normals is not None,
        {(a.name, b.name) for a in told for b in schema.targets if sums[a] == sums[b]},
        _broken(sample, schema) if thorough and config.check_symmetry else None,
    )


def stated_units(sample: Sample, schema: Schema) -> dict[str, str]:
    """The units that a case states for its coordinates and for what a run takes from it."""
    fields = (*schema.targets, *schema.inputs, *schema.conditions, *schema.volume_targets)
    names = {name: array_name(sample, name) for name in ("pos", *(f.name for f in fields))}
    return {name: sample.units[own] for name, own in names.items() if sample.units.get(own)}


def check_together(records: Mapping[Case, Record], problems: Problems) -> Facts:
    """Report all that is wrong with any case, or between them."""
    units: dict[str, tuple[str, Case]] = {}
    kinds = [(case, dict(_kinds(record))) for case, record in records.items()]
    usual = {
        name: Counter(found[name] for _, found in kinds).most_common(1)[0][0]
        for name in (kinds[0][1] if kinds else ())
    }
    for case, found in kinds:
        with problems.of(case):
            for name, kind in found.items():
                if kind != usual[name]:
                    other = next(c for c, theirs in kinds if theirs[name] == usual[name])
                    raise ValueError(
                        f"{name} {kind}, but {usual[name]} in {other}. It must be of one kind in "
                        "every case."
                    )
            for name, unit in records[case].facts.units.items():
                first, other = units.setdefault(name, (unit, case))
                check_units({name: unit}, {name: first}, f"in {other}")
    problems.check()
    check_sizes({case.name: record.size for case, record in records.items() if case.scale != 1})
    each = list(records.values())
    for given, target in set.intersection(*(record.echoes for record in each)):
        raise ValueError(
            f"{given} equals the target {target} in every case, so it is no input. Leave it out."
        )
    _check_symmetry({case: r.broken for case, r in records.items() if r.broken is not None})
    sides = {record.facts.fluid for record in each} - {None}
    return Facts(
        {name: unit for name, (unit, _) in units.items()},
        each[0].facts.lengths,
        each[0].facts.loads if all(r.facts.loads == each[0].facts.loads for r in each) else {},
        "unknown" if len(sides) > 1 else next(iter(sides), None),
        dict(sorted(set.intersection(*(set(r.facts.directions.items()) for r in each)))),
        sorted({name for record in each for name in record.facts.supports}),
    )


def mention_unused(records: Sequence[Record], config: Config) -> None:
    """Say what differs between the cases without the model being told."""
    numbers, vectors = defaultdict(set), defaultdict(set)
    for record in records:
        for name, value in record.conditions.items():
            numbers[name].add(f"{value:.3g}")
        for name, vector in record.facts.directions.items():
            vectors[name].add(vector)
    specs = (*config.conditions, *config.inputs, *config.targets)
    taken = {split_type(spec)[0] for spec in specs}
    axes = {split_type(spec)[0]: value for spec, value in config.directions.items()}
    table = data.read_cases(config.table) if config.table else None
    for name in (name for name, seen in numbers.items() if len(seen) > 1 and name not in taken):
        text = f"{name} differs between cases but is not an input: see --condition {name}."
        if table and not config.conditions and name in next(iter(table.values()))[0]:
            warnings.warn(text, stacklevel=2)
        else:
            log.info(text)
    for name, seen in vectors.items():
        lengths = {f"{sum(x * x for x in vector) ** 0.5:.2g}" for vector in seen}
        if name in axes and len(lengths) > 1 and name not in taken:
            log.info(
                "The length of %s differs but is not an input: see --condition %s.", name, name
            )
        elif len(seen) > 1 and name not in (*axes, *(source_of(*pair) for pair in axes.items())):
            log.info("%s differs between cases but is not used: see --direction %s.", name, name)
    for name, texts in (table.text if table else {}).items():
        if len(set(texts.values())) > 1:
            log.info("%s differs between cases, but is text. To use it, write it as numbers.", name)


def _check_present(case: Case, sample: Sample) -> None:
    config, faults = case.config, []
    targets = {array_name(sample, split_type(spec)[0]) for spec in config.targets}
    checks: list[tuple[Any, str]] = [(condition_value, name) for name in config.conditions]
    checks += [(point_values, split_type(spec)[0]) for spec in (*config.targets, *config.inputs)]
    for spec, value in config.directions.items():
        name = split_type(spec)[0]
        checks.append((unit_direction, name))
        if source_of(name, value) in targets:
            faults.append(
                f"The direction {name} comes from the target {source_of(name, value)}, which a "
                f"new case will not have. Give it as {name}=X,Y,Z, or in a table."
            )
    for check, name in checks:
        try:
            check(sample, name)
        except ValueError as error:
            faults.append(str(error))
    if faults:
        raise ValueError(" ".join(faults))


def _kinds(record: Record) -> list[tuple[str, str]]:
    schema = record.schema
    arrays = [
        (f.name, "is one number" if f.name in schema.numbers else _kind(f))
        for f in (*schema.inputs, *schema.targets)
    ]
    arrays += [(f"In the volume, {f.name}", _kind(f)) for f in schema.volume_targets]
    return arrays + [
        (
            f"The condition {f.name}",
            "is a direction's length" if f.name in record.facts.lengths else "is stated",
        )
        for f in schema.conditions
    ]


def _kind(field: Any) -> str:
    return f"has {field.irreps.dim} component{'s' * (field.irreps.dim > 1)} ({field.type})"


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


def _check_symmetry(tried: Mapping[Case, list[str]]) -> None:
    broken = {case: faults[0] for case, faults in tried.items() if faults}
    if broken and len(broken) >= _BROKEN_SHARE * len(tried):
        case, fault = next(iter(broken.items()))
        raise ValueError(
            f"{len(broken)} of the {len(tried)} cases tried contradict the declared symmetry. "
            f"{case}: {fault}"
        )
