import copy
import random

import numpy as np
import pytest
import torch
from torch import nn

from eqops.testing import Points, check_equivariance
from tests.testing.zoo.base import Gate, Wire, chain, length


def restless(self, v):
    """Writes to its input, its buffers, its weights, their gradients and every generator."""
    self.count += 1
    self.latest = length(v).mean()
    self.net.gate.net[0].bias.data.clamp_(max=0)
    self.net(v.mul_(2)).sum().backward()
    return self.net(v) * (2 + random.random() + np.random.rand() + torch.rand(()))


@pytest.mark.parametrize("closure", [False, True])
@pytest.mark.parametrize("random_weights", [False, True])
def test_everything_is_left_as_it_was(closure, random_weights):
    model = Wire(restless, net=chain(gate=Gate(), drop=nn.Dropout(), act=nn.Tanh()))
    model.register_buffer("count", torch.zeros(()))
    model.register_buffer("latest", torch.zeros(()))
    model.net.gate.eval()
    v = torch.randn(9, 3)
    given, state = v.clone(), copy.deepcopy(model.state_dict())
    modes = [module.training for module in model.modules()]
    generators = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].copy()

    fn = (lambda v: model(v)) if closure else model
    report = check_equivariance(
        fn, v, inputs="1o", output="1o", samples=2, random_weights=random_weights
    )

    assert report.culprit == "net.act"
    assert torch.equal(v, given)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert [module.training for module in model.modules()] == modes
    assert all(weight.grad is None for weight in model.parameters())
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())
    assert torch.equal(torch.get_rng_state(), generators[0])
    assert random.getstate() == generators[1]
    assert (np.random.get_state()[1] == generators[2]).all()


def test_weights_cached_by_eval_are_not_left_enlarged():
    class Cached(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.tensor(2.0))
            self.register_buffer("cache", torch.tensor(2.0))

        def train(self, mode=True):
            self.cache.copy_(self.gain.detach())
            self.number = self.gain.item()
            return super().train(mode)

        def forward(self, v):
            return v * self.cache * self.number

    model, v = Cached().eval(), torch.randn(9, 3)
    assert check_equivariance(model, v, inputs="1o", output="1o", samples=2)
    assert torch.equal(model(v), 4 * v) and not model.training


def test_the_default_device_is_the_model_s_alone():
    """On the meta device, any tensor that the tester made there would have no values."""
    model, v, seen = chain(gate=Gate(), act=nn.Tanh()), torch.randn(9, 3), set()

    def fn(v):
        seen.add(torch.empty(0).device.type)
        return model(v)

    with torch.device("meta"):
        report = check_equivariance(fn, v, inputs=Points(), output="1o", group="E3", samples=2)
        assert "Culprit: act" in str(report) and report.to_json()
    assert seen == {"meta"}


def test_modes_are_restored_when_the_model_raises():
    model = nn.Linear(5, 5)
    with pytest.raises(RuntimeError, match="shapes"):
        check_equivariance(model, torch.randn(4, 3), inputs="1o", output="1o")
    assert model.training


def test_a_pending_backward_pass_survives():
    model, v = Gate(), torch.randn(9, 3)
    loss = model(v).sum()
    assert check_equivariance(model, v, inputs="1o", output="1o", samples=2)
    loss.backward()
    assert model.net[0].weight.grad.any()


def test_a_lazy_module_stays_lazy():
    model = nn.LazyLinear(3)
    report = check_equivariance(model, torch.randn(9, 3), inputs="1o", output="1o", samples=2)
    assert not report.passed and "random numbers" not in str(report)
    assert model.has_uninitialized_params()


def test_a_cache_keeps_matching_its_key():
    def cached(self, pos):
        if self.key != pos[0, 0].item():
            self.key, self.centre = pos[0, 0].item(), pos.mean(0)
        return pos - self.centre

    model, pos = Wire(cached), torch.randn(9, 3)
    model.key = None
    model.register_buffer("centre", torch.zeros(3))
    assert check_equivariance(model, pos, inputs=Points(), output="1o", group="E3", samples=2)
    torch.testing.assert_close(model(pos), pos - pos.mean(0))


@pytest.mark.parametrize("act", [nn.Identity(), nn.Tanh()])
def test_function_transforms(act):
    models = {0: [[[chain(gate=Gate(), act=act)]]]}  # too deep to be seen before the call
    gradient = torch.func.grad(lambda v: models[0][0][0][0](v).norm())
    with torch.no_grad():
        report = check_equivariance(
            gradient, torch.randn(9, 3), inputs="1o", output="1o", samples=2
        )
    assert report.passed == isinstance(act, nn.Identity)
