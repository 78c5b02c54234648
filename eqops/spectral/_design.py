"""A spectral convolution apart from its weights, and the modes that it keeps on a grid."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from e3nn.o3 import Irrep
from torch import Tensor

from ..groups import as_irreps
from ._domain import Side
from ._hartley import hartley_axis, slots
from ._modes import below, check_kept, frequencies, wavenumbers, wavevectors
from ._orbits import OrbitPartition
from ._profiles import Profile
from ._stencils import odd_axes

Groups = int | Literal["depthwise"]
Blocks = tuple[tuple[int, str], ...]  # copies and names, since the compiler cannot read Irreps


class Path(NamedTuple):
    """A block of the input that reaches a block of the output through harmonics of degree l."""

    source: int
    l: int
    target: int


@dataclass(frozen=True)
class Design:
    """What a plan needs to know of a layer. Layers of equal design share their plans."""

    blocks_in: Blocks
    blocks_out: Blocks
    paths: tuple[Path, ...]
    radial: OrbitPartition | Profile
    modes: float | None
    padding: tuple[float, ...]
    groups: Groups
    boundary: tuple[Side, ...]
    components: int  # of a vector

    @property
    def continuations(self) -> int:
        """Beyond a "wall" the field is continued twice: by its reflection, and by minus that."""
        return 1 + ("wall" in self.boundary)

    def irrep(self, name: str) -> Irrep:
        return as_irreps(name, self.components)[0].ir


class Spectrum:
    """The modes below the cutoff, and where they lie among the ``size`` slots of the transform.

    ``images`` has, for each mode and each set of axes, the slot of the mode mirrored along those.
    ``signless`` is the set of axes along which a mode is its own image. A set has a bit per axis.
    """

    def __init__(self, design: Design, shape: tuple[int, ...], spacing: tuple[float, ...]) -> None:
        walled = [side != "periodic" for side in design.boundary]
        period = tuple(
            2 * n if wall else n + math.ceil(gap / h - 1e-9)
            for n, h, gap, wall in zip(shape, spacing, design.padding, walled, strict=True)
        )
        check_kept(period, spacing, design.modes)
        cycles = [
            f[below(f.abs().double() / (len(f) * h), design.modes)]
            for f, h in zip(map(frequencies, period), spacing, strict=True)
        ]
        self.axes = [
            hartley_axis(shape[i], period[i], f, walled[i], i > 0) for i, f in enumerate(cycles)
        ]
        k = wavevectors(cycles, period, spacing)
        radius = wavenumbers(k)
        kept = below(radius, design.modes).nonzero()[:, 0]
        self.k, self.radius = k[kept], radius[kept]
        self.spacing, self._boundary = spacing, design.boundary

        sides = [slots(axis) for axis in self.axes]
        self.size = math.prod(sides)
        images = [torch.arange(self.size).view(sides)[tuple(slice(len(f)) for f in cycles)]]
        for dim in range(len(shape)):
            images += [image.flip(dim).roll(1, dim) for image in images]
        self.images = torch.stack(images, -1).flatten(0, -2)[kept]
        bits = 2 ** torch.arange(len(shape))
        self.signless = ((self.images[:, bits] == self.images[:, :1]) * bits).sum(1)

    def continued(self, irrep: Irrep, continuation: int) -> Tensor:
        """The factors ``(size, irrep.dim)`` that continue a field beyond its walls.

        An even component keeps only its cosines, and an odd one its sines; the image doubles them.
        """
        factors = torch.ones(self.size, irrep.dim, dtype=torch.float64)
        for axis, side in enumerate(self._boundary):
            if side != "periodic":
                reflected = (odd_axes(irrep) >> axis) % 2 != continuation
                odd = reflected if side == "wall" else side == "dirichlet"
                factors[self.images[:, 0]] *= 2 * ((self.k[:, axis, None] < 0) == odd)
        return factors
