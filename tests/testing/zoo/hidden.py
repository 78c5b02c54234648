"""Faults that eval mode, small weights or mixed precision hide, and their correct twins."""

import numpy as np
import torch
from e3nn import nn as e3nn_layers
from torch import nn

from tests.testing.zoo.base import (
    Entry,
    Gate,
    Mix,
    Wire,
    broken,
    chain,
    length,
    mlp,
    on_grid,
    on_vectors,
    symmetric_conv,
)


def dropout_on_components(eps):
    return broken(on_vectors(chain(gate=Gate(), drop=nn.Dropout(0.1), last=Gate())), "drop")


def dropout_in_a_model_given_in_eval_mode(eps):
    return on_vectors(chain(gate=Gate(), drop=nn.Dropout(0.5)).eval())


def functional_dropout_on_components(eps):
    block = Wire(lambda self, v: nn.functional.dropout(v, 0.2, self.training))
    return broken(on_vectors(chain(gate=Gate(), block=block)), "block")


def _own_dropout(width):
    def wiring(self, v):
        return v * (torch.rand(len(v), width) > 0.3) if self.training else v

    return on_vectors(chain(gate=Gate(), drop=Wire(wiring)), group="O3 + permutations", samples=4)


def own_dropout_on_components(eps):
    return broken(_own_dropout(3), "drop")


def own_dropout_on_whole_vectors(eps):
    return _own_dropout(1)


def noise_in_training(eps):
    jitter = Wire(lambda self, v: v + 0.1 * self.training * torch.randn_like(v))
    return on_vectors(chain(jitter=jitter, gate=Gate()), samples=4)


def dropout_of_whole_vectors(eps):
    model = chain(lift=Mix(2, 8), drop=nn.Dropout1d(0.5), head=Mix(8, 1))
    return Entry(model, torch.randn(10, 2, 3), "1o", "1o", "O3")


def e3nn_dropout(eps):
    return on_vectors(chain(gate=Gate(), drop=e3nn_layers.Dropout("1o", 0.5)))


def dropout_on_a_scalar_field(eps):
    return on_grid(chain(conv=symmetric_conv(), drop=nn.Dropout(), channels=nn.Dropout3d()))


def batch_norm_on_components(eps):
    return broken(on_vectors(chain(gate=Gate(), norm=nn.BatchNorm1d(3))), "norm")


def _residual(act, scale):
    def wiring(self, v):
        return v + self.scale * self.act(self.gate(v))

    model = Wire(wiring, gate=Gate(), act=act)
    model.scale = scale
    return on_vectors(model)


def layer_scale(eps):
    return _residual(Gate(), nn.Parameter(torch.tensor(eps * 1e-5)))


def fault_behind_a_layer_scale(eps):
    return broken(_residual(nn.SiLU(), nn.Parameter(torch.tensor(eps * 1e-5))), "act")


def fault_behind_a_small_constant(eps):
    return broken(_residual(nn.SiLU(), 8e-6), "act")


def activation_of_tiny_vectors(eps):
    model = chain(lift=Mix(2, 4), act=nn.SiLU(), head=Mix(4, 1))
    model.lift.weight.data *= 1e-6
    return broken(Entry(model, torch.randn(10, 2, 3), "1o", "1o", "O3"), "act")


def regulariser_inside_a_norm(eps):
    def wiring(self, v):
        return v * self.net((v + eps**2 / 100).norm(dim=-1, keepdim=True))

    return on_vectors(Wire(wiring, net=mlp(1, 16, 16, 1)))


def weights_that_cancel(eps):
    model = Wire(lambda self, v: self.gain * v.relu() - (-v).relu())
    model.gain = nn.Parameter(torch.tensor(1.0))
    return on_vectors(model)


def _float32_core(fault, stored):
    mix = torch.randn(2, 2, dtype=torch.float32)

    def wiring(self, v):
        x = torch.stack([v, v * length(v)], -1).float()
        return torch.tensordot(x, getattr(self, "mix", mix), 1).sum(-1).double() + fault * v.abs()

    model = Wire(wiring)
    if stored:
        model.register_buffer("mix", mix)
    return Entry(model, torch.randn(12, 3, dtype=torch.float64), "1o", "1o", "O3")


def float32_core_with_a_buffer(eps):
    return _float32_core(0, stored=True)


def float32_core_with_a_closure(eps):
    return _float32_core(0, stored=False)


def float32_core_with_fault(eps):
    return broken(_float32_core(1e-6, stored=True))


def _numpy_core(dtype, fault):
    def fn(v):
        x = v.astype(dtype)
        return (x * np.linalg.norm(x, axis=1, keepdims=True) + fault * np.abs(x)).astype(float)

    return Entry(fn, torch.randn(12, 3, dtype=torch.float64).numpy(), "1o", "1o", "O3")


def float32_core_outside_pytorch(eps):
    return _numpy_core(np.float32, 0)


def float32_core_outside_pytorch_with_fault(eps):
    return broken(_numpy_core(np.float32, 1e-4))


def float64_outside_pytorch_with_fault(eps):
    return broken(_numpy_core(np.float64, 1e-7))


def constant_built_in_float32(eps):
    model = Wire(lambda self, v: self.gate(v @ self.basis) @ self.basis.T, gate=Gate())
    model.register_buffer(
        "basis", torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q.float()
    )
    return on_vectors(model.to(torch.get_default_dtype()))


def training_mode_that_cannot_run(eps):
    return on_vectors(Wire(lambda self, v: self.loss if self.training else 2 * v))
