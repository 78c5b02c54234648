"""One training run of a fixed CPU time, the same for every model."""

import math
import time

import torch
from torch import Tensor, nn

from eqops.groups import finite_group, transform_grid
from eqops.models import rollout

from ._problems import Problem


class Standardised(nn.Module):
    """Give a model inputs and targets of unit size. A time step is learned as a change."""

    def __init__(self, model: nn.Module, problem: Problem) -> None:
        super().__init__()
        cases = problem.data()["train"]
        x, y = cases[:, :-1], cases[:, 1:]
        self.model, self.residual = model, problem.periodic
        self.mean, self.deviation = 0 if self.residual else x.mean(), x.std()
        self.scale = (y - x if self.residual else y).square().mean().sqrt()

    def forward(self, x: Tensor) -> Tensor:
        y = self.model((x - self.mean) / self.deviation) * self.scale
        return x + y if self.residual else y


def relative_error(predicted: Tensor, true: Tensor) -> Tensor:
    """The mean relative L2 error of a batch of fields."""
    return ((predicted - true).flatten(1).norm(dim=1) / true.flatten(1).norm(dim=1)).mean()


def train(model: nn.Module, problem: Problem, seconds: float, rate: float, augment: bool) -> int:
    """Train with Adam for so many CPU seconds. Returns the number of steps."""
    cases, ndim = problem.data()["train"], problem.ndim
    symmetries = finite_group("Oh", ndim).matrices[:, :ndim, :ndim]
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), foreach=True)
    steps, start = 0, time.process_time()
    while (progress := (time.process_time() - start) / seconds) < 1:
        case, state = (torch.randint(n, (problem.batch,)) for n in cases[:, 1:].shape[:2])
        pairs = torch.stack([cases[case, state], cases[case, state + 1]])
        if augment:
            g = symmetries[torch.randint(len(symmetries), ())]
            pairs = transform_grid(pairs, problem.irreps, g)
        optimiser.param_groups[0]["lr"] = rate * min(20 * progress + 0.02, 1 - progress)
        optimiser.zero_grad()
        relative_error(model(pairs[0]), pairs[1]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimiser.step()
        steps += 1
    return steps


@torch.no_grad()
def step_error(model: nn.Module, cases: Tensor) -> float:
    """The mean error of one prediction, from every fourth state."""
    errors = [relative_error(model(case[:-1:4]), case[1::4]) for case in cases]
    return torch.stack(errors).mean().nan_to_num(math.inf).item()


@torch.no_grad()
def rollout_error(model: nn.Module, cases: Tensor) -> float:
    """The mean error over a rollout from each first state."""
    states = rollout(model, cases[:, 0], cases.shape[1] - 1)
    return relative_error(states.flatten(0, 1), cases[:, 1:].flatten(0, 1)).item()
