"""Everything about a convolution that depends on the grid but not on the weights."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor

from ..groups import as_irreps
from . import _stencils
from ._domain import IMAGE_SIGN, Side
from ._hartley import Axis, hartley_axis, slots
from ._mixing import Buckets
from ._modes import below, check_kept, frequencies, snap, wavenumbers, wavevectors
from ._orbits import OrbitPartition
from ._profiles import Profile
from ._sparse import Sparse, sparse_matrix

_BUCKET_RATIO = 1.3  # orbits whose sizes differ by less are padded to one size


@dataclass(frozen=True)
class Design:
    """What a plan needs to know of a layer. Layers of equal design share their plans."""

    paths: tuple[tuple[str, int, str], ...]
    radial: OrbitPartition | Profile
    modes: float | None
    padding: tuple[float, ...]
    groups: int
    boundary: tuple[Side, ...]
    components: int  # of a vector
    walled: tuple[tuple[int, str], ...]  # the copies and names of the input, if there is a "wall"


class Plan(NamedTuple):
    """How to apply a design on one grid.

    Orbits of about one size form a bucket, which is one batched matrix product. ``gathers`` sort
    the spectrum, as rows (mode, group, component), into rows (orbit, group, member, component),
    applying a path's harmonics on the way. Transposed, ``scatters`` sort it back.
    """

    readings: list[list[Tensor | int]]  # for each reading of the input, the images of each axis
    axes: list[Axis]
    buckets: Buckets
    tables: dict[int, Tensor]  # by degree: each orbit's weight number, or its profile's values
    gathers: dict[tuple[str, int, str], Sparse]
    scatters: dict[str, Sparse]


@lru_cache(maxsize=32)
def make_plan(
    design: Design,
    shape: tuple[int, ...],
    spacing: tuple[float, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Plan:
    """The plan for a grid, kept for the next call."""
    # A new thread is outside the caller's inference mode, autocast, torch.func and tracing, any
    # of which would leave its mark on the cached tensors.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: _move(_build(design, shape, spacing), dtype, device)).result()


def _build(design: Design, shape: tuple[int, ...], spacing: tuple[float, ...]) -> Plan:
    period = tuple(
        n + math.ceil(gap / h - 1e-9) if side == "periodic" else 2 * n
        for n, h, gap, side in zip(shape, spacing, design.padding, design.boundary, strict=True)
    )
    check_kept(period, spacing, design.modes)
    axes = [
        f[below(f.abs().double() / (len(f) * h), design.modes)]
        for f, h in zip(map(frequencies, period), spacing, strict=True)
    ]
    k = wavevectors(axes, period, spacing)
    radius = wavenumbers(k)
    kept = below(radius, design.modes).nonzero()[:, 0]
    k, radius = k[kept], radius[kept]
    transforms = [hartley_axis(shape[i], period[i], f, i > 0) for i, f in enumerate(axes)]

    def irrep(name: str) -> Irrep:
        return as_irreps(name, design.components)[0].ir

    radial, degrees = design.radial, {l for _, l, _ in design.paths}
    if isinstance(radial, OrbitPartition):
        used, orbit = radial.locate(k, spacing).unique(return_inverse=True)
        layout = _Layout(transforms, kept, orbit, design.groups)
        tables = dict.fromkeys(degrees, used[layout.order])
    else:
        used, orbit = snap(radius).unique(return_inverse=True)
        layout = _Layout(transforms, kept, orbit, design.groups)
        radii = torch.zeros_like(used).scatter_reduce(0, orbit, radius, "amax")[layout.order]
        tables = {l: radial(radii, l).double() for l in degrees}

    gathers, scatters = {}, {}
    for name in {target for _, _, target in design.paths}:
        dim = irrep(name).dim
        if isinstance(radial, OrbitPartition) and not radial.mirrored:
            read, write = (_stencils.fourier_parts(dim, len(shape), f) for f in (1, 1 - 1j))
            gathers[name, 0, name] = layout.matrix(read)
            scatters[name] = layout.matrix(write)
        else:
            gathers[name, 0, name] = scatters[name] = layout.matrix(_stencils.identity(dim))
    for source, l, target in set(design.paths) - set(gathers):
        stencil = _stencils.harmonic(irrep(source), l, irrep(target), k, layout.signless)
        gathers[source, l, target] = layout.matrix(stencil)
    return Plan(_readings(design), transforms, layout.buckets, tables, gathers, scatters)


def _readings(design: Design) -> list[list[Tensor | int]]:
    """Beyond a "wall" the field is read twice: as its reflection, and as minus that."""
    if not design.walled:
        return [[IMAGE_SIGN[side] for side in design.boundary]]
    irreps = as_irreps(Irreps(design.walled), design.components)
    odd = torch.cat([_stencils.odd_axes(ir, design.components).repeat(n, 1) for n, ir in irreps])
    signs = 1 - 2 * odd.T.double()
    return [
        [IMAGE_SIGN.get(side, sign * signs[axis]) for axis, side in enumerate(design.boundary)]
        for sign in (1, -1)
    ]


class _Layout:
    """Where each kept mode lies in the spectrum, and where it goes in the buckets."""

    def __init__(self, axes: list[Axis], kept: Tensor, orbit: Tensor, groups: int) -> None:
        sizes, self.order = orbit.bincount().sort(stable=True)
        classes = (sizes.clamp(min=8).log() / math.log(_BUCKET_RATIO)).ceil()
        counts = classes.unique_consecutive(return_counts=True)[1]
        largest = sizes[counts.cumsum(0) - 1]
        self.buckets = list(zip(counts.tolist(), largest.tolist(), strict=True))

        padded = largest.repeat_interleave(counts)
        place = self.order.argsort()[orbit]
        member = place.argsort(stable=True).argsort() - (sizes.cumsum(0) - sizes)[place]
        first = (padded.cumsum(0) - padded)[place] * groups + member
        self.group = torch.arange(groups)[:, None]
        self.slot = first[:, None, None] + padded[place, None, None] * self.group

        cells = torch.arange(math.prod(map(slots, axes))).view([slots(axis) for axis in axes])
        images = [cells[tuple(slice(len(axis.kept)) for axis in axes)]]
        for dim in range(len(axes)):
            images += [image.flip(dim).roll(1, dim) for image in images]
        self.images = torch.stack(images, -1).flatten(0, -2)[kept]
        bits = 2 ** torch.arange(len(axes))
        self.signless = ((self.images[:, bits] == self.images[:, :1]) * bits).sum(1)
        self.shape = int(padded.sum()) * groups, cells.numel() * groups

    def matrix(self, stencil: _stencils.Stencil) -> Sparse:
        """Apply ``stencil`` at every mode and in every group, and sort into buckets."""
        targets, sources = int(stencil.target.max()) + 1, int(stencil.source.max()) + 1
        image = self.images[:, None, stencil.mirror]
        return sparse_matrix(
            self.slot * targets + stencil.target,
            (image * len(self.group) + self.group) * sources + stencil.source,
            stencil.value[:, None],
            (self.shape[0] * targets, self.shape[1] * sources),
        )


def _move(item: Any, dtype: torch.dtype, device: torch.device) -> Any:
    if isinstance(item, Tensor):
        item = item.to(device, dtype if item.is_floating_point() else None)
        # Under dynamic=True the compiler keeps only a Parameter's shape fixed, as a constant needs.
        return torch.nn.Parameter(item, requires_grad=False)
    if isinstance(item, dict):
        return {key: _move(value, dtype, device) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return getattr(item, "_make", type(item))(_move(value, dtype, device) for value in item)
    return item
