"""What a run remembers of its cases: where they lie, and how wrong it was on the held-out ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor
from torch.nn.functional import pad

from ..data import Sample
from ._fields import Field
from ._scaling import Scaling
from ._schema import Example, Schema
from ._storage import Tensors
from .trust import Bounds, Familiarity, Reference, describe, without_placement

_COVERAGE = 0.9
FEWEST_FOR_INTERVALS = 9  # the greatest of nine errors is passed one time in ten


class Outcome(NamedTuple):
    """A held-out case, the areas or volumes of its own points, and the model's output."""

    example: Example
    weights: Tensor
    output: Tensor


@dataclass
class Experience:
    """``misses`` has a row for each held-out case, in units of its prediction's amplitude."""

    reference: Reference
    signatures: dict[str, Tensor]  # of the cases of "train" and "validation"
    bounds: dict[str, Bounds] = field(default_factory=dict)  # for "shape" and "volume"
    misses: dict[str, Tensor] = field(default_factory=dict)
    symmetry: dict[str, bool] = field(default_factory=dict)  # the motions that the model respects

    @torch.no_grad()
    def judge(self, sample: Sample, schema: Schema) -> Familiarity:
        """Where a case lies and how it is oriented count unless the model is blind to them."""
        moved, quarter, rotated = (self.symmetry[k] for k in ("translation", "quarter", "rotation"))
        found = describe(sample, schema, tilt=not rotated, placement=not (moved and quarter))
        return self.reference.judge(without_placement(found, position=moved, orientation=quarter))

    def calibrate(self, schema: Schema, outcomes: Sequence[Outcome], seed: int) -> None:
        if len(outcomes) < Bounds.FEWEST:
            return
        axial = [f.type == "1e" for f in schema.directions]
        for place, chosen in _places(schema).items():
            cases = []
            for example, _, whole in outcomes:
                # As in a prediction, added points are there too. They have no truth.
                around = len(example.targets[-1]) if schema.volume_targets else 0
                outputs = schema.split(whole, example, len(whole) - around, around)
                output = torch.cat([outputs[i] for i in chosen], 1)
                truths = tuple(
                    pad(truth, (0, 0, 0, len(output) - len(truth)), value=torch.nan)
                    for truth in (example.targets[i] for i in chosen)
                )
                cases.append((_at(place, example, len(output))._replace(targets=truths), output))
            irreps = [Irreps(f.irreps) for f in chosen.values()]
            self.bounds[place] = Bounds.fit(cases, irreps, schema.irreps_in, axial, seed)
        if len(outcomes) >= FEWEST_FOR_INTERVALS:
            rows = [_misses(schema, outcome) for outcome in outcomes]
            self.misses = {key: torch.stack([row[key] for row in rows]) for key in rows[0]}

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

    def margin(self, terms: dict[str, float]) -> float | None:
        """What a sum of ``misses``, each times a factor, stays under nine times in ten."""
        if not terms or not terms.keys() <= self.misses.keys():
            return None
        sizes = (
            torch.stack([factor * self.misses[key] for key, factor in terms.items()]).sum(0).abs()
        )
        return sizes.kthvalue(math.ceil(_COVERAGE * (len(sizes) + 1))).values.item()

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


def amplitude(field: Field, values: Tensor) -> Tensor:
    """How much a field varies over a case: errors are taken to be in proportion to it."""
    x = field.to_irreps(values.detach())
    return (x - x.mean(0)).square().sum(1).mean().sqrt().clamp(min=1e-300)


def _places(schema: Schema) -> dict[str, dict[int, Field]]:
    """The targets that are fields, by where they lie and by their number among all targets."""
    fields = list(enumerate([*schema.targets, *schema.volume_targets]))
    count = len(schema.targets)
    shape = {i: f for i, f in fields[:count] if f.name not in schema.numbers}
    return {k: v for k, v in {"shape": shape, "volume": dict(fields[count:])}.items() if v}


def _at(place: str, example: Example, count: int) -> Example:
    """The example with the ``count`` points of a place first."""
    if place == "shape":
        return example
    pos, features = example.pos[-count:], example.features
    return example._replace(
        pos=pos,
        features=None if features is None else features[-count:],
        weights=torch.ones_like(pos[:, 0]),
        normals=None,
        faces=None,
    )


def _misses(schema: Schema, outcome: Outcome) -> dict[str, Tensor]:
    """The errors of one case's numbers, peaks, and forces for each unit of area."""
    example, weights, output = outcome
    outputs = schema.split(output, example, len(weights), 0)
    pairs = zip(schema.targets.items(), outputs, example.targets, strict=False)
    found = {}
    for (target, scaling), *scaled in pairs:
        predicted, truth = (_physical(target, scaling, x) for x in scaled)
        if target.name in schema.numbers:
            found[f"number/{target.name}"] = (predicted - truth)[0]
            continue
        unit = amplitude(target, predicted)
        peaks = [target.magnitude(x).max() for x in (predicted, truth)]
        found[f"peak/{target.name}"] = (peaks[0] - peaks[1]) / unit
        if example.normals is None or example.directions is None or target.type not in ("0e", "1o"):
            continue
        error = (predicted - truth).view(len(truth), -1) / unit
        traction = -error * example.normals[: len(error)] if target.type == "0e" else error
        along = example.directions[0] @ (weights @ traction / weights.sum())
        for direction, value in zip(schema.directions, along, strict=True):
            found[f"force/{direction.name}/{target.name}"] = value
    return {key: value.cpu() for key, value in found.items()}


def _physical(target: Field, scaling: Scaling, x: Tensor) -> Tensor:
    return target.from_irreps(scaling.undo(x.double()))
