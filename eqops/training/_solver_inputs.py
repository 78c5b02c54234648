"""What a solver's case says drives it, which a model is told unless the user names other inputs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..data import Sample
from ._cases import Case, Problems
from ._config import Config
from ._fields import split_type

_MARKERS = ["fixed", "loaded"]
_FORCES = "nodal_force"
_MATERIAL = ["youngs_modulus", "poisson_ratio"]
# Arrays that only some decks have: supports that slide, and supports that move.
_SLIDING, _MOVED = "fixed_axes", "prescribed_displacement"


def with_solver_inputs(config: Config, cases: Sequence[Case]) -> Config:
    if config.inputs or config.init:
        return config
    if all(c.path.suffix.lower() == ".frd" if c.path else _is_deck(c.source) for c in cases):
        return _with_deck(config, cases)
    if all(c.path and (c.path.is_dir() or c.path.suffix.lower() == ".foam") for c in cases):
        return _with_free_stream(config, cases[0])
    return config


def _with_free_stream(config: Config, case: Case) -> Config:
    try:
        sample = replace(case, row={}).load()
    except ValueError:  # it is reported with the other cases' problems
        return config
    if "flow" not in sample.directions:
        return config
    declared = config.directions
    has_flow = any(split_type(spec)[0] != "up" for spec in declared)
    return replace(
        config,
        directions=declared if has_flow else {"flow": "@flow"} | declared,
        conditions=config.conditions or ["speed"] * ("speed" in sample.conditions),
    )


def _with_deck(config: Config, cases: Sequence[Case]) -> Config:
    problems, arrays, resultants, materials = Problems(), set(), [], set()
    for case in cases:
        with problems.of(case):
            sample = case.load()
            if not set(_MARKERS) <= sample.fields.keys():
                raise ValueError(
                    "Its supports and loads are not known, so no model could tell what acts on it. "
                    "Put its .inp deck beside it, or name the inputs with --input."
                )
            arrays |= special_supports(sample)
            resultants.append("load" in sample.directions)
            materials.add(tuple(map(sample.conditions.get, _MATERIAL)))
    problems.check()
    columns = zip(_MATERIAL, *materials, strict=True)
    varying = [name for name, *values in columns if len(set(values)) > 1]
    config = replace(config, conditions=list(dict.fromkeys([*config.conditions, *varying])))
    if not all(resultants):  # a torque has none
        return replace(config, inputs=[*_MARKERS, *sorted(arrays), _FORCES])
    return replace(
        config,
        inputs=[*_MARKERS, *sorted(arrays)],
        directions={"load": "@load"} | config.directions,
        conditions=list(dict.fromkeys([*config.conditions, "load_size"])),
    )


def special_supports(sample: Sample) -> set[str]:
    return sample.fields.keys() & {_SLIDING, _MOVED}


def with_plain_supports(sample: Sample, inputs: Collection[str]) -> Sample:
    """Add what the ``inputs`` ask about supports that neither slide nor move."""
    missing = {_SLIDING, _MOVED} & set(inputs) - sample.fields.keys()
    if not missing or "fixed" not in sample.fields:
        return sample
    fixed = sample.fields["fixed"].double().view(-1, 1)
    plain = {
        _SLIDING: fixed * fixed.new_tensor([1, 1, 1, 0, 0, 0]),
        _MOVED: 0 * sample.pos.detach(),
    }
    fields = sample.fields | {name: plain[name] for name in missing}
    return replace(sample, fields=fields, types=sample.types | {_SLIDING: "vtk"})


def _is_deck(source: object) -> bool:
    return isinstance(source, Sample) and {*_MARKERS, _FORCES} <= source.fields.keys()
