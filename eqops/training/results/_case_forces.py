"""The force on one case and its coefficients, with that case's own reference values."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ... import data
from ...data import Sample
from ..cases._units import convert, same_unit
from ..surrogate._completion import REFERENCE_NAMES, check_taken
from ..surrogate._surrogate import Surrogate
from ..trust._intervals import amplitude
from ._forces import Forces
from ._summary import Quantity

Fields = Mapping[str, Tensor]

_AXES = {"drag": ["flow"], "lift": ["flow", "up"]}
_NO_AXES = "Drag needs a direction called flow, and lift also one called up."
_NO_SPEED = (
    r"(?i)(?!.*(speed|veloc)).*"
    r"(angle|aoa|yaw|pitch|alpha|beta|slant|length|width|height|radius|clearance).*"
)


@dataclass
class CaseForces:
    forces: Forces
    run: Surrogate
    sample: Sample

    @torch.no_grad()
    def quantities(self, fields: Fields) -> tuple[dict[str, Quantity], list[str]]:
        """The coefficients and the force, and the reason for each that cannot be given."""
        found: dict[str, Quantity] = {}
        reasons = []
        for kind in [*filter(self._has_axes, _AXES), "force"]:
            try:
                if kind == "force":
                    force = data.force(self.sample, **self._loads(fields)) * self._densities[0]
                    found |= {
                        f"force_{a}": Quantity(x)
                        for a, x in zip("xyz", force.tolist(), strict=True)
                    }
                else:
                    value = self.coefficient(kind, fields).item()
                    found[kind] = Quantity(value, self._margin(kind, fields))
            except ValueError as error:
                reasons.append(str(error))
        return found, list(dict.fromkeys(reasons))

    def report(self, found: Mapping[str, Quantity]) -> list[str]:
        """Lines to print for the result of :meth:`quantities`."""
        force = ", ".join(f"{x.value:.5g}" for name, x in found.items() if name.startswith("force"))
        lines = [f"force {force}"] if force else []
        labels = {"drag": "drag coefficient", "lift": "lift"}
        if parts := [
            f"{label} {found[kind]:.4f}" for kind, label in labels.items() if kind in found
        ]:
            values = ", ".join(f"{name} {value:.5g}" for name, value in self.reference.items())
            source = " and ".join(self.forces.targets.values())
            lines.append(f"{', '.join(parts)} ({values}; from {source})")
        return lines + [_NO_AXES] * (not self._has_axes("drag"))

    def coefficient(self, kind: str, fields: Fields) -> Tensor:
        """The coefficient of ``"drag"`` or ``"lift"``."""
        if not self._has_axes(kind):
            raise ValueError(_NO_AXES)
        axes = {name: self.sample.directions[name] for name in _AXES[kind]}
        function: Any = data.drag_coefficient if kind == "drag" else data.lift_coefficient
        reference = self.reference | {"density": self._densities[1]}
        return function(self.sample, **self._loads(fields), **axes, **reference)

    @cached_property
    def reference(self) -> dict[str, Any]:
        """The speed, density and area of the coefficients."""
        sample, speed, area = self.sample, self._value("speed"), self._value("area")
        if speed is None:
            known = [_NO_SPEED, *REFERENCE_NAMES.values()]
            others = [name for name in self.run.schema.taken if name in sample.conditions]
            others = [name for name in others if not any(re.fullmatch(p, name) for p in known)]
            if others := others + ["the length of flow"] * bool(self.run.ranges.length("flow")):
                raise ValueError(
                    f"The coefficients need the speed, which may depend on {', '.join(others)}. "
                    "Pass --speed with a number or the name of a condition."
                )
        return {
            "speed": 1.0 if speed is None else speed,
            "density": math.prod(self._densities),
            "area": data.frontal_area(sample, sample.directions["flow"]) if area is None else area,
        }

    def _has_axes(self, kind: str) -> bool:
        return self.sample.directions.keys() >= set(_AXES[kind])

    def _margin(self, kind: str, fields: Fields) -> float | None:
        sample, speed, area = self.sample, self.reference["speed"], self.reference["area"]
        scale = 2 * sample.weights.sum() / (self._densities[1] * speed**2 * area)
        types, terms = {field.name: field for field in self.run.schema.targets}, {}
        for role, signed in self.forces.targets.items():
            name = signed.removeprefix("-")
            flips = (name != signed) + (role == "pressure" and sample.fluid == "inside")
            size = amplitude(types[name], fields[name][sample.weights > 0])
            terms[f"force/{_AXES[kind][-1]}/{name}"] = float((-1) ** flips * size * scale)
        return self.run.margin(terms)

    def _value(self, kind: str) -> float | None:
        """A reference value: the number given, or the condition of the name given or usual."""
        name, conditions = getattr(self.forces, kind), self.sample.conditions
        if name is None:
            names = [name for name in conditions if re.fullmatch(REFERENCE_NAMES[kind], name)]
            names = names or ["flow"] * (kind == "speed" and "flow" in conditions)
            if len({conditions[name] for name in names}) > 1:
                raise ValueError(f"The {kind} may be {' or '.join(names)}. Name it with --{kind}.")
            name = next(iter(names), None)
        if not isinstance(name, str):
            return name and float(name)
        if name not in conditions:
            raise ValueError(
                f"--{kind} is {name!r}, but must be a number or one of the case's conditions "
                f"({', '.join(conditions) or 'none'})."
            )
        if kind != "area":
            check_taken(self.run, name, conditions[name])
        unit = (self.run.facts.units | self.sample.units).get(name)
        if unit and kind == "speed":  # as often in km/h as not
            return convert(conditions[name], unit, "m s^-1")
        return conditions[name]

    @property
    def _densities(self) -> tuple[float, float]:
        """What the fields are multiplied by to give a force, and the density that they include."""
        density = 1.0 if (given := self._value("density")) is None else given
        return (density, 1.0) if self._is_kinematic else (1.0, density)

    @property
    def _is_kinematic(self) -> bool:
        unit = self.run.facts.units.get(next(iter(self.forces.targets.values())).removeprefix("-"))
        return unit is not None and same_unit(unit, "m^2 s^-2")

    def _loads(self, fields: Fields) -> dict[str, Any]:
        if self.sample.fluid is None and self.run.facts.fluid == "unknown":
            raise ValueError(
                "The training cases did not show which side the fluid is on, and that sets the "
                "sign of the force. Pass --fluid outside or --fluid inside."
            )
        behind = self.forces.reference_pressure
        if behind is None and self._is_kinematic:
            behind = 0.0  # an incompressible solver's pressure is a gauge pressure
        return {"reference_pressure": behind} | {
            role: fields[name] if name in fields else -fields[name[1:]]
            for role, name in self.forces.targets.items()
        }
