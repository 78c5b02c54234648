"""Whether a case lies among the training cases."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ._limits import Ellipsoid, Ranges, Sense
from ._measures import REVERSED, group_of, key, rank

_MOST_PHRASES = 3


@dataclass(frozen=True)
class Familiarity:
    """Whether a case is like the training cases.

    Attributes
    ----------
    familiar : bool
    unusual : tuple of str
        Up to three measures of an unfamiliar case, each with its training range and a likely cause.
    nearest : str
        The name of the most similar training case.
    """

    familiar: bool
    unusual: tuple[str, ...]
    nearest: str


class Reference:
    """The descriptions of the training cases: a ``(cases, measures)`` array for each group.

    A case that lacks a group, as a cloud without normals does, has NaN there.
    """

    def __init__(self, names: list[str], groups: Mapping[str, ndarray]) -> None:
        self.names, self.groups = names, {name: groups[name] for name in sorted(groups, key=rank)}
        # The range of a group that only a few cases have says little.
        self._common = [
            name
            for name, table in self.groups.items()
            if np.isfinite(table[:, 0]).sum() >= min(len(names) / 2, 20)
        ]
        self._judges: dict[tuple[str, ...], _Judge] = {}

    @classmethod
    def fit(
        cls, descriptions: Mapping[str, dict[str, Tensor]], earlier: "Reference | None" = None
    ) -> Self:
        """From descriptions by case name. Fine-tuning adds them to the ``earlier`` ones."""
        old, names = (earlier.groups, earlier.names) if earlier else ({}, [])
        count, groups = len(names) + len(descriptions), {}
        for name, values in old.items():
            groups[name] = np.pad(values, [(0, len(descriptions)), (0, 0)], constant_values=np.nan)
        for row, description in enumerate(descriptions.values(), len(names)):
            for name, found in description.items():
                if name not in groups:
                    groups[name] = np.full((count, len(found)), np.nan)
                groups[name][row] = found.numpy()
        return cls([*names, *descriptions], groups)

    def judge(self, description: Mapping[str, Tensor]) -> Familiarity:
        """Compare a case with the training cases, by the groups that both have."""
        shared = tuple(name for name in self._common if name in description)
        if shared not in self._judges:
            self._judges[shared] = _Judge({name: self.groups[name] for name in shared})
        judge = self._judges[shared]
        x = torch.cat([description[name] for name in shared]).numpy() / judge.units
        nearest = judge.nearest(x)
        seen = abs(x - judge.values[nearest]).max() < 0.3
        unusual = () if seen else tuple(judge.unusual(x)[:_MOST_PHRASES])
        return Familiarity(not unusual, unusual, self.names[nearest])

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Tensors and JSON values for :meth:`from_state`."""
        tensors = {str(i): torch.from_numpy(x) for i, x in enumerate(self.groups.values())}
        return tensors, {"cases": self.names, "groups": list(self.groups)}

    @classmethod
    def from_state(cls, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> Self:
        groups = {name: tensors[str(i)].numpy(force=True) for i, name in enumerate(notes["groups"])}
        return cls(list(notes["cases"]), groups)


class _Judge:
    """The limits for one set of groups. A column is a measure, in units of its tolerance."""

    def __init__(self, tables: Mapping[str, ndarray]) -> None:
        columns, units = [], []
        for name, table in tables.items():
            group, sizes = group_of(name), np.nanmax(abs(table), 0)
            for measure, size in zip(group.measures, sizes, strict=True):
                scale = max(size, 0.01 * sizes.max(), 1e-30) if measure.relative else 1
                if measure.of_size:
                    scale = np.nanmedian(tables[key("size")])
                columns.append((group, measure))
                units.append(measure.tolerance * scale)
        self.groups, self.measures = zip(*columns, strict=True)
        self.units = np.array(units)
        values = np.hstack(list(tables.values())) / self.units
        missing = np.isnan(values)
        complete = ~missing.any(0)
        # A copy of another case's value changes neither a range nor a gap.
        first = values[missing.argmin(0), np.arange(len(units))]
        self.values = values = np.where(missing, first, values)

        def chosen(labels: list[tuple[str, ...]]) -> Iterator[tuple[str, ndarray]]:
            for label in dict.fromkeys(label for own in labels for label in own if label):
                yield label, np.flatnonzero([label in own for own in labels])

        relative = np.array([measure.relative for measure in self.measures])
        self.ranges = [
            (at, Ranges(values[:, at], relative[at], family == "condition"))
            for family, at in chosen([(g.family,) for g in self.groups])
        ]
        whole = list(zip(self.groups, complete.tolist(), strict=True))
        joint, odd = (
            chosen([(g.joint,) * c for g, c in whole]),
            chosen([g.odd * c for g, c in whole]),
        )
        self.ellipsoids = {
            kind: (at, Ellipsoid(values[:, at])) for kind, at in joint if len(at) > 1
        }
        self.senses = {direction: (at, Sense(values[:, at])) for direction, at in odd}
        self.mean, self.spread = values.mean(0), values.std(0) + 1
        self.standard = (values - self.mean) / self.spread
        self.squares = np.square(self.standard).sum(1)

    def nearest(self, x: ndarray) -> int:
        # Clipped, so that one wild measure does not choose alone.
        point = ((x - self.mean) / self.spread).clip(-30, 30)
        return int((self.squares - 2 * self.standard @ point).argmin())

    def unusual(self, x: ndarray) -> list[str]:
        """A phrase for each likely cause, the plainest first."""
        excess = np.empty_like(x)
        for at, ranges in self.ranges:
            excess[at] = ranges.excess(x[at])
        worst: dict[str, int] = {}
        for column in np.flatnonzero(~(excess <= 0)).tolist():
            group = self.groups[column]
            other = worst.setdefault(group.cause, column)
            if self.groups[other] is group and excess[column] > excess[other]:
                worst[group.cause] = column
        phrases = {cause: self._compared(column, x) for cause, column in worst.items()}
        if any(self.groups[i].family == "shape" and self.groups[i].joint for i in worst.values()):
            # The ends of another kind of shape differ whichever way it faces.
            phrases = {c: text for c, text in phrases.items() if not self.groups[worst[c]].odd}
        else:
            for direction, (at, sense) in self.senses.items():
                if (score := sense.score(x[at])) < sense.limit:
                    found = _against(score, sense.low, sense.high)
                    phrases[REVERSED.format(direction)] = f"the heading along {direction} {found}"
        for kind, (at, ellipsoid) in () if phrases else self.ellipsoids.items():
            parts = ellipsoid.parts(x[at])
            if (distance := abs(parts.sum()) ** 0.5) > ellipsoid.limit:
                column = at[parts.argmax()]
                cause = f"an unusual combination of {kind}" if kind == "conditions" else None
                phrases[cause or self.groups[column].cause] = (
                    f"{self.measures[column].label} does not fit the other measures: the distance "
                    f"from the training cases is {distance:.3g}, over {ellipsoid.limit:.3g}"
                )
        return [f"{text} ({cause})" for cause, text in phrases.items()]

    def _compared(self, column: int, x: ndarray) -> str:
        label, unit = self.measures[column].label, self.units[column]
        value, seen = x[column] * unit, self.values[:, column] * unit
        if not self.measures[column].relative:
            value, seen = round(value, 3) + 0.0, seen.round(3) + 0.0
        if seen.min() < value < seen.max():
            gap = seen[seen < value].max(), seen[seen > value].min()
            return f"{label} {_against(value, *gap, 'nothing from ')}"
        return f"{label} {_against(value, seen.min(), seen.max())}"


def _against(value: float, low: float, high: float, words: str = "") -> str:
    """Compare in three digits, or as many as tell the numbers apart."""
    for digits in range(3, 9):
        shown, least, most = (
            f"{x:.0f}" if 10**digits / 10 <= abs(x) < 1e8 else f"{x:.{digits}g}"
            for x in (value, low, high)
        )
        if shown not in (least, most):
            break
    span = least if least == most else f"{least} to {most}"
    return f"is {shown}, where training had {words}{span}"
