"""The models that are compared, their settings, and what each is told about a case."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from benchmarks.baselines.egnn import EGNN
from benchmarks.baselines.gino import GINO
from benchmarks.baselines.transolver import Transolver
from eqops.data import Sample
from eqops.training import Example, Schema
from eqops.training._network import Network, choose_options

from ._settings import MODELS, PUBLISHED, TUNED
from ._tasks import Task

_BASELINES = {"gino": GINO, "transolver": Transolver, "egnn": EGNN}
_NOT_FOR_BUILD = ("lr", "optimizer", "invariants")


@dataclass(frozen=True)
class Entrant:
    """A row of the table. ``settings`` are the model's keywords, ``lr`` and ``optimizer``."""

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
        if not task.is_preset:
            settings = TUNED[task.name].get(kind, {})
        elif kind == "steerable":
            settings = {}
        else:
            settings = {"lr": task.config.learning_rate, "optimizer": task.config.optimizer}
            settings |= (task.config.options if kind == "eqgino" else {}) | PUBLISHED.get(name, {})
        settings = settings | fixed | dict(map(_assignment, changes))
        return cls(" ".join([label, *changes]), kind, json.loads(json.dumps(settings)))

    @property
    def is_exact(self) -> bool:
        """Whether it commutes with every rotation, so that turning its training data is no use."""
        return self.kind in ("steerable", "egnn")

    def build(self, task: Task, schema: Schema, samples: list[Sample]) -> nn.Module:
        """A module with ``prepare(example)`` and ``forward(example, prepared)``."""
        options = {key: x for key, x in self.settings.items() if key not in _NOT_FOR_BUILD}
        if self.kind in _BASELINES:
            length = max(_radius(sample) for sample in samples)
            return BaselineNetwork(_BASELINES[self.kind], schema, length=length, **options)
        normals = all(sample.normals is not None for sample in samples)
        options = choose_options(self.kind, options, samples, normals)
        return Network(self.kind, options, task.config.weighted or self.is_exact, schema)


class BaselineNetwork(nn.Module):
    def __init__(self, kind: type[nn.Module], schema: Schema, **options: Any) -> None:
        super().__init__()
        counts = {"conditions": len(schema.conditions), "directions": len(schema.directions)}
        self.model: Any = kind(schema.irreps_in, schema.irreps_out, **counts, **options)

    def prepare(self, example: Example) -> Any:
        pos, _, _, directions, weights, normals, _ = example
        return self.model.prepare(pos, directions=directions, weights=weights, normals=normals)

    def forward(self, example: Example, prepared: Any = None) -> Tensor:
        geometry = self.prepare(example) if prepared is None else prepared
        return self.model(geometry, example.features, conditions=example.conditions)


def with_invariants(sample: Sample, directions: Iterable[str]) -> Sample:
    """Add the field ``invariants``: dot products of the position, the normal and the directions.

    EqGINO takes scalars only. Without these it would not know where the flow comes from, nor how
    large the shape is, as all the other models do.
    """
    radius = _radius(sample)
    place = (sample.pos - sample.pos.mean(0)) / radius
    axes = torch.stack([sample.directions[name] for name in directions], 1)
    columns = [
        place @ axes,
        sample.normals @ axes,
        (place * sample.normals).sum(1, keepdim=True),
        place.new_full((len(place), 1), radius),
    ]
    return replace(sample, fields=sample.fields | {"invariants": torch.cat(columns, 1)})


def _radius(sample: Sample) -> float:
    return (sample.pos - sample.pos.mean(0)).norm(dim=1).max().item()


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} sets nothing. Write a variant as NAME:KEY=VALUE:KEY=VALUE.")
    try:
        return key, json.loads(value)
    except json.JSONDecodeError:
        return key, value
