"""Time stepping with a model."""

from collections.abc import Callable
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from .._interface import interface


def rollout(
    step: Callable[..., Tensor], x: Tensor, steps: int, *, residual: bool = False, **keywords: Any
) -> Tensor:
    """Apply ``step`` to its own output, and return the states after 1 to ``steps`` steps.

    Gradients flow through every step; use ``torch.no_grad()`` to predict.

    Parameters
    ----------
    step : callable
        Maps a state ``(batch, ...)`` to the next. It also receives ``keywords``. With ``pos=`` it
        is called as a point model is, ``step(pos, x, ...)``, and the state is ``(points, C)``.
    residual : bool
        ``step`` returns the change of the state, which is usually easier to learn.

    Returns
    -------
    Tensor
        ``(batch, steps, ...)``, or ``(points, steps, C)``.

    Examples
    --------
    >>> rollout(lambda x: x / 2, torch.tensor([8.0]), 3)
    tensor([[4., 2., 1.]])
    """
    if steps < 1:
        raise ValueError(f"steps={steps} leaves nothing to return. Pass 1 or more.")
    given, made = (Irreps(getattr(step, name, "")) for name in ("irreps_in", "irreps_out"))
    if given.simplify() != made.simplify():
        raise ValueError(
            f"The step maps {given} to {made}, so it cannot take its own output. Give it equal "
            "irreps, or wrap it in a function that adds the inputs which stay fixed."
        )
    if keywords.get("query") is not None:
        raise ValueError(
            "With query= the output lies on other points than the next step reads. Leave it out, "
            "and call the model with query= on the last state."
        )
    states = []
    for _ in range(steps):
        y = _call(step, x, keywords)
        if y.shape != x.shape:
            raise ValueError(
                f"The step maps shape {tuple(x.shape)} to {tuple(y.shape)}. It must keep the shape."
            )
        x = x + y if residual else y
        states.append(x)
    return torch.stack(states, 1)


def _call(step: Callable[..., Tensor], x: Tensor, keywords: dict[str, Any]) -> Tensor:
    """Points come first, unless the step names them after its state, as ``f(x, pos)`` does."""
    _, named, reads_points = interface(step)
    if "pos" not in keywords or "pos" in named or not reads_points:
        return step(x, **keywords)
    return step(keywords["pos"], x, **{k: v for k, v in keywords.items() if k != "pos"})
