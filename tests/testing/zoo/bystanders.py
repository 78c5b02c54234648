"""Culprits that are hard to see, and innocent layers that stand where the symmetry breaks."""

import torch
from e3nn import o3
from torch import nn

from eqops.testing import Points
from tests.testing.zoo.base import (
    Apply,
    Entry,
    Gate,
    Mix,
    Wire,
    broken,
    chain,
    length,
    mlp,
    on_grid,
    on_points,
    on_vectors,
    symmetric_conv,
)


def _gravity(like):
    return like.new_tensor([0, 0, -9.8])


def gravity_added_by_a_layer(eps):
    return broken(
        on_vectors(chain(a=Gate(), fall=Apply(lambda v: v + _gravity(v)), b=Gate())), "fall"
    )


def gravity_added_inside_a_block(eps):
    block = Wire(lambda self, v: self.gate(v + _gravity(v)), gate=Gate())
    return broken(on_vectors(chain(a=Gate(), block=block)), "block")


def gravity_added_outside_any_module(eps):
    return broken(on_vectors(Wire(lambda self, v: self.b(v + _gravity(v)), b=Gate())))


def gravity_as_a_second_channel(eps):
    def wiring(self, v):
        return self.gate(self.mix(torch.stack([v, length(v) * _gravity(v)], 1))).sum(1)

    return broken(on_vectors(Wire(wiring, mix=Mix(2, 4), gate=Gate())))


def gravity_stacked_by_a_layer(eps):
    stack = Apply(lambda v: torch.cat([v, _gravity(v).expand_as(v)], 1))
    model = chain(stack=stack, linear=o3.Linear("2x1o", "1o"), gate=Gate())
    return broken(on_vectors(model), "stack")


def gravity_passed_through(eps):
    cross = Apply(lambda v, g: torch.linalg.cross(v, g.expand_as(v)))
    model = Wire(lambda self, v, g: self.gate(self.cross(v, g)), cross=cross, gate=Gate())
    return broken(
        Entry(model, (torch.randn(24, 3), _gravity(torch.ones(()))), ("1o", None), "1e", "O3")
    )


def gravity_in_a_tensor_product(eps):
    def wiring(self, v):
        return self.product(v, self.harmonics(_gravity(v).expand_as(v)))

    harmonics = o3.SphericalHarmonics("1o + 2e", True)
    product = o3.FullyConnectedTensorProduct("1o", "1o + 2e", "1o")
    return broken(on_vectors(Wire(wiring, harmonics=harmonics, product=product)))


def one_change_of_layout_too_many(eps):
    def relayout(*shape):
        return Apply(lambda x: x.unflatten(1, shape).mT.flatten(1))

    model = chain(into=relayout(4, 3), back=relayout(3, 4), again=relayout(3, 4))
    return broken(Entry(model, torch.randn(24, 12), "4x1o", "4x1o", "O3"))


def _forces(act, backward=False):
    """The backward pass reads an outer product, and frames with arbitrary signs."""

    def wiring(self, v):
        v.requires_grad_()
        axes = self.axes(v[:, :, None] * v[:, None] + self.outer(v.roll(1, 0), v.roll(1, 0)))
        projected = self.project(axes, v.roll(2, 0))
        energy = (projected * self.act(self.gate(v)).square().sum(-1)).sum()
        if not backward:
            return torch.autograd.grad(energy, v)[0]
        energy.backward()
        return v.grad

    parts = {
        "outer": Apply(lambda a, b: a[:, :, None] * b[:, None]),
        "axes": Apply(lambda t: torch.linalg.eigh(t).eigenvectors),
        "project": Apply(lambda axes, v: (axes[..., -1] * v).sum(-1).square()),
    }
    return on_vectors(Wire(wiring, **parts, gate=Gate(), act=act), rows=12)


def forces_by_autograd(eps):
    return broken(_forces(nn.SiLU()), "act")


def forces_by_backward(eps):
    return broken(_forces(nn.SiLU(), backward=True), "act")


def two_axes_that_rotate(eps):
    outer = Apply(lambda v: v[:, :, None] * o3.spherical_harmonics([1, 2], v, False)[:, None])
    model = chain(outer=outer, head=Apply(lambda x: x[..., 0].relu()))
    return broken(on_vectors(model), "head")


class _Field:
    def __init__(self, tensor):
        self.tensor = tensor


def tensors_inside_objects(eps):
    def wrapped(layer):
        return Wire(lambda self, field: _Field(self.layer(field.tensor)), layer=layer)

    shift = Apply(lambda field: _Field(field.tensor.roll(1, 2)))
    net = chain(conv=wrapped(symmetric_conv()), shift=shift, act=wrapped(nn.Tanh()))
    return broken(on_grid(lambda x: net(_Field(x)).tensor), "shift")


def layers_that_write_to_a_dict(eps):
    def step(fn):
        return Apply(lambda data: data.update(v=fn(data["v"])))

    def wiring(self, v):
        data = {"v": v}
        for layer in self.children():
            layer(data)
        return data["v"]

    steps = {"a": step(lambda v: v * length(v)), "b": step(torch.tanh), "c": step(torch.neg)}
    return broken(on_vectors(Wire(wiring, **steps)), "b")


def numpy_between_layers(eps):
    def wiring(self, v):
        return self.last(torch.tensor(2 * self.act(self.gate(v)).detach().numpy()))

    return broken(
        on_vectors(chain(block=Wire(wiring, gate=Gate(), act=nn.ELU(), last=Gate()))), "block.act"
    )


def calculator_with_a_cache(eps):
    net, last = chain(gate=Gate(), act=nn.SiLU(), head=Gate()), {}

    def calculate(v):
        if last.get("key") != v.tobytes():
            x = torch.tensor(v, requires_grad=True)
            forces = torch.autograd.grad(net(x).norm(), x)[0]
            last.update(key=v.tobytes(), result=27.2 * forces.numpy())
        return last["result"]

    v = torch.randn(24, 3).numpy()
    calculate(v)
    return broken(Entry(calculate, v, "1o", "1o", "O3"), "act")


def _reordered_edges(on_edges, on_nodes):
    """As in a cell list, the order of the edges depends on the orientation."""

    def search(pos):
        i, j = (torch.cdist(pos, pos).fill_diagonal_(9) < 2).nonzero().T
        return torch.stack([i, j])[:, (pos[i, 0] + 0.3 * pos[j, 1]).argsort()]

    def wiring(self, pos):
        i, j = self.search(pos)
        offsets = self.on_edges(pos[j] - pos[i])
        messages = offsets * self.radial(length(offsets))
        return self.on_nodes(torch.zeros_like(pos).index_add(0, i, messages))

    parts = {"search": Apply(search), "radial": mlp(1, 8, 1)}
    return on_points(
        Wire(wiring, **parts, on_edges=on_edges, on_nodes=on_nodes), pos=torch.randn(12, 3)
    )


def reordered_edges(eps):
    return _reordered_edges(Gate(), Gate())


def fault_on_reordered_edges(eps):
    return broken(_reordered_edges(nn.Tanh(), Gate()), "on_edges")


def fault_behind_reordered_edges(eps):
    return broken(_reordered_edges(Gate(), nn.Tanh()), "on_nodes")


def frames_with_an_arbitrary_roll(eps):
    """As in eSCN's edge frames, x is along the vector and a fixed rule chooses y and z."""

    def frames(v):
        x = v / length(v)
        y = torch.linalg.cross(x, v.new_tensor([0.3, 0.5, 0.8]).expand_as(x))
        return torch.stack([x, y / length(y), torch.linalg.cross(x, y / length(y))], 1)

    def wiring(self, v):
        frame = self.frames(v)
        x = v.roll(1, 0)[..., None]
        for act in (self.act, self.last):
            x = act((frame.mT @ self.scale(frame @ x))[..., 0])[..., None]
        return x[..., 0]

    scale = Apply(lambda x: x * torch.tensor([[2.0], [1], [1]]))
    model = Wire(wiring, frames=Apply(frames), scale=scale, act=nn.SiLU(), last=Gate())
    return broken(Entry(model, torch.randn(24, 3), Points(), "1o", "SO3"), "act")


def fault_among_rows_that_cannot_be_compared(eps):
    """As in GINO's encoder, the number of edges depends on the orientation."""

    def wiring(self, v):
        i, j = ((v[:, None] - v).abs().amax(-1) < 1).nonzero().T
        return torch.zeros_like(v).index_add(0, i, self.kernel(v[j]))

    return broken(on_vectors(chain(a=Gate(), encoder=Wire(wiring, kernel=Gate()))), "encoder")
