"""State, randomness, mutation and gradients."""

import itertools

import torch
from torch import nn

from eqops.testing import Features, Points
from tests.testing.zoo.base import (
    Entry,
    Gate,
    Wire,
    broken,
    centred,
    chain,
    first_axis,
    inconclusive,
    length,
    mlp,
    on_grid,
    on_points,
    on_vectors,
    symmetric_conv,
)


def batch_norm_in_training_mode(eps):
    return on_grid(chain(conv=symmetric_conv(), norm=nn.BatchNorm3d(2)).train())


def closure_over_dropout(eps):
    drop = nn.Dropout(0.5).train()
    return broken(on_vectors(lambda v: drop(v)), "drop")


def random_gain(eps):
    return on_vectors(lambda v: v * torch.rand_like(v[:, :1]))


def random_vectors_added(eps):
    return broken(on_vectors(lambda v: v + eps * torch.randn_like(v)))


def private_generator(eps):
    generator = torch.Generator().manual_seed(0)
    return inconclusive(on_vectors(lambda v: v + eps * torch.randn(v.shape, generator=generator)))


def drifting_counter(eps):
    calls = itertools.count()
    return inconclusive(on_vectors(lambda v: v * (1 + eps * next(calls))))


def running_buffer(eps):
    def wiring(self, v):
        self.total += length(v).mean()
        return v * self.total

    model = Wire(wiring)
    model.register_buffer("total", torch.zeros(()))
    return on_vectors(model)


def caches_its_first_answer(eps):
    cache = {}
    return broken(on_vectors(lambda v: cache.setdefault("answer", 2 * v)))


def reuses_its_output_memory(eps):
    out = torch.empty(24, 3)
    return broken(on_vectors(lambda v: out.copy_(length(v).expand(-1, 3) + eps * v), "3x0e"))


def lazy_module(eps):
    return on_vectors(Wire(lambda self, v: v * self.gain(length(v)), gain=nn.LazyLinear(1)))


def in_place(eps):
    return on_points(lambda p: p.sub_(p.mean(0)).mul_(2))


def in_place_with_fault(eps):
    return broken(on_points(lambda p: p.sub_(p.mean(0)).add_(eps)))


def _forces(energy):
    def fn(pos):
        pos.requires_grad_(True)
        total = energy(pos)
        return {"energy": total, "forces": -torch.autograd.grad(total, pos)[0]}

    return on_points(fn, {"energy": Features("0e"), "forces": Features("1o")})


def forces(eps):
    net = mlp(1, 16, 1)
    return _forces(lambda p: net(torch.pdist(p)[:, None]).sum())


def forces_in_a_field(eps):
    return broken(_forces(lambda p: torch.pdist(p).mean() + eps * centred(p)[:, 2].square().mean()))


def _zero_initialised(**options):
    head = nn.Linear(3, 3, bias=False)
    nn.init.zeros_(head.weight)
    return on_vectors(Wire(lambda self, v: v + self.head(v), head=head), **options)


def zero_initialised_as_given(eps):
    return _zero_initialised()


def zero_initialised_with_random_weights(eps):
    return broken(_zero_initialised(random_weights=True), "head")


def correct_with_random_weights(eps):
    return on_vectors(Gate(), random_weights=True)


def _nested(fault):
    def fn(shape, *, flow, gain):
        pos, (charge,) = shape["pos"], shape["fields"]
        return [centred(pos) * charge[shape["kind"]], {"drift": gain * flow + fault(flow)}]

    shape = {"pos": torch.randn(8, 3), "fields": [torch.randn(8, 1)], "kind": torch.arange(8)}
    specs = {"pos": Points(), "fields": [Features("0e")]}
    options = {"kwargs": {"flow": torch.randn(3), "gain": 2.0}, "kwarg_inputs": {"flow": "1o"}}
    return Entry(fn, (shape,), (specs,), ["1o", {"drift": "1o"}], "E3", options=options)


def nested(eps):
    return _nested(lambda flow: 0)


def nested_with_fault(eps):
    return broken(_nested(lambda flow: eps * first_axis(flow)))
