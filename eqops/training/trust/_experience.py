"""What a run remembers of its cases: their descriptions, and its errors on the held-out ones."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._storage import Tensors
from ..encoding._fields import Field
from ..encoding._schema import Example, Schema
from ._bounds import Bounds
from ._describe import relevant
from ._intervals import FEWEST_FOR_INTERVALS, Outcome, misses_of
from ._reference import Familiarity, Reference

log = logging.getLogger("eqops")


@dataclass
class Experience:
    """``misses`` has a row for each held-out case, in units of its prediction's amplitude."""

    reference: Reference
    signatures: dict[str, Tensor]  # of the cases of "train" and "validation"
    bounds: dict[str, Bounds] = field(default_factory=dict)  # for "shape" and "volume"
    misses: dict[str, Tensor] = field(default_factory=dict)
    symmetry: dict[str, bool] = field(default_factory=dict)  # which SYMMETRIES the model has

    def judge(self, description: dict[str, Tensor]) -> Familiarity:
        return self.reference.judge(relevant(description, filter(self.symmetry.get, self.symmetry)))

    def calibrate(
        self, schema: Schema, outcomes: Sequence[Outcome], familiar: Sequence[bool], seed: int
    ) -> None:
        """Bounds and intervals are promised for familiar cases, so those calibrate them.

        One outlier among a dozen cases would otherwise hold most of the tenth that may be missed.
        """

        def enough(fewest: int, what: str) -> Sequence[Outcome]:
            if len(outcomes) < fewest:
                log.info(
                    f"Too few cases ({len(outcomes)}) were held out to calibrate {what}, which "
                    f"need {fewest}: see --validation."
                )
                return []
            return list(compress(outcomes, familiar)) if sum(familiar) >= fewest else outcomes

        if not (cases := enough(Bounds.FEWEST, "bounds")):
            return
        axial = [f.type == "1e" for f in schema.directions]
        for place, fields in _places(schema).items():
            pairs = [_with_truth(schema, place, case.example, case.output) for case in cases]
            irreps = [field.irreps for field in fields.values()]
            self.bounds[place] = Bounds.fit(pairs, irreps, schema.irreps_in, axial, seed)
        if cases := enough(FEWEST_FOR_INTERVALS, "intervals"):
            self.misses = misses_of(schema, cases)

    def bound(
        self, place: str, schema: Schema, example: Example, outputs: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """The bound of each field of a ``place`` in its own unit, or none if not calibrated."""
        if place not in self.bounds:
            return {}
        chosen = _places(schema)[place]
        scalings = [*schema.targets.values(), *schema.volume_targets.values()]
        with torch.no_grad():
            output = torch.cat([outputs[i] for i in chosen], 1)
            scaled = self.bounds[place](_at(place, example, len(output)), output).double()
        pairs = zip(chosen.items(), scaled.T, strict=True)
        return {f.name: column * max(scalings[i].scale) for (i, f), column in pairs}

    def state(self) -> Tensors:
        states = {"reference": self.reference.state()}
        states |= {place: bounds.state() for place, bounds in self.bounds.items()}
        states |= {"signatures": (self.signatures, self.symmetry), "misses": (self.misses, {})}
        tensors = {f"{p}/{key}": x for p, (group, _) in states.items() for key, x in group.items()}
        return tensors, {part: notes for part, (_, notes) in states.items()}

    @classmethod
    def from_state(cls, tensors: dict[str, Tensor], notes: dict[str, Any]) -> Self:
        groups: dict[str, dict[str, Tensor]] = {part: {} for part in notes}
        for key, x in tensors.items():
            part, name = key.split("/", 1)
            groups[part][name] = x
        places = notes.keys() & {"shape", "volume"}
        return cls(
            Reference.from_state(groups["reference"], notes["reference"]),
            groups["signatures"],
            {place: Bounds.from_state(groups[place], notes[place]) for place in places},
            groups["misses"],
            notes["signatures"],
        )


def _places(schema: Schema) -> dict[str, dict[int, Field]]:
    """The targets that are fields, by where they lie and by their number among all targets."""
    fields, count = list(enumerate(schema.outputs)), len(schema.targets)
    shape = {i: f for i, f in fields[:count] if f.name not in schema.numbers}
    return {k: v for k, v in {"shape": shape, "volume": dict(fields[count:])}.items() if v}


def _with_truth(
    schema: Schema, place: str, example: Example, whole: Tensor
) -> tuple[Example, Tensor]:
    """A held-out case and its output in a place. Added points stay, with NaN as their truth."""
    around = len(example.targets[-1]) if schema.volume_targets else 0
    outputs = schema.split(whole, example, len(whole) - around, around)
    chosen = _places(schema)[place]
    output = torch.cat([outputs[i] for i in chosen], 1)
    truths = (example.targets[i] for i in chosen)
    padded = tuple(pad(x, (0, 0, 0, len(output) - len(x)), value=torch.nan) for x in truths)
    return _at(place, example, len(output))._replace(targets=padded), output


def _at(place: str, example: Example, count: int) -> Example:
    """The example with the ``count`` points of a place first."""
    if place == "shape":
        return example
    pos, features = example.pos[-count:], example.features
    features = None if features is None else features[-count:]
    return Example(pos, features, None, example.directions, pos.new_ones(count), None, ())
