import pytest
import torch
from torch import nn
from torch.func import functional_call

from eqops._compute.recompute import recomputed
from eqops.graph import RadiusConv, _integrals, _steerable_kernel
from eqops.models import EqGINO
from eqops.models.eqgino import _blocks


def eqgino(**options):
    return EqGINO.build("2x0e", "0e", size=5, radius=0.6, width=4, depth=3, **options)


def recompute_everything(monkeypatch):
    for module in (_integrals, _steerable_kernel, _blocks):
        monkeypatch.setattr(module, "_KEPT_VALUES", 0)
    monkeypatch.setattr(_integrals, "_KERNEL_ROWS", 300)
    monkeypatch.setattr(_blocks, "_FIELD_VALUES", 1)


@pytest.mark.parametrize(
    "make", [eqgino, lambda: eqgino(tabulate=False), lambda: RadiusConv("2x0e", "1o", radius=1.5)]
)
def test_borrowed_weights_get_their_own_gradients(make, monkeypatch):
    owner, borrower = make().double(), make().double()
    geometry = owner.prepare(torch.randn(60, 3).double(), batch=torch.arange(60) // 20)
    inputs = geometry, torch.randn(60, 2).double()
    weights, own = dict(owner.named_parameters()), list(borrower.parameters())
    leaves = list(weights.values())
    expected = torch.autograd.grad(owner(*inputs).square().sum(), leaves)
    assert all(gradient.any() for gradient in expected)

    def loss(weights):
        return functional_call(borrower, weights, inputs).square().sum()

    recompute_everything(monkeypatch)
    torch.testing.assert_close(torch.autograd.grad(loss(weights), leaves), expected)
    torch.testing.assert_close(tuple(torch.func.grad(loss)(weights).values()), expected)
    assert all(a is b for a, b in zip(borrower.parameters(), own, strict=True))


def test_a_repeated_module_gets_its_weights_back():
    layer = nn.Linear(1, 1, bias=False)
    own, borrowed = layer.weight, nn.Parameter(torch.tensor([[3.0]]))
    layer.weight = borrowed
    y = recomputed(nn.Sequential(layer, layer), torch.ones(1), uses=[layer, layer])
    layer.weight = own
    assert torch.autograd.grad(y, borrowed)[0].item() == 6
    assert layer.weight is own


def test_the_second_call_draws_the_same_random_numbers():
    dropout, x = nn.Dropout(), torch.ones(100, requires_grad=True)
    y = recomputed(dropout, x, uses=[dropout])
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_a_large_batch_keeps_the_fields_of_few_shapes(monkeypatch):
    model = eqgino()

    def fields_kept():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
            model(torch.randn(80, 3), torch.randn(80, 2), batch=torch.arange(80) // 10)
        return sum(t.shape == (5**3, 4) for t in kept)

    recompute_everything(monkeypatch)
    few = fields_kept()
    monkeypatch.setattr(_blocks, "_KEPT_VALUES", 10**6)
    assert fields_kept() == 8 * few > 0
