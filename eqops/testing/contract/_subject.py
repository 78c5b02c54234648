"""The model under test, and shapes to try it on."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..._interface import POINT_KEYWORDS, interface

Inputs = dict[str, Tensor]
PER_POINT = ("pos", "features", "weights", "normals")


@dataclass
class Subject:
    """A model or its factory, with all that it takes. :func:`subject_of` makes it."""

    source: Any
    irreps_in: Irreps
    irreps_out: Irreps
    conditions: int
    directions: Irreps
    options: Mapping[str, Any]
    group: Any
    points: int
    size: float

    def fresh(self) -> Any:
        """Another model, in eval mode. Its weights are perturbed, since zeros would hide faults."""
        if isinstance(self.source, nn.Module):
            model = copy.deepcopy(self.source).cpu()
        else:
            takes = {"conditions": self.conditions, "directions": self.directions}
            model = self.source(self.irreps_in, self.irreps_out, **takes, **self._all_options)
        with torch.no_grad():
            for weight in model.parameters():
                typical = weight.abs().square().mean().sqrt().item() or 1.0
                weight.add_(torch.randn_like(weight), alpha=0.1 * typical)
        return model.eval()

    @cached_property
    def model(self) -> Any:
        """The model in float64."""
        return self.fresh().double()

    def takes(self, keyword: str) -> bool:
        return keyword in interface(self.model, reads_points=True).keywords

    def shape(self, points: int | None = None) -> Inputs:
        """The arguments for a random shape, as training passes them."""
        inputs = self._shape(points or self.points)
        taken = {name: self.takes(name) for name in POINT_KEYWORDS}
        if not isinstance(self.source, nn.Module) and not hasattr(self.model, "keywords"):
            taken = dict.fromkeys(taken, True)
        taken["normals"] &= getattr(self.model, "uses_normals", True)
        taken["conditions"] = taken["directions"] = True
        return {name: x for name, x in inputs.items() if x.numel() and taken.get(name, True)}

    def _shape(self, points: int) -> Inputs:
        """A lopsided ellipsoid, so that no symmetry of its own hides a fault."""
        rays = nn.functional.normalize(_normal(points, 3))
        axes = rays.new_tensor([1.0, 0.73, 0.46]) * (0.9 + 0.2 * torch.rand(3))
        pos = rays * axes * (1 + 0.2 * rays[:, :1] + 0.3 * rays[:, 1:2] * rays[:, 2:])
        return {
            "pos": self.size * (pos + 0.1 * _normal(3)),
            "features": _normal(points, self.irreps_in.dim),
            "conditions": _normal(1, self.conditions),
            "directions": nn.functional.normalize(_normal(1, self.directions.num_irreps, 3), dim=2),
            "weights": (0.5 + torch.rand(points).double()) * 7 * self.size**2 / points,
            "normals": nn.functional.normalize(rays / axes),
        }

    @cached_property
    def _all_options(self) -> Mapping[str, Any]:
        if not hasattr(self.source, "options_for"):
            return self.options
        shape = self._shape(self.points)
        cloud = SimpleNamespace(**{k: shape[k] if shape[k].numel() else None for k in PER_POINT})
        axes = [Irreps(irrep) for copies, irrep in self.directions for _ in range(copies)]
        inputs = {"input": self.irreps_in} if self.irreps_in else {}
        directions = {f"direction{i}": irreps for i, irreps in enumerate(axes)}
        rest = {"targets": {"target": self.irreps_out}, "preset": False}
        return self.source.options_for([cloud], inputs, directions, dict(self.options), **rest)


def subject_of(source: Callable[..., Any], given: dict[str, Any], **rest: Any) -> Subject:
    """Fill what is not ``given`` from a model's attributes, or for a factory with usual values."""
    usual: dict[str, Any] = {"irreps_in": "0e", "irreps_out": "0e + 1o", "conditions": 1}
    usual["directions"] = 1
    if isinstance(source, nn.Module):
        if rest["options"]:
            raise ValueError("options are for a factory, but this is a model. Leave them out.")
        usual = {name: getattr(source, name, None) for name in usual}
        usual["conditions"] = usual["conditions"] if isinstance(usual["conditions"], int) else 0
        if not isinstance(usual["directions"], int | str | Irreps):
            usual["directions"] = int("directions" in getattr(source, "keywords", ()))
    found = {name: usual[name] if value is None else value for name, value in given.items()}
    if missing := [name for name, value in found.items() if value is None]:
        raise ValueError(f"The model has no attribute {missing[0]}. Pass {missing[0]}=.")
    directions = found["directions"]
    directions = Irreps(f"{directions}x1o" if isinstance(directions, int) else directions)
    irreps = Irreps(found["irreps_in"]), Irreps(found["irreps_out"])
    return Subject(source, *irreps, found["conditions"], directions.simplify(), **rest)


def run(model: Callable[..., Tensor], inputs: Mapping[str, Any]) -> Tensor:
    keywords = dict(inputs)
    return model(keywords.pop("pos"), keywords.pop("features", None), **keywords)


def _normal(*shape: int) -> Tensor:
    return torch.randn(*shape, dtype=torch.float64)
