"""Networks with one planted faulty module, and innocent ones that look guilty."""

import torch
from e3nn import nn as e3nn_layers
from e3nn import o3
from torch import nn

from eqops.groups import cube_rotations
from eqops.testing import Features, Grid, Points
from tests.testing.zoo.base import (
    Apply,
    Entry,
    Gate,
    Mix,
    Pull,
    Wire,
    broken,
    centred,
    chain,
    first_axis,
    length,
    mlp,
    on_grid,
    on_points,
    on_vectors,
    symmetric_conv,
)

HIDDEN = "2x0e + 2x1o + 2e"


def _sandwich(layer):
    return on_vectors(chain(a=Gate(), b=layer, c=Gate()))


def gates(eps):
    return _sandwich(Gate())


def relu_on_vectors(eps):
    return broken(_sandwich(nn.ReLU(inplace=True)), "b")


def slight_nonlinearity(eps):
    return broken(_sandwich(Apply(lambda v: v + eps * v.relu())), "b")


def slight_stretch(eps):
    return broken(_sandwich(Apply(lambda v: v + eps * first_axis(v))), "b")


def slight_bias(eps):
    return broken(_sandwich(Apply(lambda v: v + eps)), "b")


def dense_layer_on_vectors(eps):
    return broken(_sandwich(nn.Linear(3, 3)), "b")


def swapped_axes(eps):
    return broken(_sandwich(Apply(lambda v: v.roll(1, -1))), "b")


def nan_from_one_layer(eps):
    return broken(_sandwich(Apply(torch.log)), "b")


def perceptron_on_coordinates(eps):
    return broken(on_vectors(mlp(3, 32, 3)), "1")


def fault_outside_any_module(eps):
    return broken(on_vectors(Wire(lambda self, v: self.b(self.a(v).relu()), a=Gate(), b=Gate())))


def fault_in_a_block_of_its_own(eps):
    block = Wire(lambda self, v: self.gate(v).tanh(), gate=Gate())
    return broken(_sandwich(block), "b")


def unused_branch_is_innocent(eps):
    def wiring(self, v):
        self.probe(v)
        return self.head(self.gate(v))

    head = Apply(lambda v: v + eps * v**2)
    return broken(on_vectors(Wire(wiring, probe=nn.ReLU(), gate=Gate(), head=head)), "head")


def undone_change_of_basis_is_innocent(eps):
    into, back = nn.Linear(3, 3, bias=False), nn.Linear(3, 3, bias=False)
    into.weight.data = torch.eye(3) + 0.2 * torch.rand(3, 3)
    back.weight.data = into.weight.data.inverse()
    return broken(on_vectors(chain(into=into, back=back, gate=Gate(), act=nn.Softplus())), "act")


def shared_activation(eps):
    def wiring(self, v):
        return self.gate(self.act(v * self.act(length(v))))

    return broken(on_vectors(Wire(wiring, act=nn.Tanh(), gate=Gate())), "act")


def closure_over_a_network(eps):
    model = chain(first=Gate(), block=chain(gate=Gate(), act=nn.GELU()))
    return broken(on_vectors(lambda v: 2 * model(v)), "block.act")


def _vector_neurons(layer):
    model = chain(lift=Mix(2, 8), gate=Gate(), middle=layer, head=Mix(8, 1))
    return Entry(model, torch.randn(10, 2, 3), "1o", "1o", "O3")


def vector_neurons(eps):
    return _vector_neurons(Mix(8, 8))


def layer_norm_across_components(eps):
    return broken(_vector_neurons(nn.LayerNorm(3)), "middle")


def fault_after_pooling(eps):
    pool = Apply(lambda v: (v * length(v)).mean(0).flatten())
    head = Apply(lambda v: (v + eps * v.sin()).view(8, 3))
    model = chain(lift=Mix(2, 8), gate=Gate(), pool=pool, head=head, last=Gate())
    return broken(Entry(model, torch.randn(10, 2, 3), "1o", "1o", "O3"), "head")


def layer_that_sees_the_origin(eps):
    leak = Apply(lambda p: p + eps * p * length(p))
    return broken(on_points(chain(a=Pull(), b=leak, c=Pull()), Points()), "b")


def layer_that_scales_positions(eps):
    return broken(
        on_points(chain(a=Pull(), b=Apply(lambda p: p * (1 + eps)), c=Pull()), Points()), "b"
    )


def layer_that_sees_the_order(eps):
    leak = Apply(lambda p: p + eps * p.cumsum(0))
    return broken(on_points(chain(a=Pull(), b=leak, c=Pull()), Points(), "permutations"), "b")


def chiral_layer(eps):
    twist = Apply(lambda v: v + eps * torch.linalg.cross(v, v.roll(1, 0)))
    return broken(_sandwich(twist), "b")


class _Square(nn.Module):
    def __init__(self):
        super().__init__()
        self.product = o3.FullyConnectedTensorProduct(HIDDEN, HIDDEN, HIDDEN)

    def forward(self, x):
        return x + self.product(x, x)


def _e3nn_network(layer):
    act = e3nn_layers.NormActivation(HIDDEN, torch.sigmoid)
    model = chain(lift=o3.Linear(HIDDEN, HIDDEN), square=_Square(), middle=layer, act=act)
    return Entry(model, torch.randn(12, 13), HIDDEN, HIDDEN, "O3")


def _built_in_float32(layer):
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    entry = _e3nn_network(layer)
    entry.fn, entry.args = entry.fn.to(dtype), entry.args.to(dtype)
    return entry


def e3nn_network(eps):
    return _e3nn_network(nn.Identity())


def e3nn_network_built_in_float32(eps):
    return _built_in_float32(nn.Identity())


def e3nn_network_built_in_float32_with_fault(eps):
    return broken(_built_in_float32(Apply(lambda x: x + eps * x.tanh())), "middle")


def e3nn_layer_with_wrong_irreps(eps):
    return broken(_e3nn_network(o3.Linear("13x0e", "13x0e")), "middle")


def declared_layer_with_slight_fault(eps):
    layer = Apply(lambda x: x + eps * x.roll(1, -1))
    layer.irreps_in = layer.irreps_out = o3.Irreps(HIDDEN)
    return broken(_e3nn_network(layer), "middle")


def scripted_layer(eps):
    return broken(_sandwich(torch.jit.script(nn.Tanh())), "b")


def _convolutions(layer):
    model = chain(
        lift=symmetric_conv(2, 6),
        act=nn.GELU(),
        middle=layer,
        norm=nn.GroupNorm(2, 6),
        head=symmetric_conv(6, 2),
    )
    return on_grid(model)


def symmetric_convolutions(eps):
    return _convolutions(symmetric_conv(6, 6))


def plain_convolution_among_symmetric(eps):
    return broken(_convolutions(nn.Conv3d(6, 6, 3, padding=1)), "middle")


def slightly_wrong_convolution(eps):
    conv = symmetric_conv(6, 6)
    conv.weight.data *= 1 + 3 * eps * torch.randn_like(conv.weight)
    return broken(_convolutions(conv), "middle")


def field_off_by_one_cell(eps):
    return broken(_convolutions(Apply(lambda f: f.roll(1, 2))), "middle")


def relu_on_a_vector_field(eps):
    model = chain(smooth=nn.AvgPool3d(3, 1, 1), act=nn.ReLU(), again=nn.AvgPool3d(3, 1, 1))
    return broken(on_grid(model, (1, 3, 4, 5, 6), "1o", "1o"), "act")


def relu_on_a_channels_last_field(eps):
    model = chain(a=Gate(), act=nn.LeakyReLU(1 - eps), b=Gate())
    return broken(Entry(model, torch.randn(1, 4, 4, 4, 3), Grid("1o"), Grid("1o"), "O"), "act")


def _axes(pos):
    return torch.linalg.eigh(centred(pos).T @ centred(pos)).eigenvectors


def _elongated():
    return torch.randn(30, 3) * torch.tensor([1, 0.6, 0.3])


def _canonical(head):
    def frame(pos):
        axes = _axes(pos)
        return axes * (centred(pos) @ axes).pow(3).sum(0).sign()

    def wiring(self, pos):
        axes = self.frame(pos)
        return self.head(self.net(centred(pos) @ axes) @ axes.T)

    return on_points(
        Wire(wiring, frame=Apply(frame), net=mlp(3, 16, 3), head=head), pos=_elongated()
    )


def canonical_frame(eps):
    return _canonical(Gate())


def canonical_frame_is_innocent(eps):
    return broken(_canonical(Apply(lambda v: v + 3 * eps * v.abs())), "head")


def _posed(head, finish=lambda v: v):
    """The axes have arbitrary signs, so the convolution sees a flipped lattice."""

    def weights(coordinates):
        nodes = torch.cartesian_prod(*[torch.arange(-1.5, 2).to(coordinates)] * 3)
        return (-(coordinates[:, None] - nodes).square().sum(-1)).exp()

    def wiring(self, pos):
        near = self.weights(centred(pos) @ self.frame(pos))
        field = self.act(self.conv(self.spread(near)))
        return finish(self.head(centred(pos) * (near @ field.view(64, 1))))

    spread = Apply(lambda near: near.mean(0).view(1, 1, 4, 4, 4))
    parts = {"frame": Apply(_axes), "weights": Apply(weights), "spread": spread}
    model = Wire(wiring, **parts, conv=symmetric_conv(1, 1), act=nn.Tanh(), head=head)
    return on_points(model, pos=_elongated())


def posed_lattice(eps):
    return _posed(Gate())


def posed_lattice_is_innocent(eps):
    return broken(_posed(Apply(lambda v: v + eps * v.relu())), "head")


def posed_lattice_with_fault_outside_modules(eps):
    return broken(_posed(Gate(), lambda v: v + eps * v.relu()))


def _averaged(head):
    cube = cube_rotations()
    flips = cube[(cube.diagonal(dim1=1, dim2=2) != 0).all(1)]

    def wiring(self, v):
        return self.head(sum(self.net(v @ g.T) @ g for g in flips.to(v)))

    return on_vectors(Wire(wiring, net=mlp(3, 8, 3), head=head), group=flips)


def average_over_a_group(eps):
    return _averaged(Gate())


def average_over_a_group_is_innocent(eps):
    return broken(_averaged(nn.Softplus()), "head")


class _Messages(nn.Module):
    """A layer in the manner of EGNN, which returns features and positions."""

    def __init__(self, metric):
        super().__init__()
        self.metric, self.edge, self.move, self.node = (
            metric,
            mlp(17, 16, 8),
            mlp(8, 8, 1),
            mlp(16, 16, 8),
        )

    def forward(self, h, pos, edges):
        i, j = edges
        offsets = pos[i] - pos[j]
        messages = self.edge(torch.cat([h[i], h[j], self.metric(offsets)], -1))
        h = h + self.node(torch.cat([h, torch.zeros_like(h).index_add(0, i, messages)], -1))
        return h, pos.index_add(0, i, 0.2 * offsets * self.move(messages))


def _message_passing(metric):
    def wiring(self, h, pos, edges):
        return self.second(*self.first(self.embed(h), pos, edges), edges)

    parts = {"first": _Messages(Apply(length)), "second": _Messages(Apply(metric))}
    args = torch.randn(10, 2), torch.randn(10, 3), torch.randint(10, (2, 30))
    model = Wire(wiring, embed=nn.Linear(2, 8), **parts)
    return Entry(model, args, ("2x0e", Points(), None), ("8x0e", Points()), "E3")


def message_passing(eps):
    return _message_passing(length)


def message_passing_with_stretched_metric(eps):
    return broken(_message_passing(lambda d: length(d + 10 * eps * first_axis(d))), "second.metric")


def channels_first_vector_neurons(eps):
    gate = Apply(lambda v: v * v.norm(dim=2, keepdim=True).sigmoid())
    layers = {"lift": nn.Conv2d(1, 8, 1, bias=False), "gate": gate, "act": nn.LeakyReLU(0.99)}
    model = chain(**layers, head=nn.Conv2d(8, 1, 1, bias=False))
    spec = Features("1o", channel_dim=2)
    return broken(Entry(model, torch.randn(2, 1, 3, 16), spec, spec, "SO3"), "act")


def pooled_coordinates_before_a_perceptron(eps):
    pool = Apply(lambda p: (centred(p) * length(centred(p))).mean(0))
    return broken(on_points(chain(pull=Pull(), pool=pool, head=mlp(3, 24, 1)), "0e"), "head.1")


def flattened_grid(eps):
    model = chain(conv=symmetric_conv(), flat=nn.Flatten(), head=nn.Linear(128, 1))
    entry = on_grid(model, (3, 2, 4, 4, 4))
    entry.output = Features("0e")
    return broken(entry, "head")


def strided_convolution(eps):
    conv = symmetric_conv(6, 6)
    conv.stride = (2, 2, 2)
    return broken(_convolutions(conv), "middle")


def last_layer_dense(eps):
    return broken(on_vectors(chain(a=Gate(), b=Gate(), head=nn.Linear(3, 3, bias=False))), "head")


def first_of_two_faults(eps):
    faults = chain(first=Apply(lambda v: v + eps * v**2), second=nn.LeakyReLU(1 - 10 * eps))
    return broken(_sandwich(faults), "b.first")
