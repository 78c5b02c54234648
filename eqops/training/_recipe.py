"""The optimiser and its schedule."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ._config import Config

_NARROWEST = 16  # thinner matrices are input and output layers, which AdamW suits better
_MOMENTUM = 0.95
_WARM_UP = 0.03


class Muon(torch.optim.AdamW):
    """Muon for hidden weight matrices and AdamW for all other parameters, after clipping.

    Muon steps along the orthogonal factor of a matrix's momentum. That step is scaled to the
    size of one of AdamW's, so one learning rate serves both.

    Examples
    --------
    >>> layer = torch.nn.Linear(32, 32)
    >>> optimizer = Muon(layer.parameters())
    >>> layer(torch.randn(64, 32)).square().mean().backward()
    >>> optimizer.step()
    """

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float = 5e-3, weight_decay: float = 0.01
    ) -> None:
        listed = list(parameters)
        super().__init__(
            listed, lr=lr, betas=(0.9, 0.99), weight_decay=weight_decay, fused=_real(listed)
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        nn.utils.clip_grad_norm_([p for group in self.param_groups for p in group["params"]], 1.0)
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for p in group["params"]:
                hidden = p.ndim == 2 and min(p.shape) >= _NARROWEST and not p.is_complex()
                if hidden and p.grad is not None:
                    by_shape[p.shape].append(p)
            for matrices in by_shape.values():
                self._step_matrices(matrices, group["lr"], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrices(self, matrices: list[Any], lr: float, weight_decay: float) -> None:
        ahead = []
        for p in matrices:
            if not self.state[p]:  # AdamW's loader expects a step in every state
                self.state[p] = {"step": torch.zeros(()), "momentum": torch.zeros_like(p)}
            momentum = self.state[p]["momentum"].lerp_(p.grad, 1 - _MOMENTUM)
            ahead.append(p.grad.lerp(momentum, _MOMENTUM))
            p.grad = None  # so that AdamW passes over it
        for p, update in zip(matrices, _orthogonalize(torch.stack(ahead)), strict=True):
            p.mul_(1 - lr * weight_decay).add_(update, alpha=-0.2 * lr * max(p.shape) ** 0.5)


def _orthogonalize(x: Tensor) -> Tensor:
    """Bring the singular values of ``(B, m, n)`` near one by Newton-Schulz steps."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalize(x.mT).mT
    x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


def make_optimizer(model: nn.Module, config: Config) -> torch.optim.Optimizer:
    parameters = list(model.parameters())
    if config.optimizer == "adam":
        return torch.optim.Adam(parameters, config.learning_rate or 1e-3, fused=_real(parameters))
    rate = config.learning_rate or getattr(model, "learning_rate", 5e-3)
    return Muon(parameters, rate, getattr(model, "weight_decay", 0.01))


def _real(parameters: Iterable[Tensor]) -> bool:
    return not any(p.is_complex() for p in parameters)


def set_learning_rate(optimizer: torch.optim.Optimizer, progress: float) -> None:
    """Warm up, then decay linearly to zero as ``progress`` goes from 0 to 1.

    Examples
    --------
    >>> optimizer = Muon(torch.nn.Linear(2, 2).parameters(), lr=0.01)
    >>> set_learning_rate(optimizer, 1.0)
    >>> optimizer.param_groups[0]["lr"]
    0.0
    """
    factor = max(0.0, min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP)))
    for group in optimizer.param_groups:
        group["lr"] = factor * optimizer.defaults["lr"]
