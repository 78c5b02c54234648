"""A prediction's forces and coefficients, with reference values taken case by case."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from torch import Tensor

from .. import data
from ..data import Sample
from ._completion import REFERENCE_NAMES, check_heeded, length_range
from ._experience import amplitude
from ._surrogate import Surrogate
from ._units import convert, same_unit

_NO_SPEED = (
    r"(?i)(?!.*(speed|veloc)).*"
    r"(angle|aoa|yaw|pitch|alpha|beta|slant|length|width|height|radius|clearance).*"
)
_PRESSURE = r"(?i)p|pressure|p_?mean"


@dataclass(frozen=True)
class Forces:
    """Which targets load the wall, and what the coefficients are taken against.

    Parameters
    ----------
    pressure, shear : str, optional
        Targets. ``"-NAME"`` takes the opposite of a shear. Both default to what the training
        files stated, as OpenFOAM cases do.
    speed, density, area : float or str, optional
        A number, or the name of a condition. By default each case's condition of that name. With
        none, the density is 1, the area is the frontal area, and the speed is 1 unless another
        condition could be a speed.
    reference_pressure : float, optional
        The pressure behind an open surface.

    Examples
    --------
    >>> Forces("p", "-wallShearStress", speed="U_inlet").density is None
    True
    """

    pressure: str | None = None
    shear: str | None = None
    speed: float | str | None = None
    density: float | str | None = None
    area: float | str | None = None
    reference_pressure: float | None = None

    @property
    def is_asked(self) -> bool:
        return self != Forces()

    def for_run(self, surrogate: Surrogate, guess: bool) -> Self | None:
        """With the run's own loads filled in, or None if it has none.

        With ``guess``, a target called p or pressure serves if the run has a ``flow``.
        """
        schema, known = surrogate.schema, surrogate.facts.loads
        types = {f.name: f.type for f in schema.targets if f.name not in schema.numbers}
        loads = {role: name for role in ("pressure", "shear") if (name := getattr(self, role))}
        if not loads:
            loads = {role: name for role, name in known.items() if name.lstrip("-") in types}
        if not loads and (guess or self.is_asked) and "flow" in (f.name for f in schema.directions):
            alike = [
                name for name in types if re.fullmatch(_PRESSURE, name) and types[name] == "0e"
            ]
            loads = {"pressure": alike[0]} if len(alike) == 1 else {}
        if not loads and self.is_asked:
            raise ValueError("A force needs its targets. Pass --pressure NAME or --shear NAME.")
        for role, name in loads.items():
            bare, wanted = name.removeprefix("-"), "0e" if role == "pressure" else "1o"
            if bare not in types:
                raise ValueError(f"This run predicts {', '.join(types)}, but not {bare}.")
            if types[bare] != wanted:
                raise ValueError(f"{bare} has the type {types[bare]}, but a {role} has {wanted}.")
            if known.get(role, "").removeprefix("-") == bare:
                loads[role] = known[role]  # the solver's sign is known
        return replace(self, **loads) if loads else None  # type: ignore[arg-type]

    def force(self, surrogate: Surrogate, sample: Sample, fields: Mapping[str, Tensor]) -> Tensor:
        loads = self._loads(surrogate, sample, fields)
        return data.force(sample, **loads) * self._densities(surrogate, sample)[0]

    def coefficient(
        self, kind: str, surrogate: Surrogate, sample: Sample, fields: Mapping[str, Tensor]
    ) -> Tensor:
        """The coefficient of ``"drag"`` or ``"lift"``."""
        axes = {name: sample.directions.get(name) for name in ["flow", *["up"] * (kind == "lift")]}
        if any(axis is None for axis in axes.values()):
            raise ValueError("Drag needs a direction called flow, and lift also one called up.")
        function: Any = data.drag_coefficient if kind == "drag" else data.lift_coefficient
        reference = self.reference(surrogate, sample)
        reference["density"] = self._densities(surrogate, sample)[1]
        return function(sample, **self._loads(surrogate, sample, fields), **axes, **reference)

    def margin(
        self, kind: str, surrogate: Surrogate, sample: Sample, fields: Mapping[str, Tensor]
    ) -> float | None:
        """The half width of a coefficient's interval, if it could be calibrated."""
        reference, terms = self.reference(surrogate, sample), {}
        density = self._densities(surrogate, sample)[1]
        scale = 2 * sample.weights.sum() / (density * reference["speed"] ** 2 * reference["area"])
        for field in surrogate.schema.targets:
            signs = {self.pressure: -1 if sample.fluid == "inside" else 1, self.shear: 1}
            if sign := signs.get(field.name) or -signs.get(f"-{field.name}", 0):
                size = amplitude(field, fields[field.name][sample.weights > 0])
                key = f"force/{'flow' if kind == 'drag' else 'up'}/{field.name}"
                terms[key] = float(sign * size * scale)
        return surrogate.margin(terms)

    def reference(self, surrogate: Surrogate, sample: Sample) -> dict[str, Any]:
        speed, area = (self._value(kind, surrogate, sample) for kind in ("speed", "area"))
        if speed is None:
            names = [f.name for f in (*surrogate.schema.conditions, *surrogate.schema.inputs)]
            known = [_NO_SPEED, *REFERENCE_NAMES.values()]
            others = [name for name in names if name in sample.conditions]
            others = [name for name in others if not any(re.fullmatch(p, name) for p in known)]
            if others := others + ["the length of flow"] * bool(length_range(surrogate, "flow")):
                raise ValueError(
                    f"The coefficients need the speed, which may depend on {', '.join(others)}. "
                    "Pass --speed with a number or the name of a condition."
                )
        return {
            "speed": 1.0 if speed is None else speed,
            "density": _or_one(self._value("density", surrogate, sample)),
            "area": data.frontal_area(sample, sample.directions["flow"]) if area is None else area,
        }

    def _value(self, kind: str, surrogate: Surrogate, sample: Sample) -> float | None:
        given = getattr(self, kind)
        if given is not None and not isinstance(given, str):
            return float(given)
        if given is None:
            names = [
                name for name in sample.conditions if re.fullmatch(REFERENCE_NAMES[kind], name)
            ]
            names += ["flow"] * (kind == "speed" and "flow" in sample.conditions and not names)
            if len({sample.conditions[name] for name in names}) > 1:
                raise ValueError(f"The {kind} may be {' or '.join(names)}. Name it with --{kind}.")
            given = next(iter(names), None)
        if given is None:
            return None
        if given not in sample.conditions:
            raise ValueError(
                f"--{kind} is {given!r}, but must be a number or one of the case's conditions "
                f"({', '.join(sample.conditions) or 'none'})."
            )
        if kind != "area":
            check_heeded(surrogate, given, sample.conditions[given])
        stated = (surrogate.facts.units | sample.units).get(given)
        if stated and kind == "speed":  # as often in km/h as not
            return convert(sample.conditions[given], stated, "m s^-1")
        return sample.conditions[given]

    def _densities(self, surrogate: Surrogate, sample: Sample) -> tuple[float, float]:
        """What the fields are multiplied by to give a force, and the density that they include."""
        density = self._value("density", surrogate, sample)
        return (_or_one(density), 1.0) if self._is_kinematic(surrogate) else (1.0, _or_one(density))

    def _is_kinematic(self, surrogate: Surrogate) -> bool:
        unit = surrogate.facts.units.get((self.pressure or self.shear or "").removeprefix("-"))
        return unit is not None and same_unit(unit, "m^2 s^-2")

    def _loads(
        self, surrogate: Surrogate, sample: Sample, fields: Mapping[str, Tensor]
    ) -> dict[str, Any]:
        if sample.fluid is None and surrogate.facts.fluid == "unknown":
            raise ValueError(
                "The training cases did not show which side the fluid is on, and that sets the "
                "sign of the force. Pass --fluid outside or --fluid inside."
            )
        loads: dict[str, Any] = {"reference_pressure": self.reference_pressure}
        if self.reference_pressure is None and self._is_kinematic(surrogate):
            loads["reference_pressure"] = 0.0  # an incompressible solver's pressure is a gauge one
        for role in ("pressure", "shear"):
            if name := getattr(self, role):
                loads[role] = fields[name] if name in fields else -fields[name[1:]]
        return loads


def _or_one(value: float | None) -> float:
    return 1.0 if value is None else value
