"""The supports and loads of a solver's deck, which are a model's inputs unless others are named."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..data import Sample
from ._cases import Case, Problems
from ._config import Config

_MARKERS = ["fixed", "loaded"]
_FORCES = "nodal_force"
# Arrays that only some decks have: supports that slide, and supports that move.
_SLIDING, _MOVED = "fixed_axes", "prescribed_displacement"


def with_deck_inputs(config: Config, cases: Sequence[Case]) -> Config:
    is_solved = all(
        c.path.suffix.lower() == ".frd" if c.path else _is_deck(c.source) for c in cases
    )
    if config.inputs or config.init or not is_solved:
        return config
    problems, arrays, resultants = Problems(), set(), []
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
    problems.check()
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
