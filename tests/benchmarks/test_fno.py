import numpy as np
import pytest
import torch

from benchmarks.fno._problems import INTERVAL, NavierStokes, darcy_pressure


@pytest.mark.parametrize("ndim", [2, 3])
def test_solver_carries_a_decaying_steady_flow_with_the_mean(ndim):
    mean, time = torch.tensor([0.7, -0.4, 0.2][:ndim]), 3 * INTERVAL
    pos = torch.stack(torch.meshgrid(*[torch.arange(8) * torch.pi / 4] * ndim, indexing="ij"), -1)

    def steady(pos):
        return pos.roll(1, -1).sin() + pos.roll(-1, -1).cos()

    expected = mean + steady(pos - mean * time) * torch.e ** (-0.03 * time)
    solved = NavierStokes(8, ndim, 0.03, 3).solve(mean + steady(pos), 3)[-1]
    torch.testing.assert_close(solved, expected, atol=1e-5, rtol=0)


def test_darcy_pressure_at_the_centre_of_a_uniform_square():
    assert darcy_pressure(np.full((33, 33), 2.0))[16, 16] == pytest.approx(0.07367 / 2, rel=2e-3)
