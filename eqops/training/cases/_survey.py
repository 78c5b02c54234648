"""Comparing the training cases, and refusing data that would train a wrong model."""

import logging
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import product

import torch

from ... import data
from .._config import Config
from ..encoding._fields import name_in
from ..encoding._values import source_of
from ._cases import Case, Problems
from ._facts import Ranges
from ._identity import is_rescaled_copy
from ._record import Record
from ._units import check_sizes, check_units

log = logging.getLogger("eqops")

_BROKEN_SHARE = 0.2  # of the cases tried; an odd one may have an unsteady wake


def check_together(records: Mapping[Case, Record], problems: Problems, config: Config) -> None:
    """Report all that is wrong with any case, or between them."""
    kinds = {case: _kinds(record) for case, record in records.items()}
    counts = Counter(pair for found in kinds.values() for pair in found.items())
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    units: dict[str, tuple[str, Case]] = {}
    for case, found in kinds.items():
        with problems.of(case):
            for name in (name for name in found if found[name] != usual[name]):
                other = next(c for c in kinds if kinds[c][name] == usual[name])
                raise ValueError(
                    f"{name} {found[name]}, but {usual[name]} in {other}. It must be of one kind "
                    "in every case."
                )
            for name, unit in records[case].facts.units.items():
                first, other = units.setdefault(name, (unit, case))
                check_units({name: unit}, {name: first}, f"in {other}")
    problems.check()
    check_sizes({case.name: r.ranges.size[0] for case, r in records.items() if case.scale != 1})
    if config.check_leaks:
        _check_leaks(list(records.values()))
    _check_symmetry({case: r.broken for case, r in records.items() if r.broken is not None})


def mention_unused(records: Collection[Record], config: Config) -> None:
    """Say what differs between the cases but is not an input."""
    taken = set(map(name_in, config.conditions + config.inputs + config.targets))
    table = data.read_cases(config.table) if config.table else None
    for name, (low, high) in Ranges.spanning([r.ranges for r in records]).conditions.items():
        if f"{low:.3g}" != f"{high:.3g}" and name not in taken:
            text = f"{name} differs between cases but is not an input: see --condition {name}."
            is_column = table and not config.conditions and name in next(iter(table.values()))[0]
            warnings.warn(text, stacklevel=2) if is_column else log.info(text)
    vectors = defaultdict(set)
    for record in records:
        for name, vector in record.facts.directions.items():
            vectors[name].add(vector)
    axes = {name_in(spec): value for spec, value in config.directions.items()}
    for name, seen in vectors.items():
        if name in axes.keys() - taken and len({f"{math.hypot(*x):.2g}" for x in seen}) > 1:
            log.info(f"The length of {name} differs but is not an input: see --condition {name}.")
        elif len(seen) > 1 and name not in (*axes, *map(source_of, axes, axes.values())):
            log.info(f"{name} differs between cases but is not used: see --direction {name}.")
    for name, texts in (table.text if table else {}).items():
        if len(set(texts.values())) > 1:
            log.info(f"{name} differs between cases, but is text. To use it, write it as numbers.")


def _kinds(record: Record) -> dict[str, str]:
    schema, kinds = record.schema, {}
    arrays = {"": [*schema.inputs, *schema.targets], "In the volume, ": schema.volume_targets}
    for place, fields in arrays.items():
        for f in fields:
            width = f.irreps.dim
            kinds[place + f.name] = f"has {width} component{'s' * (width > 1)} ({f.type})"
    for f in schema.conditions:
        is_length = f.name in record.facts.lengths
        kinds[f"The condition {f.name}"] = "is a direction's length" if is_length else "is stated"
    return kinds | dict.fromkeys(schema.numbers, "is one number")


def _check_leaks(records: list[Record]) -> None:
    leaks, schema = set.intersection(*(record.leaks for record in records)), records[0].schema
    for given, target in product(schema.taken, schema.numbers):
        if all(given in record.ranges.conditions for record in records):
            rows = [[r.ranges.conditions[name][:1] for r in records] for name in (given, target)]
            x, y = torch.tensor(rows, dtype=torch.float64)
            if len(y.unique()) > 2 and is_rescaled_copy(x, y):  # any two values lie on a line
                leaks.add((given, target))
    for given, target in sorted(leaks):
        raise ValueError(
            f"{given} equals the target {target} in every case, up to a factor and an offset, so "
            "it gives the answer away. Leave it out. If it is known before a case is solved, set "
            "check_leaks = false."
        )


def _check_symmetry(tried: Mapping[Case, list[str]]) -> None:
    broken = {case: faults[0] for case, faults in tried.items() if faults}
    if broken and len(broken) >= _BROKEN_SHARE * len(tried):
        case, fault = next(iter(broken.items()))
        raise ValueError(
            f"{len(broken)} of the {len(tried)} cases tried contradict the declared symmetry. "
            f"{case}: {fault}"
        )
