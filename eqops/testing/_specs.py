"""Specs: what a tensor holds, and so how a group acts on it."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ._layout import Layout


class Spec(ABC):
    @abstractmethod
    def fit(self, x: Tensor, path: str) -> Layout:
        """Check this spec against ``x``, which errors call ``path``."""


@dataclass(frozen=True)
class Features(Spec):
    """Irreps in e3nn's layout, along the axis ``channel_dim``.

    One scalar may come without that axis, as ``()`` or ``(N,)``. In a plane, ``1o`` may have two
    components and ``1e`` one. Permutations reorder every other axis that is as long as the list
    of points, unless ``per_point`` is false.

    Examples
    --------
    >>> spec = Features("8x0e + 2x1o", channel_dim=1)
    """

    irreps: Irreps | str
    channel_dim: int = -1
    _: KW_ONLY
    per_point: bool = True

    def fit(self, x: Tensor, path: str) -> Layout:
        irreps = Irreps(self.irreps)
        if irreps.dim == 1 and x.ndim < 2 and x.shape != (1,):
            return Layout(irreps, None, per_point=self.per_point)
        layout = Layout(irreps, self.channel_dim, per_point=self.per_point)
        width = x.shape[self.channel_dim] if -x.ndim <= self.channel_dim < x.ndim else None
        if width == irreps.dim:
            return layout
        planar = replace(layout, planar=True)
        if width == len(planar.channel_of_column) and irreps.lmax == 1:
            return planar
        raise mismatch(x, path, layout)


@dataclass(frozen=True)
class Points(Spec):
    """Positions ``(..., N, 3)``, or ``(..., N, 2)`` in a plane. Only these are translated.

    Examples
    --------
    >>> spec = Points(channel_dim=1)  # (batch, 3, N)
    """

    channel_dim: int = -1

    def fit(self, x: Tensor, path: str) -> Layout:
        return replace(Features("1o", self.channel_dim).fit(x, path), affine=True)


@dataclass(frozen=True)
class Vectors(Spec):
    """Cartesian vectors ``(..., 3)``: ``1o``, or ``1e`` if ``axial``.

    Examples
    --------
    >>> vorticity = Vectors(axial=True)
    """

    channel_dim: int = -1
    _: KW_ONLY
    axial: bool = False
    per_point: bool = True

    def fit(self, x: Tensor, path: str) -> Layout:
        irreps = "1e" if self.axial else "1o"
        return Features(irreps, self.channel_dim, per_point=self.per_point).fit(x, path)


@dataclass(frozen=True, kw_only=True)
class Tensors(Spec):
    """Cartesian tensors ``(..., 3, 3)``, which go to ``R T R^T``, times ``det R`` if ``axial``.

    The trace, the antisymmetric part and the rest are judged separately.

    Examples
    --------
    >>> stress = Tensors()
    """

    axial: bool = False
    per_point: bool = True

    def fit(self, x: Tensor, path: str) -> Layout:
        irreps = Irreps("0o + 1o + 2o" if self.axial else "0e + 1e + 2e")
        if x.shape[-2:] != (3, 3):
            raise ValueError(
                f"{path} has shape {tuple(x.shape)}, but a Cartesian tensor ({irreps}) is "
                "(..., 3, 3). Put the tensor's two axes last, or use Features."
            )
        return Layout(irreps, None, cartesian=True, per_point=self.per_point)


@dataclass(frozen=True, kw_only=True)
class Scalars(Spec):
    """Invariant values of any shape and dtype, such as labels or pair distances.

    They are judged as one channel. ``Features("8x0e")`` judges eight columns separately.

    Examples
    --------
    >>> reynolds_number = Scalars(per_point=False)
    """

    per_point: bool = True

    def fit(self, x: Tensor, path: str) -> Layout:
        return Layout(Irreps("0e"), None, per_point=self.per_point)


@dataclass(frozen=True)
class Indices(Spec):
    """Numbers of points, such as edges or triangles, which permutations relabel.

    Examples
    --------
    >>> specs = (Points(), Indices())  # for model(pos, edges)
    """

    def fit(self, x: Tensor, path: str) -> Layout:
        return Layout(Irreps("0e"), None, indices=True)


@dataclass(frozen=True)
class Grid(Spec):
    """A field ``(batch, X, Y, Z, C)`` or ``(batch, X, Y, C)``, which turns about its centre.

    Parameters
    ----------
    irreps : Irreps, str or spec
        What a cell holds: irreps, ``Vectors()``, ``Tensors()``, or ``Scalars()`` for a field
        with no channel axis.
    channel_dim : int
        The axis of the irreps: 1 for channels-first models.
    ndim : int, optional
        2 or 3. By default the first axis is a batch, unless it holds the channels or the tensor
        is ``(n, n, n, C)``.

    Examples
    --------
    >>> velocity = Grid("1o", channel_dim=1)
    >>> stress = Grid(Tensors())
    """

    irreps: Irreps | str | Spec
    channel_dim: int = -1
    _: KW_ONLY
    ndim: int | None = None

    def fit(self, x: Tensor, path: str) -> Layout:
        cell = self.irreps if isinstance(self.irreps, Spec) else Features(self.irreps)
        if isinstance(cell, Features | Vectors | Points) and self.channel_dim != -1:
            cell = replace(cell, channel_dim=self.channel_dim)
        layout = cell.fit(x, path)
        axes = layout.to_rows(x.to("meta")).shape[:-1]
        ndim = self.ndim or self._count_sides(axes)
        if ndim not in (2, 3) or len(axes) < ndim:
            raise ValueError(
                f"{path} has shape {tuple(x.shape)}, which is not a {ndim}D field of "
                f"{layout.irreps}. A grid is (batch, X, Y, Z, C) or (batch, X, Y, C)."
            )
        if layout.planar and ndim == 3:
            raise mismatch(x, path, layout)
        return replace(layout, grid_ndim=ndim)

    def _count_sides(self, axes: torch.Size) -> int:
        if len(axes) != 3:
            return 3 if len(axes) > 3 else 2
        unbatched = self.channel_dim in (0, -4) or (self.channel_dim == -1 and len(set(axes)) == 1)
        return 3 if unbatched else 2


def mismatch(x: Tensor, path: str, layout: Layout) -> ValueError:
    return ValueError(
        f"{path} has shape {tuple(x.shape)}, but irreps {layout.irreps} need axis "
        f"{layout.channel_dim} to have length {layout.irreps.dim}. Declare the irreps that the "
        "tensor holds, or name their axis with channel_dim=."
    )
