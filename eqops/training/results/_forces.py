"""Which targets of a run load the wall."""

import re
from dataclasses import dataclass, replace
from typing import Self

from ..surrogate._surrogate import Surrogate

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
    def targets(self) -> dict[str, str]:
        """The names of those of ``pressure`` and ``shear`` that are set."""
        return {role: name for role in ("pressure", "shear") if (name := getattr(self, role))}

    @property
    def is_asked(self) -> bool:
        return self != Forces()

    def for_run(self, surrogate: Surrogate, guess: bool) -> Self | None:
        """With the run's own loads filled in, or None if it has none.

        With ``guess``, a target called p or pressure serves if the run has a ``flow``.
        """
        schema, known = surrogate.schema, surrogate.facts.loads
        types = {f.name: f.type for f in schema.targets if f.name not in schema.numbers}
        loads = self.targets or {role: x for role, x in known.items() if x.lstrip("-") in types}
        if not loads and (guess or self.is_asked) and "flow" in (f.name for f in schema.directions):
            alike = [x for x in types if re.fullmatch(_PRESSURE, x) and types[x] == "0e"]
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
