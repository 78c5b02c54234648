"""Slow and plain references for the spectral layers."""

from itertools import product

import torch
from e3nn import o3

from eqops.groups import join_irreps, split_irreps, transform_grid
from eqops.spectral import OrbitPartition

GENERATORS = torch.tensor(  # a cyclic shift of the axes, an exchange of two, and a reflection
    [
        [[0, 0, 1], [1, 0, 0], [0, 1, 0]],
        [[0, 1, 0], [1, 0, 0], [0, 0, 1]],
        [[-1, 0, 0], [0, 1, 0], [0, 0, 1]],
    ]
).double()


@torch.no_grad()
def cube_errors(layer, x, matrices=GENERATORS):
    """The relative errors of equivariance. On a random field, Oh's generators prove all 48."""
    y, errors = layer(x), []
    for g in matrices:
        moved = layer(transform_grid(x, layer.irreps_in, g))
        errors.append((moved - transform_grid(y, layer.irreps_out, g)).norm() / y.norm())
    return torch.stack(errors)


def complex_convolution(conv, x):
    """The layer as its formula reads: a full complex FFT, and one matrix for each mode."""
    shape, dims = x.shape[1:-1], tuple(range(1, x.ndim - 1))
    spacing = conv.spacing or 1 / max(shape)
    axes = [torch.fft.fftfreq(n, spacing, dtype=torch.float64) for n in shape]
    k = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).flatten(0, -2)
    blocks = split_irreps(torch.fft.fftn(x, dim=dims).flatten(1, -2), conv.irreps_in)
    outputs = [x.new_zeros(len(x), len(k), copies, ir.dim) for copies, ir in conv.irreps_out]
    for (i, l, o), weight in zip(conv.paths, conv.weights, strict=True):
        angular = _angular(conv.irreps_in[i].ir, l, conv.irreps_out[o].ir, k, spacing)
        radial = _radial(conv, weight, k.norm(dim=1), l)
        grouped = blocks[i].unflatten(2, (weight.shape[1], -1))
        y = torch.einsum("kguv,koi,bkgui->bkgvo", radial, angular, grouped)
        outputs[o] = outputs[o] + y.flatten(2, 3)
    kept = k.norm(dim=1, keepdim=True) < (conv.modes or torch.inf) - 1e-9
    return torch.fft.ifftn((join_irreps(outputs) * kept).unflatten(1, shape), dim=dims)


def _radial(conv, weight, radius, l):
    if not isinstance(conv.radial, OrbitPartition):
        return torch.tensordot(conv.radial(radius, l), weight, 1) + 0j
    index = conv.radial.index
    dims = tuple(range(index.ndim))
    here, opposite = weight[index.flatten()], weight[index.flip(dims).roll([1] * len(dims), dims)]
    opposite = opposite.flatten(0, len(dims) - 1)
    return torch.complex(here + opposite, opposite - here) / 2


def _angular(source, l, target, k, spacing):
    if l == 0:
        return torch.eye(source.dim, dtype=torch.complex128).expand(len(k), -1, -1)
    nyquist = (k.abs() * spacing - 0.5).abs() < 1e-9
    signs = torch.tensor(list(product((1, -1), repeat=3)))[:, None]
    harmonics = o3.spherical_harmonics(l, torch.where(nyquist, k * signs, k), True, "component")
    coupling = o3.wigner_3j(source.l, l, target.l, dtype=torch.float64) * target.dim**0.5
    return 1j**l * torch.einsum("ilo,kl->koi", coupling, harmonics.mean(0))
