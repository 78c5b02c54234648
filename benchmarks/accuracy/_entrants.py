"""The models that are compared, and their settings."""

import json
from dataclasses import dataclass
from typing import Any, Self

from eqops.training._presets import PRESETS

from ._settings import MODELS, PUBLISHED, TUNED
from ._tasks import Task

_RECIPE = {"lr": "learning_rate", "optimizer": "optimizer"}  # the keywords of train among settings
_OF_PRESET = ("loss", "optimizer", "learning_rate", "schedule", "weighted", "points")


@dataclass(frozen=True)
class Entrant:
    """A row of the table. ``settings`` are the model's options, ``lr`` and ``optimizer``."""

    label: str
    kind: str
    settings: dict[str, Any]

    @classmethod
    def parse(cls, spec: str, task: Task) -> Self:
        """Read ``NAME`` or ``NAME:KEY=VALUE:KEY=VALUE``, whose keys go over the task's settings."""
        name, *changes = spec.split(":")
        if name not in MODELS:
            raise ValueError(f"There is no model {name!r}. Choose one of {', '.join(MODELS)}.")
        label, kind, fixed = MODELS[name]
        settings = PUBLISHED.get(name, {}) if task.is_preset else TUNED[task.name].get(kind, {})
        settings = settings | fixed | dict(map(_assignment, changes))
        return cls(" ".join([label, *changes]), kind, json.loads(json.dumps(settings)))

    @property
    def is_equivariant(self) -> bool:
        """Whether it is equivariant under all rotations, so that augmentation is of no use."""
        return self.kind in ("steerable", "egnn", "linear")

    def keywords(self, task: Task) -> dict[str, Any]:
        """Those of ``train``. Under a preset, all but SteerableGINO take the authors' recipe."""
        options = {key: x for key, x in self.settings.items() if key not in _RECIPE}
        recipe = {name: self.settings[key] for key, name in _RECIPE.items() if key in self.settings}
        if task.is_preset and self.kind != "steerable":
            preset = PRESETS[task.name]
            recipe = {key: preset[key] for key in _OF_PRESET if key in preset} | recipe
        if task.is_preset and self.kind == "eqgino":  # the cases come as samples, not as a folder
            recipe |= {"preset": task.name, "layout": None}
        model = self.kind
        if self.kind != "steerable" and (self.kind != "eqgino" or "prior" in options):
            model, options = "benchmarks.baselines.factory:factory", options | {"kind": self.kind}
        return task.settings | recipe | {"model": model, "options": options}


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} sets nothing. Write a variant as NAME:KEY=VALUE:KEY=VALUE.")
    try:
        return key, json.loads(value)
    except json.JSONDecodeError:
        return key, value
