import pytest
import torch

from eqops.nn import Polynomial, VectorPerceptron
from eqops.testing import Features, check_equivariance


def report(layer, irreps_out):
    x = torch.randn(20, layer.irreps_in.dim).double()
    specs = {"inputs": (Features(layer.irreps_in),), "output": Features(irreps_out)}
    return check_equivariance(layer.double(), (x,), group="O3", samples=4, **specs)


@pytest.mark.parametrize(
    ("make", "irreps_out", "wrong"),
    [(VectorPerceptron, "0e + 2x1o", "0e + 2x1e"), (Polynomial, "0o + 2e + 1o", "0e + 2e + 1o")],
)
def test_exact_under_o3(make, irreps_out, wrong):
    layer = make("2x0e + 3x1o", irreps_out)
    assert report(layer, irreps_out).error < 1e-12
    assert not report(layer, wrong).passed


def test_the_perceptron_learns_a_projection():
    layer, x = VectorPerceptron("2x1o", "4x1o"), torch.randn(256, 2, 3)
    normal, vector = torch.nn.functional.normalize(x[:, 0]), 0.5 * x[:, 1]
    tangent = vector - normal * (normal * vector).sum(1, keepdim=True)
    optimizer = torch.optim.Adam(layer.parameters(), 0.01)
    for _ in range(200):
        error = (layer(torch.cat([normal, vector], 1))[:, :3] - tangent).norm() / tangent.norm()
        optimizer.zero_grad()
        error.backward()
        optimizer.step()
    assert error < 0.1


def test_impossible_irreps_are_refused():
    with pytest.raises(ValueError, match="No product of 2x0e gives 1o"):
        Polynomial("2x0e", "1o")
    with pytest.raises(ValueError, match="followed by vectors"):
        VectorPerceptron("1o + 0e", "0e")
