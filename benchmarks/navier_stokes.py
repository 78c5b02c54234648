"""EqFNO beside neuraloperator's FNO on time steps of 3D Navier-Stokes, at equal training time.

Run ``python -m benchmarks.navier_stokes``. Every model gets the same data, loss and optimiser, a
search over its own sizes and the same learning rates on validation flows, and one final run.
"""

import argparse
import math
import re
import sys
import time
from collections.abc import Callable
from functools import cache, partial

import torch
from neuralop.models import FNO
from torch import Tensor, nn

from eqops.groups import cube_symmetries, transform_grid
from eqops.models import EqFNO, rollout
from eqops.nn import MLP, Linear
from eqops.spectral import FourierBlock, IsotropicSpectralConv

SIZE, VISCOSITY, INTERVAL, SUBSTEPS, STEPS = 24, 0.03, 0.2, 3, 20
FLOWS = {"train": 32, "validation": 2, "test": 6}
RATES = (3e-2, 1e-2, 1e-1)  # sizes are compared at the first


class Solver:
    """Pseudo-spectral and dealiased on a periodic box of side 2 pi, with fourth-order steps."""

    def __init__(self, size: int = SIZE) -> None:
        axis = torch.fft.fftfreq(size, 1 / size)
        self.k = torch.stack(torch.meshgrid(axis, axis, axis[: size // 2 + 1], indexing="ij"))
        self.squared = self.k.square().sum(0)
        self.kept = self.k.abs().amax(0) < size / 3
        self.forward = partial(torch.fft.rfftn, dim=(1, 2, 3))
        self.inverse = partial(torch.fft.irfftn, s=(size,) * 3, dim=(1, 2, 3))

    def random_flow(self) -> Tensor:
        """A divergence-free field of unit mean square speed, with most energy near |k| = 2."""
        noise = self.forward(torch.randn(3, *self.squared.shape[:1] * 3))
        u = self.inverse(self._project(noise * self.squared.sqrt() * (-self.squared / 4).exp()))
        return u.movedim(0, -1) / u.square().sum(0).mean().sqrt()

    def solve(self, u: Tensor, steps: int) -> Tensor:
        """The flow ``(X, Y, Z, 3)`` and its next ``steps`` states, ``INTERVAL`` apart."""
        states, v, dt = [u], self.forward(u.movedim(-1, 0)), INTERVAL / SUBSTEPS
        for _ in range(steps):
            for _ in range(SUBSTEPS):
                a = self._rate(v)
                b = self._rate(v + dt / 2 * a)
                c = self._rate(v + dt / 2 * b)
                v = v + dt / 6 * (a + 2 * b + 2 * c + self._rate(v + dt * c))
            states.append(self.inverse(v).movedim(0, -1))
        return torch.stack(states)

    def _rate(self, v: Tensor) -> Tensor:
        vorticity = self.inverse(torch.linalg.cross(1j * self.k, v, dim=0))
        force = self.forward(torch.linalg.cross(self.inverse(v), vorticity, dim=0))
        return self._project(force) - VISCOSITY * self.squared * v

    def _project(self, v: Tensor) -> Tensor:
        return (v - self.k * (self.k * v).sum(0) / self.squared.clamp(min=1)) * self.kept


class PeerFNO(nn.Module):
    """neuraloperator's FNO with channels last, and no coordinates since the flow has no origin."""

    def __init__(self, width: int, modes: int, layers: int) -> None:
        super().__init__()
        self.fno = FNO((2 * modes,) * 3, 3, 3, width, layers, positional_embedding=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.fno(x.movedim(-1, 1).contiguous()).movedim(1, -1)


class Standardised(nn.Module):
    """Give a model inputs and targets of unit variance."""

    def __init__(self, model: nn.Module, flows: Tensor) -> None:
        super().__init__()
        self.model, self.state, self.change = model, flows.std(), flows.diff(dim=1).std()

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x / self.state) * self.change


def scalar_fno(width: int, modes: int, layers: int) -> EqFNO:
    """The isotropic layer of the EqGINO paper, which takes the velocity as three scalars."""
    hidden = f"{width}x0e"
    blocks = [
        FourierBlock(IsotropicSpectralConv(hidden, hidden, modes), MLP([width, 2 * width, width]))
        for _ in range(layers)
    ]
    model = EqFNO(Linear("3x0e", hidden), blocks, Linear(hidden, "3x0e"))
    with torch.no_grad():  # start near the identity, as EqFNO.build does
        for block in blocks:
            for weight in (*block.conv.parameters(), *block.pointwise[0].layers[-1].parameters()):
                weight *= 0.25
    return model


def steerable_fno(width: int, modes: int, layers: int) -> EqFNO:
    hidden = f"{width}x1o + {width}x1e"
    return EqFNO.build("1o", "1o", hidden=hidden, modes=modes, depth=layers, gate=False)


Size = tuple[int, int, int]  # width, modes, layers
Build = Callable[[int, int, int], nn.Module]
SIZES = {
    steerable_fno: ((2, 12, 2), (2, 12, 3), (4, 12, 2)),
    PeerFNO: ((12, 6, 2), (8, 8, 2), (12, 8, 2)),
    scalar_fno: ((16, 12, 2),),
}
MODELS = {  # how each is built, and whether it trains on turned and mirrored flows
    "EqFNO": (steerable_fno, False),
    "FNO": (PeerFNO, False),
    "FNO, cube augmentation": (PeerFNO, True),
    "Isotropic scalar layers": (scalar_fno, False),
}


@cache
def make_flows() -> dict[str, Tensor]:
    torch.manual_seed(0)
    solver = Solver()
    return {
        name: torch.stack([solver.solve(solver.random_flow(), STEPS) for _ in range(count)])
        for name, count in FLOWS.items()
    }


def relative_error(predicted: Tensor, true: Tensor) -> Tensor:
    """The relative L2 error of each field."""
    return (predicted - true).flatten(-4).norm(dim=-1) / true.flatten(-4).norm(dim=-1)


def train(model: nn.Module, flows: Tensor, seconds: float, rate: float, augment: bool) -> int:
    """Learn the change over one interval for so many CPU seconds. Returns the number of steps."""
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99))
    symmetries, steps, start = cube_symmetries(), 0, time.process_time()
    while (progress := (time.process_time() - start) / seconds) < 1:
        flow, first = torch.randint(len(flows), ()), torch.randint(STEPS, ())
        pair = flows[flow, first : first + 2]
        if augment:
            pair = transform_grid(pair, "1o", symmetries[torch.randint(48, ())])
        optimiser.param_groups[0]["lr"] = rate * min(20 * progress + 0.02, 1 - progress)
        optimiser.zero_grad()
        relative_error(pair[:1] + model(pair[:1]), pair[1:]).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        steps += 1
    return steps


@torch.no_grad()
def step_error(model: Callable[[Tensor], Tensor], flows: Tensor) -> float:
    """The mean error of one step, from every fourth state."""
    errors = [relative_error(f[:-1:4] + model(f[:-1:4]), f[1::4]) for f in flows]
    return torch.cat(errors).mean().nan_to_num(math.inf).item()


@torch.no_grad()
def rollout_errors(model: Callable[[Tensor], Tensor], flows: Tensor) -> Tensor:
    """The mean error after each step of a rollout."""
    return relative_error(rollout(model, flows[:, 0], STEPS, residual=True), flows[:, 1:]).mean(0)


def fit(
    build: Build, size: Size, rate: float, seconds: float, augment: bool = False
) -> tuple[nn.Module, int]:
    """A trained model, and the number of steps that it took."""
    flows = make_flows()["train"]
    torch.manual_seed(0)
    model = Standardised(build(*size), flows)
    return model, train(model, flows, seconds, rate, augment)


@cache
def trial(build: Build, size: Size, rate: float, seconds: float) -> float:
    """The validation error after a quarter of the time."""
    error = step_error(fit(build, size, rate, seconds / 4)[0], make_flows()["validation"])
    print(f"{build.__name__} {size} at {rate}: {error:.4f}", file=sys.stderr, flush=True)
    return error


def report(name: str, size: Size, rate: float, seconds: float) -> str:
    """Train a model in full, and return its row of test errors."""
    build, augment = MODELS[name]
    model, steps = fit(build, size, rate, seconds, augment)
    count = sum(p.numel() * (1 + p.is_complex()) for p in model.parameters())
    return _row(name, f"{size} | {rate} | {count:,} | {steps}", model)


def _row(name: str, settings: str, model: Callable[[Tensor], Tensor]) -> str:
    flows = make_flows()["test"]
    one, errors = step_error(model, flows), rollout_errors(model, flows)
    return f"| {name} | {settings} | {one:.4f} | {errors.mean():.4f} | {errors[-1]:.4f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="CPU time of each final run")
    parser.add_argument("--only", default="", help="a pattern that a model's name must hold")
    args = parser.parse_args()
    torch.set_num_threads(1)
    print(
        "| Model | Width, modes, layers | Rate | Parameters | Steps "
        f"| One step | Rollout, mean | Step {STEPS} |\n|---|---|--:|--:|--:|--:|--:|--:|"
    )
    print(_row("No change", "| | |", torch.zeros_like))
    for name, (build, _) in MODELS.items():
        if re.search(args.only, name):
            size = min(SIZES[build], key=lambda size: trial(build, size, RATES[0], args.seconds))
            rate = min(RATES, key=lambda rate: trial(build, size, rate, args.seconds))
            print(report(name, size, rate, args.seconds), flush=True)


if __name__ == "__main__":
    main()
