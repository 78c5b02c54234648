"""What a run notes of its training cases: what their files stated, and their ranges."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

Span = Sequence[float]  # the least and the greatest

_ROUNDING = 1e-4
# The keys of the ranges in run.json. A prefix is followed by a name.
_SIZE, _REACH = "size (root mean square radius)", "reach of the volume (in sizes)"
_PREFIXES = {"conditions": "condition ", "lengths": "length "}
LONGEST_TYPED = 1.8  # a direction typed as 1,1,1 has no meaningful length


@dataclass(frozen=True)
class Facts:
    """What the training files stated or showed, which a new file may not."""

    units: dict[str, str] = field(default_factory=dict)
    lengths: list[str] = field(default_factory=list)  # conditions that are a direction's length
    loads: dict[str, str] = field(default_factory=dict)
    fluid: str | None = None  # "unknown" if the cases left it open
    directions: dict[str, tuple[float, ...]] = field(default_factory=dict)  # if the same in all
    supports: list[str] = field(default_factory=list)  # the arrays of sliding or moving ones

    @classmethod
    def common(cls, cases: Sequence[Self]) -> Self:
        sides, first = {case.fluid for case in cases} - {None}, cases[0]
        return cls(
            {name: unit for case in reversed(cases) for name, unit in case.units.items()},
            first.lengths,
            first.loads if all(case.loads == first.loads for case in cases) else {},
            "unknown" if len(sides) > 1 else next(iter(sides), None),
            dict(sorted(set.intersection(*(set(case.directions.items()) for case in cases)))),
            sorted({name for case in cases for name in case.supports}),
        )


@dataclass(frozen=True)
class Ranges:
    """The least and greatest of each number that describes a case."""

    size: Span  # the root mean square radius
    conditions: dict[str, Span]  # all that the cases had, whether the model takes them or not
    lengths: dict[str, Span]  # of the directions
    reach: float = 0.0  # of the volume around the shape, in sizes

    @classmethod
    def spanning(cls, parts: Sequence[Self]) -> Self:
        return cls(
            _span(part.size for part in parts),
            _spans([part.conditions for part in parts]),
            _spans([part.lengths for part in parts]),
            max(part.reach for part in parts),
        )

    def to_json(self) -> dict[str, Span]:
        stored = {_SIZE: self.size} | ({_REACH: [0.0, self.reach]} if self.reach else {})
        for kind, prefix in _PREFIXES.items():
            stored |= {prefix + name: span for name, span in vars(self)[kind].items()}
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Span]) -> Self:
        if "size" in stored:
            return cls(**stored)  # type: ignore[arg-type]
        conditions, lengths = (
            {key.removeprefix(prefix): x for key, x in stored.items() if key.startswith(prefix)}
            for prefix in _PREFIXES.values()
        )
        return cls(stored[_SIZE], conditions, lengths, max(stored.get(_REACH, [0.0])))

    def length(self, direction: str) -> Span | None:
        """The lengths of a direction, if they look like those of a physical quantity."""
        span = self.lengths.get(direction)
        return span if span and span[1] >= LONGEST_TYPED else None

    def departure(self, condition: str, value: float) -> str | None:
        """A phrase that says so, if a condition is outside its range."""
        low, high = self.conditions.get(condition, (value, value))
        if low - _ROUNDING * abs(low) <= value <= high + _ROUNDING * abs(high):
            return None
        span = f"{low:.4g} to {high:.4g}"
        return f"the condition {condition} is {value:.4g}, outside the training range {span}"


def _span(spans: Iterable[Span]) -> Span:
    ends = [end for span in spans for end in span if math.isfinite(end)]
    return ends and [min(ends), max(ends)]


def _spans(tables: Sequence[dict[str, Span]]) -> dict[str, Span]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: span for name in names if (span := _span(t.get(name, ()) for t in tables))}
