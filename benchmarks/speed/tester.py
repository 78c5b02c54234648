"""A passing equivariance check, beside the bare model calls that it makes."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from e3nn import o3
from torch import nn

from eqops.testing import Features, Grid, Points, assert_equivariant

from .harness import Case

Problem = tuple[Callable[[torch.Tensor], torch.Tensor], torch.Tensor, dict]


def cases() -> Iterator[Case]:
    problems = [
        ("check E3, small MLP", f"{count:,} points", partial(_mlp, count))
        for count in (100, 10_000, 100_000)
    ]
    problems += [
        ("check Oh, two Conv3d", "64^3 x 2", _convolutions),
        ("check Oh, one e3nn Linear", "64^3 x 4", _pointwise),
    ]
    for name, size, problem in problems:
        yield Case(
            name, size, partial(_check, problem), partial(_calls, problem), "its model calls"
        )


def _check(problem: Callable[[torch.device], Problem], device: torch.device) -> Callable:
    fn, x, specs = problem(device)
    return lambda: assert_equivariant(fn, x, **specs)


def _calls(problem: Callable[[torch.device], Problem], device: torch.device) -> Callable:
    fn, x, specs = problem(device)
    count = assert_equivariant(fn, x, **specs).calls

    @torch.no_grad()
    def call() -> None:
        for _ in range(count):
            fn(x)

    return call


def _mlp(count: int, device: torch.device) -> Problem:
    net = nn.Sequential(nn.Linear(1, 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, 1))
    net.to(device)

    def fn(pos: torch.Tensor) -> torch.Tensor:
        centred = pos - pos.mean(0)
        return centred * net(centred.norm(dim=-1, keepdim=True))

    specs = {"inputs": Points(), "output": Features("1o"), "group": "E3"}
    return fn, torch.randn(count, 3, device=device), specs


def _convolutions(device: torch.device) -> Problem:
    model = nn.Sequential(nn.Conv3d(2, 8, 3, padding=1), nn.GELU(), nn.Conv3d(8, 2, 3, padding=1))
    distance = torch.cartesian_prod(*[torch.tensor([1, 0, 1])] * 3).sum(1).view(3, 3, 3)
    for conv in model[::2]:
        conv.weight.data = 0.1 * torch.randn(*conv.weight.shape[:2], 4)[..., distance]
    spec = Grid("2x0e", channel_dim=1)
    field = torch.randn(1, 2, 64, 64, 64, device=device)
    return model.to(device), field, {"inputs": spec, "output": spec, "group": "Oh"}


def _pointwise(device: torch.device) -> Problem:
    spec = Grid("0e + 1o")
    model = o3.Linear("0e + 1o", "0e + 1o").to(device)
    field = torch.randn(1, 64, 64, 64, 4, device=device)
    return model, field, {"inputs": spec, "output": spec, "group": "Oh"}
