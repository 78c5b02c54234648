"""Partitions of the Fourier modes into sets that share a weight."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import torch
from torch import Tensor

from ._modes import (
    below,
    cell_size,
    check_positive,
    check_resolved,
    frequencies,
    grid_shape,
    snap,
    wavenumbers,
    wavevectors,
)

Kind = Literal["shells", "rounded", "Oh", "O", "none"]


@dataclass(frozen=True)
class OrbitPartition:
    """Which Fourier modes share a weight. Made by :func:`orbit_partition`.

    Attributes
    ----------
    index : Tensor
        The orbit of each mode, with the grid's shape and in FFT order; -1 beyond ``modes``.
    count : int
        The number of orbits.
    sizes, radii : Tensor
        The number of modes in each orbit, and their mean wavenumber.

    Examples
    --------
    >>> orbit_partition((4, 4)).index
    tensor([[0, 1, 3, 1],
            [1, 2, 4, 2],
            [3, 4, 5, 4],
            [1, 2, 4, 2]])
    """

    shape: tuple[int, ...]
    kind: Kind
    modes: float | None
    bin_width: float
    spacing: float
    count: int = field(init=False)
    index: Tensor = field(init=False, compare=False, repr=False)
    sizes: Tensor = field(init=False, compare=False, repr=False)
    radii: Tensor = field(init=False, compare=False, repr=False)
    _labels: Tensor = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        k = wavevectors([frequencies(n) for n in self.shape], self.shape, self.spacing)
        radius = wavenumbers(k)
        kept = below(radius, self.modes)
        label = self._label(k[kept], self.spacing)
        orbit = _rank_rows(label)
        sizes = orbit.bincount()
        self.__dict__.update(
            count=len(sizes),
            index=torch.full(kept.shape, -1).masked_scatter(kept, orbit).view(self.shape),
            sizes=sizes,
            radii=orbit.bincount(radius[kept]) / sizes,
            _labels=label.new_empty(len(sizes), label.shape[1]).index_copy(0, orbit, label),
        )

    @property
    def mirrored(self) -> bool:
        """Whether reversing an axis leaves every mode in its orbit."""
        return self.kind not in ("O", "none")

    def locate(self, k: Tensor, spacing: float) -> Tensor:
        """The orbit of each wavevector ``(M, ndim)`` of a grid with cells of side ``spacing``.

        A wavenumber between two shells, as another box has, goes to the nearer.
        """
        label = self._label(k, spacing)
        if self.kind in ("shells", "rounded"):
            known, wanted = self._labels[:, 0], label[:, 0].contiguous()
            orbit = torch.bucketize(wanted, (known[1:] + known[:-1]) / 2)
            found = wanted <= known[-1] * (1 + 1e-9)
            if self.modes is not None:
                found = below(wavenumbers(k), self.modes)
        else:
            rank = _rank_rows(torch.cat([self._labels, label]))
            table = torch.full_like(rank, -1)
            table[rank[: self.count]] = torch.arange(self.count)
            orbit = table[rank[self.count :]]
            found = orbit >= 0
        if not found.all():
            raise ValueError(
                f"The grid has the wavevector {k[~found][0].tolist()}, which has no weight: the "
                f"{self.kind!r} orbits were made for the grid {self.shape} with spacing "
                f"{self.spacing:g}. Use that grid, lower modes=, or use a SplineProfile."
            )
        return orbit

    def _label(self, k: Tensor, spacing: float) -> Tensor:
        """A row of numbers for each wavevector, equal exactly within an orbit."""
        # On a cube these are whole numbers, which snapping restores exactly.
        length = max(self.shape) * self.spacing
        radius = snap((wavenumbers(k) * length) ** 2).sqrt()[:, None] / length
        if self.kind == "shells":
            return radius
        if self.kind == "rounded":
            return (snap(radius / self.bin_width) + 0.5).floor()
        k = snap(k * length) / length
        if self.kind == "none":
            return torch.cat([radius, k], 1)
        columns = [radius, k.abs().sort(-1).values]
        if self.kind == "O":
            # Only a mirror changes this sign. A Nyquist component is its own mirror image.
            signs = k.sign() * below(k.abs(), 0.5 / spacing)
            i, j = torch.triu_indices(k.shape[1], k.shape[1], 1)
            order = (k[:, i].abs() - k[:, j].abs()).sign()
            columns.append(torch.cat([signs, order], 1).prod(1, keepdim=True))
        return torch.cat(columns, 1)


def orbit_partition(
    shape: int | Sequence[int],
    kind: Kind = "shells",
    *,
    modes: float | None = None,
    bin_width: float = 1.0,
    spacing: float | None = None,
) -> OrbitPartition:
    """Group the Fourier modes of a grid into orbits, numbered by rising wavenumber.

    Parameters
    ----------
    shape : int or sequence of int
        The side of a cube, or the sides of a grid with one, two or three axes.
    kind : {"shells", "rounded", "Oh", "O", "none"}
        Modes share an orbit when they have the same ``|k|``; the same
        ``round(|k| / bin_width)``; when one of the cube's 48 symmetries or 24 rotations maps
        one to the other; or never.
    modes : float, optional
        Keep only ``|k| < modes``, in cycles per unit length.
    spacing : float, optional
        The side of a cell. By default the longest side of the box is 1.

    Examples
    --------
    >>> [orbit_partition(32, kind).count for kind in ("rounded", "shells", "Oh", "O", "none")]
    [29, 464, 969, 1424, 32768]
    """
    sides = grid_shape(shape)
    if kind not in get_args(Kind):
        raise ValueError(f"kind={kind!r} is unknown. Pass one of {get_args(Kind)}.")
    check_positive(modes, "modes")
    check_positive(bin_width, "bin_width")
    spacing = cell_size(sides, spacing)
    check_resolved(sides, spacing, modes)
    return OrbitPartition(sides, kind, modes, bin_width, spacing)


def _rank_rows(rows: Tensor) -> Tensor:
    """Number the distinct rows in dictionary order; ``unique(dim=0)`` is far slower."""
    rank = torch.zeros(len(rows), dtype=torch.long)
    for column in rows.T:
        values, digit = column.unique(return_inverse=True)
        rank = (rank * len(values) + digit).unique(return_inverse=True)[1]
    return rank
