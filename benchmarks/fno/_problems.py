"""The data: decaying Navier-Stokes flow in 2D and 3D, and 2D Darcy flow between walls."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import torch
from torch import Tensor

from eqops.spectral import Curl

INTERVAL, STEPS = 0.2, 20


class Problem(NamedTuple):
    """``data()`` gives each split as ``(cases, states, *cells, C)``; a state predicts the next."""

    irreps: str
    ndim: int
    periodic: bool  # these are time steps, of which a model learns the change
    batch: int
    data: Callable[[], dict[str, Tensor]]


class NavierStokes:
    """Pseudo-spectral and dealiased on a periodic box of side 2 pi, with fourth-order steps."""

    def __init__(self, size: int, ndim: int, viscosity: float, substeps: int) -> None:
        self.shape, self.viscosity, self.substeps = (size,) * ndim, viscosity, substeps
        axes = [torch.fft.fftfreq(size, 1 / size)] * (ndim - 1) + [torch.arange(size // 2 + 1.0)]
        self.k = torch.stack(torch.meshgrid(*axes, indexing="ij"))
        self.squared = self.k.square().sum(0)
        self.kept = self.k.abs().amax(0) < size / 3
        self.forward = partial(torch.fft.rfftn, dim=tuple(range(-ndim, 0)))
        self.inverse = partial(torch.fft.irfftn, s=self.shape)

    def random_flow(self, peak: float) -> Tensor:
        """A divergence-free field of unit mean square speed, with most energy near ``peak``."""
        noise = self.forward(torch.randn(len(self.shape), *self.shape))
        amplitude = self.squared.sqrt() * (-self.squared / peak**2).exp()
        u = self.inverse(self._project(noise * amplitude))
        return u.movedim(0, -1) / u.square().sum(0).mean().sqrt()

    def solve(self, u: Tensor, steps: int) -> Tensor:
        """The velocity ``(*cells, ndim)`` and its next ``steps`` states, ``INTERVAL`` apart."""
        states, v, dt = [u], self.forward(u.movedim(-1, 0)), INTERVAL / self.substeps
        for _ in range(steps):
            for _ in range(self.substeps):
                a = self._rate(v)
                b = self._rate(v + dt / 2 * a)
                c = self._rate(v + dt / 2 * b)
                v = v + dt / 6 * (a + 2 * b + 2 * c + self._rate(v + dt * c))
            states.append(self.inverse(v).movedim(0, -1))
        return torch.stack(states)

    def _rate(self, v: Tensor) -> Tensor:
        u = self.inverse(v)
        force = -1j * (self.forward(u[:, None] * u) * self.k).sum(1)
        return self._project(force) - self.viscosity * self.squared * v

    def _project(self, v: Tensor) -> Tensor:
        return (v - self.k * (self.k * v).sum(0) / self.squared.clamp(min=1)) * self.kept


def darcy_pressure(permeability: np.ndarray) -> np.ndarray:
    """Solve -div(a grad p) = 1 on the unit square by finite volumes, with p = 0 on its walls."""
    n = len(permeability)
    line = scipy.sparse.diags([1.0, -1.0], [0, -1], (n + 1, n))  # from cells to their faces
    eye = scipy.sparse.identity(n)
    difference = scipy.sparse.vstack([scipy.sparse.kron(line, eye), scipy.sparse.kron(eye, line)])
    conductance = 2 * n**2 / (abs(difference) @ (1 / permeability.ravel()))
    matrix = difference.T @ scipy.sparse.diags(conductance) @ difference
    return scipy.sparse.linalg.spsolve(matrix.tocsc(), np.ones(n * n)).reshape(n, n)


def _splits(case: Callable[[], Tensor], *counts: int) -> dict[str, Tensor]:
    torch.manual_seed(0)
    names = zip(("train", "validation", "test"), counts, strict=True)
    return {name: torch.stack([case() for _ in range(count)]) for name, count in names}


@cache
def _velocities() -> dict[str, Tensor]:
    solver = NavierStokes(24, 3, viscosity=0.03, substeps=3)
    return _splits(lambda: solver.solve(solver.random_flow(2), STEPS), 32, 2, 6)


@cache
def _vorticities() -> dict[str, Tensor]:
    solver = NavierStokes(48, 2, viscosity=0.02, substeps=4)
    curl = Curl(spacing=math.tau / 48, ndim=2)
    return _splits(lambda: curl(solver.solve(solver.random_flow(3), STEPS)), 48, 6, 12)


@cache
def _pressures(size: int = 32) -> dict[str, Tensor]:
    k = math.pi * torch.arange(size)
    cosines = (k * (torch.arange(size)[:, None] + 0.5) / size).cos()
    amplitude = 1 / (k[:, None] ** 2 + k**2 + 9)
    amplitude[0, 0] = 0

    def case() -> Tensor:
        noise = cosines @ (amplitude * torch.randn(size, size)) @ cosines.T
        permeability = torch.where(noise > 0, 12.0, 3.0)
        pressure = torch.from_numpy(darcy_pressure(permeability.numpy())).float()
        return torch.stack([permeability, pressure])[..., None]

    return _splits(case, 1000, 48, 200)


PROBLEMS = {
    "2D Navier-Stokes": Problem("0o", 2, True, 2, _vorticities),
    "2D Darcy": Problem("0e", 2, False, 4, _pressures),
    "3D Navier-Stokes": Problem("1o", 3, True, 1, _velocities),
}
