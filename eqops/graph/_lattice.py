"""A regular box of nodes, centred on the origin."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

MOST_NODES = 256**3


@dataclass(frozen=True)
class Lattice:
    r"""Nodes at :math:`x_i = h\,(i - (n - 1)/2)` along each axis, numbered with Z fastest.

    A cubic lattice is mapped onto itself by the cube's 48 symmetries, and any other by those
    that only exchange axes of equal length.

    Parameters
    ----------
    shape : tuple of three ints
        The number of nodes along X, Y and Z.
    spacing : float
        The distance :math:`h` between neighbouring nodes.

    Examples
    --------
    >>> lattice = Lattice((3, 2, 2), spacing=0.5)
    >>> lattice.count, lattice.half_widths
    (12, (0.5, 0.25, 0.25))
    >>> lattice.positions()[0]
    tensor([-0.5000, -0.2500, -0.2500])
    """

    shape: tuple[int, int, int]
    spacing: float

    def __post_init__(self) -> None:
        if not isinstance(self.shape, tuple) or len(self.shape) != 3 or min(self.shape) < 1:
            raise ValueError(
                f"shape={self.shape!r} must be a tuple of three positive node counts. "
                "For a cube, use Lattice.cube(size, extent)."
            )
        if self.count > MOST_NODES:
            raise ValueError(
                f"A lattice of shape {self.shape} has {self.count:,} nodes, but the limit is "
                f"{MOST_NODES:,} (256 a side). Pass fewer nodes."
            )
        if not 0 < self.spacing < math.inf:
            raise ValueError(f"spacing={self.spacing} must be positive and finite.")

    @classmethod
    def cube(cls, size: int, extent: float = 1.0) -> Self:
        """``size`` nodes along each axis, from ``-extent`` to ``extent``."""
        if size < 2 or not 0 < extent < math.inf:
            raise ValueError(
                f"size={size} and extent={extent} span no cube. Pass size>=2 and extent>0."
            )
        return cls((size, size, size), 2 * extent / (size - 1))

    @property
    def count(self) -> int:
        """The number of nodes."""
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def half_widths(self) -> tuple[float, ...]:
        """The coordinate of the last node along each axis."""
        return tuple(self.spacing * (n - 1) / 2 for n in self.shape)

    def nodes_within(self, radius: float) -> float:
        """How many nodes a ball holds on average: its volume in cells, or else all of them."""
        return min(4 / 3 * math.pi * (radius / self.spacing) ** 3, self.count)

    def positions(
        self, dtype: torch.dtype | None = None, device: torch.device | None = None
    ) -> Tensor:
        """The ``(count, 3)`` positions of the nodes."""
        axes = [torch.arange(n, dtype=dtype, device=device) - (n - 1) / 2 for n in self.shape]
        return self.spacing * torch.cartesian_prod(*axes)

    def coordinates(self, pos: Tensor) -> Tensor:
        """Positions ``(..., 3)`` as fractional indices: node ``(i, j, k)`` is at ``(i, j, k)``."""
        return pos / self.spacing + pos.new_tensor([(n - 1) / 2 for n in self.shape])

    def number(self, i: Tensor, j: Tensor, k: Tensor | int) -> Tensor:
        """The row of node ``(i, j, k)`` in :meth:`positions`; the indices broadcast."""
        return (i * self.shape[1] + j) * self.shape[2] + k
