"""Whether a case lies among the training cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ._measures import group_of


@dataclass(frozen=True)
class Familiarity:
    """Whether a case is like the training cases, what is unusual in it, and the nearest of them."""

    familiar: bool
    unusual: tuple[str, ...]
    nearest: str


class Reference:
    """The descriptions of the training cases."""

    def __init__(self, names: list[str], groups: dict[str, ndarray]) -> None:
        self.names, self.groups = names, groups

    @classmethod
    def fit(
        cls, descriptions: Mapping[str, dict[str, Tensor]], earlier: "Reference | None" = None
    ) -> Self:
        """From descriptions by case name. Fine-tuning adds them to the ``earlier`` ones."""
        names, rows = (
            list(descriptions),
            [{k: v.numpy() for k, v in d.items()} for d in descriptions.values()],
        )
        if earlier:
            names = earlier.names + names
            rows = [
                {k: v[i] for k, v in earlier.groups.items()} for i in range(len(earlier.names))
            ] + rows
        blanks = {k: np.full_like(v, np.nan) for row in rows for k, v in row.items()}
        return cls(names, {k: np.stack([row.get(k, b) for row in rows]) for k, b in blanks.items()})

    def judge(self, description: Mapping[str, Tensor]) -> Familiarity:
        unusual, distance = [], np.zeros(len(self.names))
        for name in (name for name in self.groups if name in description):
            group = group_of(name)
            for measure, seen, value in zip(
                group.measures, self.groups[name].T, description[name].tolist(), strict=True
            ):
                low, high = np.nanmin(seen), np.nanmax(seen)
                noise = measure.tolerance * (max(-low, high) if measure.relative else 1)
                margin = noise + (high - low) * (
                    0.1 if group.plain else min(1, 2.5 / len(seen) ** 0.5)
                )
                distance += np.nan_to_num((seen - value) / (margin or 1)) ** 2
                if not low - margin <= value <= high + margin:
                    found = f"{measure.label} is {value:.3g}, not {low:.3g} to {high:.3g}"
                    unusual.append(f"{found} ({group.cause})")
        return Familiarity(not unusual, tuple(unusual[:3]), self.names[distance.argmin()])

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = {str(i): torch.from_numpy(x) for i, x in enumerate(self.groups.values())}
        return tensors, {"cases": self.names, "groups": list(self.groups)}

    @classmethod
    def from_state(cls, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> Self:
        return cls(
            notes["cases"], {k: tensors[str(i)].numpy() for i, k in enumerate(notes["groups"])}
        )
