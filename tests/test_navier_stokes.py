import pytest
import torch

navier_stokes = pytest.importorskip("benchmarks.navier_stokes", reason="needs neuraloperator")


def test_solver_carries_a_decaying_beltrami_flow_with_the_mean():
    mean, time = torch.tensor([0.7, -0.4, 0.2]), 3 * navier_stokes.INTERVAL
    axis = torch.arange(8) * torch.pi / 4
    pos = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), -1)

    def beltrami(pos):
        return pos.roll(1, -1).sin() + pos.roll(-1, -1).cos()

    expected = mean + beltrami(pos - mean * time) * torch.e ** (-navier_stokes.VISCOSITY * time)
    solved = navier_stokes.Solver(8).solve(mean + beltrami(pos), 3)[-1]
    torch.testing.assert_close(solved, expected, atol=1e-5, rtol=0)
