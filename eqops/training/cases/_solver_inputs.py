"""The boundary conditions in a solver's files, which are the default inputs."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ...data import Sample
from .._config import Config
from ..encoding._fields import name_in
from ._cases import Case
from ._processes import Processes

_MARKERS = ["fixed", "loaded"]
_FORCES = "nodal_force"
_MATERIAL = ["youngs_modulus", "poisson_ratio"]
# Arrays that only some decks have: supports that slide, and supports that move.
_SLIDING, _MOVED = "fixed_axes", "prescribed_displacement"


def with_solver_inputs(
    config: Config, cases: Sequence[Case], read: Callable[[Case], Sample], processes: Processes
) -> Config:
    if config.inputs or config.init:
        return config
    if all(c.path.suffix.lower() == ".frd" if c.path else _is_deck(c.source) for c in cases):
        decks, problems = processes.map(lambda _, c: _Deck.of(c.load(read(c))), cases, "Reading")
        problems.check()
        return _with_decks(config, decks.values())
    if all(c.path and (c.path.is_dir() or c.path.suffix.lower() == ".foam") for c in cases):
        with suppress(ValueError):  # it is reported with the other cases' problems
            return _with_free_stream(config, read(cases[0]))
    return config


def _with_free_stream(config: Config, sample: Sample) -> Config:
    if "flow" not in sample.directions:
        return config
    declared = config.directions
    has_flow = any(name_in(spec) != "up" for spec in declared)
    return replace(
        config,
        directions=declared if has_flow else {"flow": "@flow"} | declared,
        conditions=config.conditions or ["speed"] * ("speed" in sample.conditions),
    )


class _Deck(NamedTuple):
    supports: set[str]
    has_resultant: bool
    material: dict[str, float | None]

    @classmethod
    def of(cls, sample: Sample) -> "_Deck":
        if not set(_MARKERS) <= sample.fields.keys():
            raise ValueError(
                "Its supports and loads are not known, so no model could tell what acts on it. "
                "Put its .inp deck beside it, or name the inputs with --input."
            )
        material = {name: sample.conditions.get(name) for name in _MATERIAL}
        return cls(special_supports(sample), "load" in sample.directions, material)


def _with_decks(config: Config, decks: Collection[_Deck]) -> Config:
    inputs = [*_MARKERS, *sorted({name for deck in decks for name in deck.supports})]
    conditions = [name for name in _MATERIAL if len({deck.material[name] for deck in decks}) > 1]
    if all(deck.has_resultant for deck in decks):
        conditions.append("load_size")
        config = replace(config, directions={"load": "@load"} | config.directions)
    else:  # as under a torque
        inputs.append(_FORCES)
    return replace(
        config, inputs=inputs, conditions=[*dict.fromkeys(config.conditions + conditions)]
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
