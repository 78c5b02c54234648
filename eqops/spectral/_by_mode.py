"""Multiplying a small spectrum by one dense matrix for each mode and its mirror images.

A component that is odd along some axes is read at the mode mirrored along them, with a sign. The
images of a mode then share one real matrix, and the number of operations does not grow with the
number of paths.
"""

import math
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from e3nn.o3 import Irrep
from torch import Tensor

from ..groups import harmonic_irrep
from ._axis import is_channel_major, linear_map
from ._design import Blocks, Design, Spectrum
from ._hartley import Axis, Cells, analyse, slots, synthesise
from ._orbits import OrbitPartition
from ._sparse import Sparse, multiply, sparse_matrix
from ._stencils import angular, bit_count, coupling, odd_axes

_MOST_PRODUCTS = 2**23  # for each path; beyond this the matrices cost more than sorting by orbit
_LISTING_COST = 64  # of a coefficient, in products


class ByMode(NamedTuple):
    """The matrices are ``table``, of (mode, harmonic and radial function), times coefficients."""

    gather: Sparse  # from rows (slot, channel) to rows (mode, channel, image)
    scatter: Sparse  # the same for the output, to be transposed
    couple: Sparse  # from the weights to the coefficients (channel out, channel in, harmonic)
    table: Tensor


def convolve_by_mode(
    x: Tensor, weights: list[Tensor], plan: ByMode, axes: list[Axis], cells: Cells
) -> Tensor:
    """Convolve a field."""
    (modes, functions), major = plan.table.shape, is_channel_major(x)
    batch, size = x.shape[0], math.prod([slots(axis) for axis in axes])

    def read(x: Tensor, matrix: Sparse) -> Tensor:
        rows = analyse(x, axes).permute(1, 2, 0).reshape(-1, batch)
        return multiply(matrix, rows).view(modes, -1, 2 ** len(axes) * batch)

    def write(z: Tensor, matrix: Sparse, cells: Cells = None) -> Tensor:
        rows = multiply(matrix, z.reshape(-1, batch), transpose=True)
        return synthesise(rows.view(size, -1, batch).permute(2, 0, 1), axes, cells, major)

    z = linear_map(x, partial(read, matrix=plan.gather), partial(write, matrix=plan.gather))
    flat = torch.cat([weight.flatten(1) for weight in weights], 1).to(z.dtype)
    matrices = plan.table @ multiply(plan.couple, flat.T).view(-1, functions).T
    y = torch.bmm(matrices.view(modes, -1, z.shape[1]), z)
    if cells is not None:
        return write(y, plan.scatter, cells)
    return linear_map(y, partial(write, matrix=plan.scatter), partial(read, matrix=plan.scatter))


def plan_by_mode(design: Design, spectrum: Spectrum) -> ByMode | None:
    """The plan, or ``None`` where the matrices would be too large."""
    if isinstance(design.radial, OrbitPartition):
        return None
    first = spectrum.images[:, 0] == spectrum.images.amin(1)
    k, radius, signless = spectrum.k[first], spectrum.radius[first], spectrum.signless[first]
    sources, targets = _copies(design, design.blocks_in), _copies(design, design.blocks_out)
    degrees = sorted({path.l for path in design.paths})
    dims = [harmonic_irrep(l, design.components).dim for l in degrees]
    width_in, width_out = (sum(ir.dim for ir in irreps) for irreps in (sources, targets))
    coefficients = sum(dims) * design.radial(radius[:1], 0).shape[1] * width_in * width_out
    if (len(k) + _LISTING_COST) * coefficients > _MOST_PRODUCTS * len(design.paths):
        return None

    def sort(irreps: list[Irrep], factors: Tensor) -> Sparse:
        """``factors`` is (slot, continuation, channel), and the last two join in the result."""
        odd = torch.cat([odd_axes(ir) for ir in irreps])[:, None] % spectrum.images.shape[1]
        image, channel = torch.arange(spectrum.images.shape[1]), torch.arange(len(odd))[:, None]
        slot = spectrum.images[first][:, None, image ^ odd]
        values = factors[slot, torch.arange(factors.shape[1])[:, None, None], channel]
        values = values * (-1) ** bit_count(image & odd)
        rows, shape = torch.arange(values.numel()), (values.numel(), spectrum.size * len(odd))
        return sparse_matrix(rows.view(values.shape), slot * len(odd) + channel, values, shape)

    continued = [
        torch.cat([spectrum.continued(ir, continuation) for ir in sources], 1)
        for continuation in range(design.continuations)
    ]
    shares = radius.new_zeros(spectrum.size)  # of the images that coincide
    shares[spectrum.images[:, 0]] = 0.5 ** bit_count(spectrum.signless).double()
    table = [
        angular(l, k, signless)[..., None] * design.radial(radius, l)[:, None] for l in degrees
    ]
    return ByMode(
        sort(sources, torch.stack(continued, 1)),
        sort(targets, shares[:, None, None].expand(-1, 1, width_out)),
        _couple(design, dict(zip(degrees, accumulate([0, *dims]), strict=False)), sum(dims)),
        torch.cat(table, 1).flatten(1),
    )


def _couple(design: Design, first_harmonic: dict[int, int], harmonics: int) -> Sparse:
    starts_in, starts_out = (
        [0, *accumulate(copies * design.irrep(name).dim for copies, name in blocks)]
        for blocks in (design.blocks_in, design.blocks_out)
    )
    width_in, entries, used = starts_in[-1] * design.continuations, [], 0
    for n, (i, l, o) in enumerate(design.paths * design.continuations):
        (copies_in, a), (copies_out, b) = design.blocks_in[i], design.blocks_out[o]
        source, target = design.irrep(a), design.irrep(b)
        groups = copies_in if design.groups == "depthwise" else design.groups
        terms = coupling(source, l, target, design.components)
        value = terms.value * (-1) ** bit_count(terms.mirror & odd_axes(target)[terms.target])
        # The axes are (group, copy in, copy out, harmonic, term).
        u = torch.arange(copies_in).view(groups, -1, 1, 1, 1)
        v = torch.arange(copies_out).view(groups, 1, -1, 1, 1)
        row = starts_out[o] + v * target.dim + terms.target
        column = starts_in[i] + u * source.dim + terms.source
        entry = row * width_in + n // len(design.paths) * starts_in[-1] + column
        place = entry * harmonics + first_harmonic[l] + torch.arange(len(value))[:, None]
        weight = used + u * v.shape[2] + v % v.shape[2]
        entries.append([each.flatten() for each in torch.broadcast_tensors(place, weight, value)])
        used += copies_in * v.shape[2]
    rows, columns, values = map(torch.cat, zip(*entries, strict=True))
    return sparse_matrix(rows, columns, values, (starts_out[-1] * width_in * harmonics, used))


def _copies(design: Design, blocks: Blocks) -> list[Irrep]:
    return [irrep for copies, name in blocks for irrep in [design.irrep(name)] * copies]
