"""What a zoo entry is, how it is scored, and the layers that several entries share."""

from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import nn

from eqops.testing import Features, Grid, Points, check_equivariance

FAULT = {torch.float32: 1e-3, torch.float64: 1e-7}


@dataclass
class Entry:
    fn: object
    args: object
    inputs: object
    output: object
    group: object
    verdict: str = "passed"
    culprit: object = None
    options: dict = field(default_factory=dict)


def build(maker, dtype, seed):
    """Makers take the size of a subtle fault, and work in the default dtype."""
    torch.manual_seed(seed)
    torch.set_default_dtype(dtype)
    try:
        return maker(FAULT[dtype])
    finally:
        torch.set_default_dtype(torch.float32)


def score(maker, dtype, seed):
    """The entry, its report, and whether the verdict and the culprit are right."""
    entry = build(maker, dtype, seed)
    report = check_equivariance(
        entry.fn, entry.args, inputs=entry.inputs, output=entry.output, group=entry.group,
        seed=seed, **entry.options,
    )  # fmt: skip
    return entry, report, report.verdict == entry.verdict, report.culprit == entry.culprit


def verdicts(fn, args, *groups, **specs):
    reports = [
        check_equivariance(fn, args, group=g, samples=4, diagnose=False, **specs) for g in groups
    ]
    return [report.verdict for report in reports]


def broken(entry, culprit=None):
    entry.verdict, entry.culprit = "failed", culprit
    return entry


def inconclusive(entry):
    entry.verdict = "inconclusive"
    return entry


def on_vectors(fn, output="1o", group="O3", rows=24, **options):
    return Entry(
        fn, (torch.randn(rows, 3),), (Features("1o"),), Features(output), group, options=options
    )


def on_points(fn, output="1o", group="E3", pos=None):
    pos = torch.randn(20, 3) if pos is None else pos
    output = Features(output) if isinstance(output, str) else output
    return Entry(fn, (pos,), (Points(),), output, group)


def on_grid(fn, shape=(1, 2, 6, 6, 6), irreps="2x0e", output="2x0e", group="Oh"):
    specs = Grid(irreps, channel_dim=1), Grid(output, channel_dim=1)
    return Entry(fn, (torch.randn(shape),), specs[:1], specs[1], group)


def chain(**layers):
    model = nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    return model


def length(v):
    return v.norm(dim=-1, keepdim=True)


def centred(pos):
    return pos - pos.mean(0)


def first_axis(v):
    return v * v.new_tensor([1, 0, 0])


def cube_points(side=3):
    return torch.cartesian_prod(*[torch.arange(side) - (side - 1) / 2] * 3)


def mlp(*widths):
    layers = [m for pair in pairwise(widths) for m in (nn.Linear(*pair), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


def symmetric_conv(channels_in=2, channels_out=2, ndim=3, padding_mode="circular"):
    """A convolution whose kernel depends on the distance alone."""
    kind = nn.Conv3d if ndim == 3 else nn.Conv2d
    conv = kind(channels_in, channels_out, 3, padding=1, padding_mode=padding_mode)
    distance = torch.cartesian_prod(*[torch.tensor([1, 0, 1])] * ndim).sum(1).view([3] * ndim)
    conv.weight.data = 0.3 * torch.randn(channels_out, channels_in, ndim + 1)[..., distance]
    return conv


class Apply(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, *args):
        return self.fn(*args)


class Wire(nn.Module):
    """Named parts, connected by ``wiring(self, *args)``."""

    def __init__(self, wiring, **parts):
        super().__init__()
        self.wiring = wiring
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, *args):
        return self.wiring(self, *args)


class Gate(nn.Module):
    """Scales each vector by a function of its length."""

    def __init__(self):
        super().__init__()
        self.net = mlp(1, 8, 1)

    def forward(self, v):
        return v * (1 + self.net(length(v)).tanh() / 2)


class Mix(nn.Module):
    """Mixes copies of a vector, as ``(..., copies, 3)``."""

    def __init__(self, copies_in, copies_out):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(copies_out, copies_in) / copies_in**0.5)

    def forward(self, v):
        return self.weight @ v


class Pull(nn.Module):
    """Moves each point along its offsets from the others."""

    def __init__(self):
        super().__init__()
        self.net = mlp(1, 16, 1)

    def forward(self, pos):
        offsets = pos[:, None] - pos
        return pos + (offsets * self.net(offsets.square().sum(-1, keepdim=True)).tanh()).mean(1)
