"""Multiplying a spectrum of any size: its modes are sorted by orbit, and share their weights."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._compute.dense import join
from .._compute.eager import is_plain_eager
from .._compute.matmul import matmul
from ..groups import join_irreps
from . import _stencils
from ._axis import is_channel_major, linear_map
from ._design import Design, Spectrum
from ._hartley import Axis, Cells, analyse, synthesise
from ._modes import snap
from ._orbits import OrbitPartition
from ._sparse import Sparse, multiply, sparse_matrix

_BUCKET_RATIO = 1.3  # orbits whose sizes differ by less are padded to one size

Buckets = list[tuple[int, int]]  # the number of orbits in each, and their padded size


class ByOrbit(NamedTuple):
    """Orbits of about one size form a bucket, which is one batched matrix product.

    A path's matrix sorts a block of the spectrum, as rows (slot, group, component), into rows
    (orbit, group, member, component), and applies its harmonics on the way. Transposed, the matrix
    of an output sorts it back.
    """

    blocks: list[tuple[int, int]]  # the copies and the components of each block of the input
    groups: int
    buckets: Buckets
    tables: dict[int, Tensor]  # by degree: each orbit's weight number, or its profile's values
    matrices: list[Sparse]
    # For each output its matrix, and for each of its paths the block, degree, matrix and weight.
    outputs: list[tuple[int, list[tuple[int, int, int, int]]]]


def convolve_by_orbit(
    x: Tensor, weights: list[Tensor], plan: ByOrbit, axes: list[Axis], cells: Cells
) -> Tensor:
    """Convolve a field. No result outlives the next step, since fresh pages are slow."""
    return synthesise(_multiply(analyse(x, axes), weights, plan), axes, cells, is_channel_major(x))


def _multiply(spectrum: Tensor, weights: list[Tensor], plan: ByOrbit) -> Tensor:
    slots, widths = spectrum.shape[1], [copies * dim for copies, dim in plan.blocks]
    blocks = spectrum.split(widths, 2) if len(widths) > 1 else [spectrum]
    rows, outputs = {}, []
    for i in sorted({path[0] for _, paths in plan.outputs for path in paths}):
        rows[i] = blocks[i].unflatten(2, (plan.groups, -1, plan.blocks[i][1]))
        rows[i] = rows[i].permute(1, 2, 4, 0, 3).contiguous().flatten(0, 2)
    del spectrum, blocks
    for n, (scatter, paths) in enumerate(plan.outputs, 1):
        inputs = [multiply(plan.matrices[gather], rows[source]) for source, _, gather, _ in paths]
        if n == len(plan.outputs):
            rows.clear()
        used = [weights[weight].to(inputs[0].dtype) for _, _, _, weight in paths]
        y = _mix(inputs, used, [plan.tables[l] for _, l, _, _ in paths], plan.buckets)
        inputs.clear()
        y = multiply(plan.matrices[scatter], y, transpose=True)
        outputs.append(
            y.unflatten(0, (slots, plan.groups, -1)).permute(3, 0, 1, 4, 2).flatten(2, 3)
        )
    return join_irreps(outputs)


def plan_by_orbit(design: Design, spectrum: Spectrum) -> ByOrbit:
    """Sort the modes of a grid."""
    radial, degrees = design.radial, {path.l for path in design.paths}
    # Groups of one channel are multiplied elementwise, so the plan need not tell them apart.
    ends = [(design.blocks_in[i][0], design.blocks_out[o][0]) for i, _, o in design.paths]
    alone = design.groups == "depthwise" or set(ends) == {(design.groups, design.groups)}
    groups = 1 if alone else int(design.groups)
    if isinstance(radial, OrbitPartition):
        used, orbit = radial.locate(spectrum.k, spectrum.spacing).unique(return_inverse=True)
        layout = _Layout(spectrum, orbit, groups)
        tables = dict.fromkeys(degrees, used[layout.order])
    else:
        used, orbit = snap(spectrum.radius).unique(return_inverse=True)
        layout = _Layout(spectrum, orbit, groups)
        radii = torch.zeros_like(used).scatter_reduce(0, orbit, spectrum.radius, "amax")
        tables = {l: radial(radii[layout.order], l).double() for l in degrees}
    mirrored = not isinstance(radial, OrbitPartition) or radial.mirrored
    symmetric = mirrored and set(design.boundary) == {"periodic"}  # sorting back is the transpose
    matrices: dict[tuple, Sparse] = {}

    def matrix(a: str, l: int, b: str, continuation: int | None) -> int:
        """The number of a path's matrix, or without a continuation that of an output."""
        key = a, l, b, None if symmetric else continuation
        if key not in matrices:
            source, target = design.irrep(a), design.irrep(b)
            if mirrored:
                stencil = _stencils.harmonic(source, l, target, spectrum.k, spectrum.signless)
            else:
                factor = 1 - 1j if continuation is None else 1
                stencil = _stencils.fourier_parts(source.dim, len(spectrum.axes), factor)
            if continuation is not None and not symmetric:
                images = spectrum.images[:, stencil.mirror]
                factors = spectrum.continued(source, continuation)[images, stencil.source]
                stencil = stencil._replace(value=stencil.value * factors)
            matrices[key] = layout.matrix(stencil)
        return list(matrices).index(key)

    outputs = []
    for target, (copies, name) in enumerate(design.blocks_out):
        paths = [
            (i, l, matrix(design.blocks_in[i][1], l, name, n // len(design.paths)), n)
            for n, (i, l, o) in enumerate(design.paths * design.continuations)
            if o == target
        ]
        if copies:
            outputs.append((matrix(name, 0, name, None), paths))
    blocks = [(copies, design.irrep(name).dim) for copies, name in design.blocks_in]
    return ByOrbit(blocks, groups, layout.buckets, tables, list(matrices.values()), outputs)


class _Layout:
    """Where each kept mode goes in the buckets."""

    def __init__(self, spectrum: Spectrum, orbit: Tensor, groups: int) -> None:
        sizes, self.order = orbit.bincount().sort(stable=True)
        classes = (sizes.clamp(min=8).log() / math.log(_BUCKET_RATIO)).ceil()
        counts = classes.unique_consecutive(return_counts=True)[1]
        largest = sizes[counts.cumsum(0) - 1]
        self.buckets = list(zip(counts.tolist(), largest.tolist(), strict=True))

        padded = largest.repeat_interleave(counts)
        place = self.order.argsort()[orbit]
        member = place.argsort(stable=True).argsort() - (sizes.cumsum(0) - sizes)[place]
        first = (padded.cumsum(0) - padded)[place] * groups + member
        self.group, self.images = torch.arange(groups)[:, None], spectrum.images
        self.row = first[:, None, None] + padded[place, None, None] * self.group
        self.shape = int(padded.sum()) * groups, spectrum.size * groups

    def matrix(self, stencil: _stencils.Stencil) -> Sparse:
        """Apply ``stencil`` at every mode and in every group, and sort into buckets."""
        targets, sources = int(stencil.target.max()) + 1, int(stencil.source.max()) + 1
        image = self.images[:, None, stencil.mirror]
        return sparse_matrix(
            self.row * targets + stencil.target,
            (image * len(self.group) + self.group) * sources + stencil.source,
            stencil.value[:, None],
            (self.shape[0] * targets, self.shape[1] * sources),
        )


def _mix(
    inputs: list[Tensor], weights: list[Tensor], tables: list[Tensor], buckets: Buckets
) -> Tensor:
    """Sum the paths into one block of the output.

    Each path has an input ``(rows, batch, copies)`` whose rows run over orbits, then groups; a
    weight ``(functions, groups, copies in, copies out)``; and a table that gives each orbit the
    number of its weight, or the values of the functions.
    """
    z = join(inputs, 2)
    w = join([_at_orbits(*pair) for pair in zip(weights, tables, strict=True)], 2)
    if z.shape[2] > w.shape[2] or w.shape[1:] == (1, 1, 1):
        pieces = zip(_row_buckets(z, buckets), w.split(_counts(buckets)), strict=True)
        return join([_depthwise(*piece) for piece in pieces], 0).view(*z.shape[:2], -1)
    buckets = [(orbits * w.shape[1], size) for orbits, size in buckets]
    product = _Grouped.apply if is_plain_eager(z) else _grouped
    return product(z, w.flatten(0, 1), buckets)


def _at_orbits(weight: Tensor, table: Tensor) -> Tensor:
    if table.is_floating_point():
        return (table @ weight.flatten(1)).unflatten(1, weight.shape[1:])
    if table.shape[0] < weight.shape[0]:
        return weight.index_select(0, table)
    # Undoing a permutation is faster than the general gradient, which adds to zeros.
    return linear_map(
        weight, lambda w: w.index_select(0, table), lambda w: w.index_select(0, table.argsort())
    )


def _counts(buckets: Buckets) -> list[int]:
    return [count for count, _ in buckets]


def _row_buckets(z: Tensor, buckets: Buckets) -> list[Tensor]:
    """For each bucket, ``(orbits, rows of an orbit, copies)``."""
    slots = [count * size for count, size in buckets]
    pieces = z.split([n * (z.shape[0] // sum(slots)) for n in slots])
    return [x.view(n, -1, z.shape[2]) for x, n in zip(pieces, _counts(buckets), strict=True)]


def _grouped(z: Tensor, w: Tensor, buckets: Buckets) -> Tensor:
    factors = _row_buckets(z, buckets), w.split(_counts(buckets))
    return _joined_products(*factors, shape=(*z.shape[:2], w.shape[2]))


class _Grouped(torch.autograd.Function):
    """:func:`_grouped`, without the copies that join the buckets and their gradients."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, w: Tensor, buckets: Buckets) -> Tensor:
        ctx.buckets = buckets
        ctx.save_for_backward(z, w)
        return _grouped(z, w, buckets)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (z, w), buckets, grad = ctx.saved_tensors, ctx.buckets, grad.contiguous()
        for_z, for_w, _ = ctx.needs_input_grad
        factors = [x.mT for x in _row_buckets(z, buckets)], _row_buckets(grad, buckets)
        return (
            _grouped(grad, w.mT, buckets) if for_z else None,
            _joined_products(*factors, shape=w.shape) if for_w else None,
            None,
        )


def _joined_products(
    lefts: Sequence[Tensor], rights: Sequence[Tensor], shape: Sequence[int]
) -> Tensor:
    pairs = list(zip(lefts, rights, strict=True))
    if torch.is_grad_enabled() or not all(map(is_plain_eager, pairs[0])):
        return join([matmul(*pair).view(-1) for pair in pairs], 0).view(shape)
    out = lefts[0].new_empty(shape)
    parts = out.view(-1).split([a.shape[0] * a.shape[1] * b.shape[2] for a, b in pairs])
    for (a, b), part in zip(pairs, parts, strict=True):
        matmul(a, b, out=part.view(*a.shape[:2], b.shape[2]))
    return out


def _depthwise(z: Tensor, w: Tensor) -> Tensor:
    """Groups of one channel lie along the columns of ``z``, as (path, group)."""
    w = w.permute(0, 3, 2, 1).contiguous()
    return (z.view(w.shape[0], -1, *w.shape[2:]) * w).sum(2).flatten(0, 1)
