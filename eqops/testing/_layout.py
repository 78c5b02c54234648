"""A spec fitted to one tensor: where its channels and cells are, and how an element moves it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ..groups import (
    as_irreps,
    irreps_to_tensor,
    move_cells,
    six_to_tensor,
    tensor_to_irreps,
    tensor_to_six,
)
from ..groups._cartesian import Order
from ._arrays import to_tensor
from ._element import Element
from ._resample import resample

_LARGE = 2**16  # past this many values, copies in float64 would cost more than many models
_DENSE = 32  # up to this width, one product with the whole matrix beats one for each block


@dataclass(frozen=True)
class Layout:
    """The tester works on *rows*: a floating-point form of the tensor with its channels last.

    A *channel* is one copy of one irrep. ``channel_dim`` is None if the tensor has no such axis.
    """

    irreps: Irreps
    channel_dim: int | None
    planar: bool = False
    cartesian: bool = False
    affine: bool = False
    indices: bool = False
    per_point: bool = True
    grid_ndim: int = 0
    order: Order | None = None  # of a Cartesian tensor that is listed as six components
    shear: int = 1  # the factor on three of the six
    corner_dim: int | None = None  # of oriented faces

    @property
    def labels(self) -> list[str]:
        """What reports call each block."""
        return [str(block) for block in self.irreps]

    @cached_property
    def stored(self) -> Irreps:
        return as_irreps(self.irreps, ndim=2) if self.planar else self.irreps

    @cached_property
    def channel_of_column(self) -> Tensor:
        sizes = [irrep.dim for copies, irrep in self.stored for _ in range(copies)]
        return torch.repeat_interleave(torch.tensor(sizes, dtype=torch.long))

    @cached_property
    def scalar_columns(self) -> Tensor:
        scalar = [irrep.is_scalar() for copies, irrep in self.irreps for _ in range(copies)]
        return torch.tensor(scalar, dtype=torch.bool)[self.channel_of_column]

    @property
    def grid_dims(self) -> tuple[int, ...]:
        return tuple(range(-1 - self.grid_ndim, -1))

    def to_rows(self, x: Tensor) -> Tensor:
        if x.numel() <= _LARGE or x.dtype != torch.float32:
            x = x.to(torch.complex128 if x.is_complex() else torch.float64)
        if self.cartesian and self.order is None:
            return tensor_to_irreps(x)
        x = x.unsqueeze(-1) if self.channel_dim is None else x.movedim(self.channel_dim, -1)
        if self.order is None:
            return x
        return tensor_to_irreps(six_to_tensor(x, self.order) / self._shears(x), symmetric=True)

    def from_rows(self, rows: Tensor) -> Tensor:
        if self.order is not None:
            rows = tensor_to_six(irreps_to_tensor(rows) * self._shears(rows), self.order)
        elif self.cartesian:
            return irreps_to_tensor(rows, ndim=3 - self.planar)
        return rows.squeeze(-1) if self.channel_dim is None else rows.movedim(-1, self.channel_dim)

    def act(self, element: Element, rows: Tensor) -> Tensor:
        rows = self._transform(element, rows)
        if self.grid_ndim and element.shift:
            dims = self.grid_dims
            cells = [int(s * rows.shape[d]) for s, d in zip(element.shift, dims, strict=True)]
            rows = rows.roll(cells, dims)
        if self.corner_dim is not None and element.mirrors:
            rows = _rewind(rows.movedim(self.corner_dim, -1)).movedim(-1, self.corner_dim)
        return self._reorder(element, rows) if element.orders else rows

    def peak(self, rows: Tensor) -> Tensor:
        """The largest magnitude in each channel, with NaN counted as infinite."""
        peaks = torch.zeros(self.irreps.num_irreps, dtype=torch.float64)
        if not rows.numel():
            return peaks
        columns = _column_peaks(rows).to("cpu", torch.float64).nan_to_num(torch.inf, torch.inf)
        return peaks.scatter_reduce(0, self.channel_of_column, columns, "amax")

    def spread(self, rows: Tensor) -> Tensor:
        """Like :meth:`peak`, after subtracting the mean from scalars and positions."""
        flat = rows.reshape(-1, rows.shape[-1])
        free = (self.scalar_columns | self.affine).to(rows.device)
        return self.peak(flat - flat.mean(0) * free if free.any() else flat)

    def _shears(self, like: Tensor) -> Tensor:
        return (self.shear - (self.shear - 1) * torch.eye(3)).to(like)

    def _transform(self, element: Element, rows: Tensor) -> Tensor:
        if element.reorients and element.only_flips and self.grid_ndim:
            rows = self._flip(element, rows)
        elif element.reorients:
            rows = self._rotate(element, self._move_cells(element, rows))
        if self.affine and element.translation is not None:
            rows = rows + element.translation[: rows.shape[-1]].to(rows)
        return rows

    def _flip(self, element: Element, rows: Tensor) -> Tensor:
        """Reversing axes only changes the signs of components, which needs no second copy."""
        senses = element.matrix.diagonal().tolist()
        rows = rows.flip([dim for dim, s in zip(self.grid_dims, senses, strict=False) if s < 0])
        if self.scalar_columns.all():
            return rows
        signs = self._rotate(element, torch.ones(rows.shape[-1])).round().to(rows)
        if rows.is_contiguous():
            rows.flatten(-2).mul_(signs.repeat(rows.shape[-2]))
            return rows
        return rows.mul_(signs)

    def _move_cells(self, element: Element, rows: Tensor) -> Tensor:
        if not self.grid_ndim:
            return rows
        matrix = element.matrix[: self.grid_ndim, : self.grid_ndim]
        if not element.keeps_grids:
            return resample(rows, matrix)
        # One gather in the order of memory is several times faster than a strided copy.
        sides = rows.shape[-1 - self.grid_ndim : -1]
        cells = torch.arange(sides.numel(), dtype=torch.int32, device=rows.device).view(sides)
        cells = move_cells(cells, matrix, tuple(range(self.grid_ndim)))
        flat = rows.reshape(-1, sides.numel(), rows.shape[-1])
        if flat.stride(-1) == 1:
            moved = flat.index_select(1, cells.flatten())
        else:
            moved = flat.mT.flatten(0, 1).index_select(1, cells.flatten()).view(flat.mT.shape).mT
        return moved.view(*rows.shape[: -1 - self.grid_ndim], *cells.shape, -1)

    def _rotate(self, element: Element, rows: Tensor) -> Tensor:
        if all(irrep.is_scalar() for _, irrep in self.irreps):
            return rows
        blocks = [(n, element.on(irrep).T.to(rows)) for n, irrep in self.stored if n]
        if rows.shape[-1] <= _DENSE:
            return _times(rows, [d for n, d in blocks for _ in range(n)], self.grid_ndim)
        pieces = rows.split([n * len(d) for n, d in blocks], -1)
        rotated = [p.unflatten(-1, (n, -1)) @ d for p, (n, d) in zip(pieces, blocks, strict=True)]
        return torch.cat([piece.flatten(-2) for piece in rotated], -1)

    def _reorder(self, element: Element, rows: Tensor) -> Tensor:
        if self.indices:
            order = next(iter(element.orders.values()))
            return order.argsort().to(rows)[rows.long()].where(rows >= 0, rows)
        if self.per_point and not self.grid_ndim:
            for dim, count in enumerate(rows.shape[:-1]):
                if count in element.orders:
                    rows = rows.index_select(dim, element.orders[count].to(rows.device))
        return rows


@dataclass(frozen=True, kw_only=True)
class CustomLayout(Layout):
    """Copies of a user's representation. ``irreps`` only counts them."""

    matrix: Callable[[Tensor], Any]
    size: int

    @property
    def labels(self) -> list[str]:
        return [f"{self.irreps.num_irreps}x{self.size}d"]

    @cached_property
    def channel_of_column(self) -> Tensor:
        return torch.arange(self.irreps.num_irreps).repeat_interleave(self.size)

    def represent(self, element: Element) -> Tensor:
        given = element.homogeneous if self.affine else element.matrix
        d = to_tensor(self.matrix(given.clone(memory_format=torch.contiguous_format))).detach()
        return d.to("cpu", torch.promote_types(d.dtype, torch.float64))

    def _transform(self, element: Element, rows: Tensor) -> Tensor:
        if not (element.reorients or (self.affine and element.translation is not None)):
            return rows
        rows = self._move_cells(element, rows) if element.reorients else rows
        copies = rows.unflatten(-1, (-1, self.size))
        return (copies @ self.represent(element).T.to(rows)).flatten(-2)


def _rewind(faces: Tensor) -> Tensor:
    """Reverse the corners along the last axis, and leave padding at the end."""
    places = torch.arange(faces.shape[-1], device=faces.device)
    corners = (faces >= 0).sum(-1, keepdim=True)
    return faces.gather(-1, torch.where(places < corners, corners - 1 - places, places))


def _times(rows: Tensor, blocks: list[Tensor], grid_ndim: int) -> Tensor:
    """Multiply by a block-diagonal matrix, keeping the order of memory."""
    if grid_ndim and rows.ndim > 1 and rows.stride(-1) != 1:
        flat = rows.flatten(-1 - grid_ndim, -2)
        return (torch.block_diag(*blocks).T.contiguous() @ flat.mT).mT.view(rows.shape)
    run = _run(rows, 16 // rows.shape[-1])
    flat = rows.reshape(-1, run * rows.shape[-1])
    return (flat @ torch.block_diag(*blocks * run)).view(rows.shape)


def _column_peaks(rows: Tensor) -> Tensor:
    width = rows.shape[-1]
    rows = rows.abs() if rows.is_complex() else rows
    if rows.stride(-1) == 1 or rows.ndim == 1:
        rows = rows.reshape(-1, _run(rows, 64) * width)
    dims = tuple(range(rows.ndim - 1))
    return rows.amax(dims).maximum(-rows.amin(dims)).view(-1, width).amax(0)


def _run(rows: Tensor, most: int) -> int:
    """How many rows to treat as one, since a few channels alone leave vector units idle."""
    count = rows.shape[:-1].numel()
    return next((n for n in range(most, 1, -1) if count % n == 0), 1) if count > 1024 else 1
