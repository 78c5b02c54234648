"""A refusal to differentiate a function that has steps."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from .._compute.eager import may_be_transformed


def without_derivative(distances: Tensor) -> Tensor:
    """The same values, which raise if a derivative is taken through them."""
    if torch.compiler.is_compiling():
        if distances.requires_grad:
            _refuse()
        return distances
    asked = distances.requires_grad or may_be_transformed()
    return _NoDerivative.apply(distances) if asked else distances


def _refuse(*_: Any) -> NoReturn:
    raise RuntimeError(
        "A derivative by the points or queries was asked of a kernel integral with a hard cutoff. "
        "Its output jumps wherever a node enters the radius, and autograd would miss the jumps. "
        "Use EqGINO.build(..., twice_differentiable=True), or give the layer "
        "cutoff=smooth_cutoff. If you need no such derivative, detach the points."
    )


class _NoDerivative(torch.autograd.Function):
    generate_vmap_rule = True
    backward = jvp = staticmethod(_refuse)  # type: ignore[assignment]

    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        pass
