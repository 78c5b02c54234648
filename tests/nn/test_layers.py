import pytest
import torch
from e3nn import o3
from hypothesis import given

from eqops.groups import irreps_to_tensor, transform_features
from eqops.nn import MLP, Conditioning, Gate, InvariantNorms, Linear, Norm, Quadratic, Sequential
from eqops.testing import Features, check_equivariance, strategies
from tests.nn.contract import assert_contract, assert_exact, assert_traces

MIXED = "2x0e + 1o + 0o + 2e + 2x1o"
LAYERS = {
    "linear": lambda irreps: Linear(irreps, o3.Irreps(list(irreps)[::-1]) + irreps),
    "wide linear": lambda irreps: Linear(wide := o3.Irreps([(200, ir) for _, ir in irreps]), wide),
    "gate": Gate,
    "norm": Norm,
    "quadratic": lambda irreps: Quadratic(irreps, irreps + "0e", channels=2),
}


def rows(layer, count=5):
    return torch.randn(count, layer.irreps_in.dim, dtype=torch.float64)


def stirred(layer):
    """Biases start at zero and gains at one, which would hide one put in the wrong place."""
    for parameter in layer.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return layer


@pytest.mark.parametrize("name", LAYERS)
@given(strategies.irreps(lmax=3), strategies.orthogonal())
def test_layers_commute_with_o3(name, irreps, matrix):
    layer = stirred(LAYERS[name](irreps)).double()
    x = rows(layer)
    expected = transform_features(layer(x), layer.irreps_out, matrix)
    error = layer(transform_features(x, layer.irreps_in, matrix)) - expected
    assert error.abs().max() < 1e-12 * expected.abs().max()


def test_conditioning_commutes_with_o3_and_a_relu_after_it_does_not():
    layer = stirred(Conditioning(MIXED, 2)).double()
    args = rows(layer), torch.randn(1, 2).double()
    specs = {"inputs": (Features(MIXED), None), "output": Features(MIXED)}
    assert_exact(layer, args, **specs)
    assert not check_equivariance(lambda x, c: layer(x, c).relu(), args, samples=2, **specs).passed


@pytest.mark.parametrize("name", ["linear", "gate", "norm", "quadratic"])
def test_contract(name):
    def make():
        return LAYERS[name](o3.Irreps(MIXED))

    x = rows(make())
    x[0] *= 0 if name != "norm" else 1
    assert_contract(make, x)


def test_contract_of_the_other_layers():
    assert_contract(lambda: InvariantNorms("0e + 1o"), torch.randn(6, 4).double())
    assert_contract(lambda: MLP([3, 8, 2]), torch.randn(4, 3).double())
    assert_contract(lambda: Conditioning("0e + 1o", 2), *torch.randn(3, 6).double().split(4, 1))
    assert_contract(lambda: Sequential(Linear("1o", "2x1o"), Norm("2x1o")), torch.eye(3).double())


def test_a_network_compiles():
    gate = Gate(MIXED)
    layers = Quadratic("0e + 1o + 1e", gate.irreps_in), gate, Norm(MIXED), Linear(MIXED, "4x0e")
    assert_traces(Sequential(*layers, MLP([4, 4, 1])), torch.randn(5, 7))
    assert_traces(Conditioning("0e + 1o", 2), torch.randn(5, 4), torch.randn(1, 2))


@pytest.mark.parametrize("copies", [2, 150])
def test_linear_equals_e3nn(copies):
    irreps = o3.Irreps(f"{copies}x0e + {copies}x1o")
    ours, theirs = stirred(Linear(irreps, irreps)), o3.Linear(irreps, irreps, biases=True)
    theirs.weight.data = torch.cat([w.T.flatten() for w in ours.weights.values()]) * copies**0.5
    theirs.bias.data = ours.bias.data
    x = torch.randn(2, 3, irreps.dim)
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)


def test_gate_known_answer():
    y = Gate("1o + 0e")(torch.tensor([2.0, 4, 6, 1, 0]))
    torch.testing.assert_close(y, torch.tensor([1, 2, 3, 0.841345]))


def test_norm_gives_unit_mean_square_and_is_smooth_at_zero():
    layer = Norm(MIXED).double()
    torch.testing.assert_close(layer(1e4 * rows(layer)).square().mean(1), torch.ones(5).double())
    assert torch.autograd.gradgradcheck(layer, 0 * rows(layer, 1).requires_grad_())


def test_quadratic_spans_the_outer_product_of_two_vectors():
    layer = Quadratic("2x1o", "0e + 1e + 2e", channels=1).double()
    layer.factors.weights["1o"].data = torch.eye(2).double()
    for weight in layer.mix.weights.values():
        weight.data.fill_(1)
    a, b = torch.randn(2, 3).double()
    torch.testing.assert_close(irreps_to_tensor(layer(torch.cat([a, b]))), a.outer(b))


def test_conditioning_batch_equals_the_loop():
    layer, conditions = Conditioning("0e + 1o", 2), torch.randn(2, 2)
    fields = torch.randn(2, 3, 3, 3, 4)
    loop = torch.stack([layer(*each) for each in zip(fields, conditions, strict=True)])
    torch.testing.assert_close(layer(fields, conditions), loop)
    points = layer(fields.view(-1, 4), conditions, torch.arange(2).repeat_interleave(27))
    torch.testing.assert_close(points, loop.view(-1, 4))
    assert not torch.allclose(layer(fields[0], conditions[1]), loop[0])


def test_invariant_norms_equal_e3nns_and_have_derivatives_at_zero():
    irreps, x = "2x1o + 0o + 2e + 1o", torch.randn(2, 5, 15).double()
    for squared in (False, True):
        expected = o3.Norm(irreps, squared=squared).double()(x)
        found = InvariantNorms(irreps, squared=squared)(x)
        torch.testing.assert_close(found, expected, atol=1e-12, rtol=1e-12)
    assert InvariantNorms("1o")(torch.tensor([0, 3e-15, 4e-15])).item() / 5e-15 == pytest.approx(1)
    assert not torch.func.hessian(InvariantNorms("0e + 1o"))(torch.zeros(4)).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Linear("1o", "0e"), "No path leads from 1x1o to the output 0e"),
        (lambda: Linear("", "0e"), "No path"),
        (lambda: Linear("0e", ""), "irreps_out is empty"),
        (lambda: Linear("1o", "1o")(torch.ones(2, 4)), "width 3"),
        (lambda: Quadratic("1o", "2o"), "No path leads from 1x1o to the output 2o"),
        (lambda: MLP([1, 1])(torch.ones(1).long()), "features are real"),
        (lambda: MLP([3]), r"sizes=\[3\]"),
        (lambda: Sequential(Norm("1o"), Norm("1e")), "produces 1x1o but layer 1 .* expects 1x1e"),
        (lambda: Sequential(Norm("1o"), torch.nn.ReLU()), "does not say how"),
        (lambda: Conditioning("0e", 1)(torch.ones(5, 1), torch.ones(2, 1)), "batch="),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
