"""One model of another package, with what is needed to know the truth about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from torch import nn

from eqops.testing import Report

ROTATIONS = Rotation.random(3, random_state=0).as_matrix()
ORTHOGONAL = [ROTATIONS[0], -ROTATIONS[1], -ROTATIONS[2]]


@dataclass
class Case:
    """``undone(g)`` is g^-1 f(g x) as a list of arrays, written without eqops.

    ``check`` holds all that a user would write, and ``call`` is one bare call of the model.
    ``plant`` breaks the model, and returns the names that may then be blamed: none if it has no
    PyTorch layers. A model that is not equivariant as it comes lists its ``culprits`` instead.
    """

    package: str
    model: str
    check: Callable[[], Report]
    call: Callable[[], Any]
    undone: Callable[[Any], list[Any]]
    bug: str = ""
    plant: Callable[[], list[str]] | None = None
    elements: Any = tuple(ORTHOGONAL)
    identity: Any = None
    train: Callable[[], None] | None = None  # makes the weights as large as training would
    culprits: list[str] | None = None

    def brute_force(self) -> float:
        expected = self.undone(np.eye(3) if self.identity is None else self.identity)
        return max(
            float(np.abs(y - x).max() / np.abs(x).max())
            for g in self.elements
            for x, y in zip(map(plain, expected), map(plain, self.undone(g)), strict=True)
        )


def plain(x: Any) -> np.ndarray:
    return np.array(x.detach() if hasattr(x, "detach") else x, dtype=float)


def enlarge_weights(model: nn.Module) -> None:
    for weight in model.parameters():
        if weight.any():
            weight.data *= max(3, 0.3 / weight.abs().mean().item())


class Bug(nn.Module):
    def __init__(self, fault: Callable[..., Any]) -> None:
        super().__init__()
        self.fault = fault

    def forward(self, x: Any) -> Any:
        return self.fault(x)


class _Followed(nn.Module):
    def __init__(self, layer: nn.Module, bug: nn.Module) -> None:
        super().__init__()
        self.layer, self.bug = layer, bug

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.bug(self.layer(*args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("layer"), name)


def after(model: nn.Module, name: str, fault: Any) -> Callable[[], list[str]]:
    """Plant a module, or a function in one, behind the layer of this name."""

    def plant() -> list[str]:
        bug = fault if isinstance(fault, nn.Module) else Bug(fault)
        parent, _, child = name.rpartition(".")
        layer = model.get_submodule(name)
        setattr(model.get_submodule(parent), child, _Followed(layer, bug).train(layer.training))
        return [f"{name}.bug"]

    return plant
