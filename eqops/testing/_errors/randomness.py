"""Equivariance in distribution, for models that draw random numbers in training mode."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .._element import Element
from .trial import Trial

_DRAWS = 96
_SHUFFLES = 500
_MOST_VALUES = 4096
# The first of the axes that share one random number, if any do.
_SHARED_FROM = {
    functional.dropout: None,
    functional.alpha_dropout: None,
    functional.dropout1d: -1,
    functional.dropout2d: 2,
    functional.dropout3d: -3,
    functional.feature_alpha_dropout: 2,
}


class SmoothDropout(TorchFunctionMode):
    """Replaces dropout by a gain that depends on the size of each thing that could be dropped.

    Both commute with an element just if it permutes those things and acts within each. So the
    gain is equivariant where dropout is equivariant in distribution, and it needs no statistics.
    """

    used = False

    def call(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self:
            return fn(*args, **kwargs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _SHARED_FROM or not (kwargs["training"] and kwargs["p"]):
            return func(*args, **kwargs)
        self.used = True
        x, first = args[0], _SHARED_FROM[func]
        size = x.square()
        if first is not None and (shared := tuple(range(x.ndim))[first:]):
            size = size.mean(shared, keepdim=True)
        gain = 0.5 + size / (size + size.mean() + torch.finfo(x.dtype).tiny)
        return x.copy_(x.clone() * gain) if kwargs["inplace"] else x * gain


def differs_in_distribution(trial: Trial, element: Element) -> bool | None:
    """Whether f(g x) and g f(x) differ in their means or variances. None if f is not random."""
    first = _draw(trial, 0, element, moved=True)
    if torch.equal(first, _draw(trial, 1, element, moved=True)):
        return None
    draws = [_draw(trial, i, element, moved=i < _DRAWS) for i in range(2 * _DRAWS)]
    values = _standard(torch.stack(draws))
    moments = torch.cat([values, _standard(values.abs())], 1)
    # A permutation test: which draws were made on which side should not matter.
    sides = torch.arange(2 * _DRAWS).ge(_DRAWS).double() - 0.5
    orders = torch.rand(_SHUFFLES, len(sides), generator=trial.generator).argsort(1)
    found, chance = ((s @ moments).square().sum(-1) for s in (sides, sides[orders]))
    return bool(found > 1.5 * chance.max() - 0.5 * chance.mean())


def _draw(trial: Trial, number: int, element: Element, *, moved: bool) -> Tensor:
    sandbox = trial.subject.sandbox
    seed, sandbox.seed = sandbox.seed, sandbox.seed + 1 + number
    try:
        outputs = trial.run(trial.rows, element if moved else None)
    finally:
        sandbox.seed = seed
    outputs = outputs if moved else trial.act(element, outputs)
    return torch.cat([y.real.flatten()[:_MOST_VALUES].double().cpu() for y in outputs])


def _standard(x: Tensor) -> Tensor:
    """Columns of unit variance, without those that vary by rounding only."""
    spread = x.std(0)
    return ((x - x.mean(0)) / spread)[:, spread > 1e-4 * x.abs().amax(0)]
