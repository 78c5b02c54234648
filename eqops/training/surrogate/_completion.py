"""Giving a new case the directions and conditions that a run needs, and noting what it ignores."""

import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from ...data import Sample
from ..cases._facts import LONGEST_TYPED
from ..cases._solver_inputs import special_supports, with_plain_supports
from ..encoding._fields import name_in
from ..encoding._values import cleaned, source_of, with_directions

if TYPE_CHECKING:
    from ._surrogate import Surrogate

log = logging.getLogger("eqops")

# The conditions that force coefficients are taken against.
REFERENCE_NAMES = {
    "speed": r"(?i)(free_?stream|inlet|wind|flow|ref)?[_ ]?(speed|velocity)|(mag)?[uv]_?(inf|ref)?",
    "density": r"(?i)density|rho_?(inf|ref)?",
    "area": r"(?i)(ref(erence)?|frontal)?[_ ]?area|a_?ref",
}


def completed(
    run: "Surrogate", sample: Sample, directions: Mapping[str, Any], conditions: Mapping[str, Any]
) -> Sample:
    numbers = _given_conditions(run, conditions)
    lengths = [name for name in run.facts.lengths if name not in sample.conditions]
    sample = with_directions(cleaned(sample), _axes(run, sample, directions), lengths)
    for name, (low, high) in run.ranges.conditions.items():
        is_needed = name in run.schema.taken or _sets_forces(name)
        if is_needed and low == high and name not in sample.conditions | numbers:
            log.info("Reusing the condition %s=%g, as in every training case.", name, low)
            numbers[name] = low
    inputs = [field.name for field in run.schema.inputs]
    if "fixed" in inputs and (new := special_supports(sample) - set(run.facts.supports)):
        raise ValueError(
            f"Its supports slide or move ({', '.join(sorted(new))}), as none did in training, so "
            "this run would take them to be clamped. Train on such cases."
        )
    fluid = run.facts.fluid if run.facts.fluid != "unknown" else None
    was_stated = run.facts.loads or run.settings.get("fluid")
    if fluid and was_stated and sample.fluid not in (None, fluid):
        raise ValueError(
            f"Its fluid is {sample.fluid}, but the run learned fields for a fluid that is {fluid}. "
            "Train on cases of its kind."
        )
    return replace(
        with_plain_supports(sample, inputs),
        conditions=sample.conditions | numbers,
        units={name: unit for name, unit in sample.units.items() if name not in numbers},
        fluid=sample.fluid or fluid,
    )


def ignored_changes(run: "Surrogate", sample: Sample) -> Iterator[str]:
    """What is no input of the model, although it differs from all that was seen in training."""
    known = {*run.schema.taken, *(field.name for field in run.schema.targets)}
    for name, (low, high) in run.ranges.conditions.items():
        # A column that varied may be a result, or a label.
        matters = _sets_forces(name) or (low == high and "time" not in name.casefold())
        departure = run.ranges.departure(name, sample.conditions.get(name, low))
        if departure and matters and name not in known:
            yield f"{departure}, and is not an input"
    for name in (f.name for f in run.schema.directions if f.name not in run.facts.lengths):
        length, span = sample.directions[name].norm().item(), run.ranges.length(name)
        if span and length >= LONGEST_TYPED and not 0.9 * span[0] <= length <= 1.1 * span[1]:
            yield (
                f"the length of {name} is {length:.4g}, where training had {span[0]:.4g} to "
                f"{span[1]:.4g}, and is not an input"
            )


def check_taken(run: "Surrogate", name: str, value: float) -> None:
    if name not in run.schema.taken and (departure := run.ranges.departure(name, value)):
        raise ValueError(
            f"This run's fields do not depend on {name}, and {departure}. Train again with "
            f"--condition {name}."
        )


def _axes(run: "Surrogate", sample: Sample, directions: Mapping[str, Any]) -> dict[str, Any]:
    given = {name_in(spec): value for spec, value in directions.items()}
    trained = {name_in(spec): value for spec, value in run.settings["directions"].items()}
    _check_known("direction", list(given), list(trained))
    present = sample.directions | sample.fields | sample.cell_fields
    for name, value in trained.items():
        if name in given:
            continue
        source = source_of(name, value)
        if name in sample.directions and source not in present:
            value = f"@{name}"
        elif not source or (source not in present and name in run.facts.directions):
            value = run.facts.directions[name] if source else value
            shown = value if isinstance(value, str) else ",".join(f"{float(x):g}" for x in value)
            log.info("Reusing the direction %s=%s from training.", name, shown)
        given[name] = value
    return given


def _given_conditions(run: "Surrogate", given: Mapping[str, Any]) -> dict[str, float]:
    spare = run.ranges.conditions.keys() & REFERENCE_NAMES.keys() - set(run.schema.taken)
    _check_known("condition", [name for name in given if name not in spare], run.schema.taken)
    for name, value in given.items():
        if not isinstance(value, Real) and getattr(value, "ndim", None) != 0:
            raise ValueError(f"The condition {name} needs a number, as in {name}=1.5.")
        if getattr(value, "requires_grad", False):
            raise ValueError(f"No gradient reaches the condition {name}. Pass a plain number.")
        if name in spare:
            check_taken(run, name, value)
            warnings.warn(
                f"This run was not trained with --condition {name}, so that serves only the force "
                "coefficients, and the fields ignore it.",
                stacklevel=6,
            )
    return {name: float(value) for name, value in given.items()}


def _sets_forces(name: str) -> bool:
    return any(re.fullmatch(REFERENCE_NAMES[kind], name) for kind in ("speed", "density"))


def _check_known(kind: str, given: list[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise ValueError(
            f"This run has no {kind} {', '.join(unknown)}. It takes: {', '.join(known) or 'none'}."
        )
