"""Partitions of the Fourier modes into sets that share a weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from ..groups import FiniteGroup, finite_group
from ._domain import Spacing, cell_sizes, check_positive, grid_shape
from ._modes import below, check_count, check_resolved, frequencies, snap, wavenumbers, wavevectors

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
    kind: str
    modes: float | None
    bin_width: float
    spacing: tuple[float, ...]
    elements: tuple = field(default=(), repr=False)  # of a group that is not a Kind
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
        if not self.elements:
            return self.kind not in ("O", "none")
        axes = range(len(self.shape))
        mirrors = ([[(i == j) * (1 - 2 * (i == a)) for j in axes] for i in axes] for a in axes)
        return all(tuple(map(tuple, mirror)) in self.elements for mirror in mirrors)

    def locate(self, k: Tensor, spacing: Spacing) -> Tensor:
        """The orbit of each wavevector ``(M, ndim)`` of a grid with this ``spacing``.

        A wavenumber between two shells, as another box has, goes to the nearer.
        """
        label = self._label(k, cell_sizes(self.shape, spacing))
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
                f"{self.spacing}. Use that grid, lower modes=, or use a SplineProfile."
            )
        return orbit

    def _label(self, k: Tensor, spacing: tuple[float, ...]) -> Tensor:
        """A row of numbers for each wavevector, equal exactly within an orbit."""
        # On a cube these are whole numbers, which snapping restores exactly.
        length = max(n * h for n, h in zip(self.shape, self.spacing, strict=True))
        radius = snap((wavenumbers(k) * length) ** 2).sqrt()[:, None] / length
        if self.kind == "shells":
            return radius
        if self.kind == "rounded":
            return (snap(radius / self.bin_width) + 0.5).floor()
        k = snap(k * length) / length
        if self.kind == "none":
            return torch.cat([radius, k], 1)
        signed = k.abs() < 0.5 / k.new_tensor(spacing) * (1 - 1e-9)  # Nyquist is its own image
        if self.elements:
            return torch.cat([radius, _last_image(k, signed, k.new_tensor(self.elements))], 1)
        columns = [radius, k.abs().sort(-1).values]
        if self.kind == "O":
            signs = k.sign() * signed  # only a reflection changes the product of these
            i, j = torch.triu_indices(k.shape[1], k.shape[1], 1)
            order = (k[:, i].abs() - k[:, j].abs()).sign()
            columns.append(torch.cat([signs, order], 1).prod(1, keepdim=True))
        return torch.cat(columns, 1)


def orbit_partition(
    shape: int | Sequence[int],
    kind: Kind | Any = "shells",
    *,
    modes: float | None = None,
    bin_width: float = 1.0,
    spacing: Spacing = None,
) -> OrbitPartition:
    """Group the Fourier modes of a grid into orbits, numbered by rising wavenumber.

    Parameters
    ----------
    shape : int or sequence of int
        The side of a cube, or the sides of a grid with one, two or three axes.
    kind : {"shells", "rounded", "Oh", "O", "none"}, or a finite group
        Modes share an orbit when they have the same ``|k|``; the same
        ``round(|k| / bin_width)``; when one of the cube's 48 symmetries or 24 rotations maps
        one to the other; or never. Any other group that maps the grid's axes onto each other
        works too, by name, such as ``"D4"``, or by generators; see
        :func:`~eqops.groups.finite_group`.
    modes : float, optional
        Keep only ``|k| < modes``, in cycles per unit length.
    spacing : float or sequence of float, optional
        The sides of a cell. By default the longest side of the box is 1.

    Examples
    --------
    >>> [orbit_partition(32, kind).count for kind in ("rounded", "shells", "Oh", "O", "none")]
    [29, 464, 969, 1424, 32768]
    >>> orbit_partition((8, 8), "C4").count, orbit_partition(8, [-torch.eye(3)]).count
    (18, 260)
    """
    sides = grid_shape(shape)
    check_count(math.prod(sides), f"The grid {sides}")
    check_positive(modes, "modes")
    check_positive(bin_width, "bin_width")
    steps = cell_sizes(sides, spacing)
    check_resolved(sides, steps, modes)
    with torch.device("cpu"):
        elements: tuple = ()
        if not (isinstance(kind, str) and kind in get_args(Kind)):
            group = _group(kind)
            matrices = grid_symmetries(group, len(sides)).tolist()
            kind, elements = group.name, tuple(tuple(map(tuple, g)) for g in matrices)
        if bin_width != 1 and kind != "rounded":
            raise ValueError(
                f"bin_width={bin_width} has no effect on {kind!r} orbits. Pass kind='rounded', or "
                "leave it out."
            )
        return OrbitPartition(sides, kind, modes, bin_width, steps, elements)


def grid_symmetries(group: FiniteGroup, ndim: int) -> Tensor:
    """The elements as ``(order, ndim, ndim)``. Each must map the grid's axes onto each other."""
    matrices = group.matrices[:, :ndim, :ndim]
    if not (matrices.abs().amax(2) == 1).all():
        raise ValueError(
            f"{group.name} does not map a {ndim}D grid onto itself: only quarter rotations and "
            "reflections that exchange or reverse its axes do. Pass a subgroup of Oh or D4."
        )
    return matrices


def _group(kind: Any) -> FiniteGroup:
    try:
        return finite_group(kind)
    except ValueError as error:
        raise ValueError(
            f"kind={kind!r} is unknown. Pass one of {get_args(Kind)}, or a group: {error}"
        ) from None


def _last_image(k: Tensor, signed: Tensor, matrices: Tensor) -> Tensor:
    """Of the images of each wavevector, the last in dictionary order."""
    values, code = torch.cat([k.new_zeros(1), k.abs().flatten()]).unique(return_inverse=True)
    size = code[1:].view(k.shape)
    sign, base = k.sign().long(), 2 * len(values)
    key = torch.zeros_like(size[:, 0])
    for matrix in matrices.long():
        axes = matrix.abs().argmax(1)
        signs = (sign[:, axes] * matrix.sum(1)).where(signed[:, axes], 1)
        digits = size[:, axes] * signs + len(values)
        key = key.maximum((digits * base ** torch.arange(k.shape[1]).flip(0)).sum(1))
    last = key[:, None] // base ** torch.arange(k.shape[1]).flip(0) % base - len(values)
    return values[last.abs()] * last.sign()


def _rank_rows(rows: Tensor) -> Tensor:
    """Number the distinct rows in dictionary order; ``unique(dim=0)`` is far slower."""
    rank = torch.zeros(len(rows), dtype=torch.long)
    for column in rows.T:
        values, digit = column.unique(return_inverse=True)
        rank = (rank * len(values) + digit).unique(return_inverse=True)[1]
    return rank
