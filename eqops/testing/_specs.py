"""Specs: what a tensor holds, and so how a group acts on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ..groups import as_irreps, finite_group, ndim_of
from ..groups._cartesian import Order
from ._arrays import is_real, to_tensor
from ._layout import CustomLayout, Layout


class Spec(ABC):
    @abstractmethod
    def fit(self, x: Tensor, path: str) -> Layout:
        """Check this spec against ``x``, which errors call ``path``."""


@dataclass(frozen=True)
class Features(Spec):
    """Irreps in e3nn's layout, along the axis ``channel_dim``.

    One scalar may come without that axis, as ``()`` or ``(N,)``. In a plane, irreps may have
    the widths of :func:`eqops.groups.as_irreps`: two for ``1o`` and ``2e``, one for ``1e``.
    Permutations reorder every other axis that is as long as the list of points, unless
    ``per_point`` is false.

    Examples
    --------
    >>> spec = Features("8x0e + 2x1o", channel_dim=1)
    """

    irreps: Irreps | str
    channel_dim: int = -1
    _: KW_ONLY
    per_point: bool = True

    def fit(self, x: Tensor, path: str) -> Layout:
        irreps = as_irreps(self.irreps, ndim=3)
        layout = Layout(
            irreps, self.channel_dim, ndim_of(self.irreps) == 2, per_point=self.per_point
        )
        if layout.stored.dim == 1 and x.ndim < 2 and x.shape != (1,):
            return replace(layout, channel_dim=None)
        width = x.shape[self.channel_dim] if -x.ndim <= self.channel_dim < x.ndim else None
        with suppress(ValueError):  # some irreps do not exist in a plane
            for reading in (layout, replace(layout, planar=True)):
                if width == reading.stored.dim:
                    return reading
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

    In a plane they may be ``(..., 2, 2)``. The trace, the antisymmetric part and the rest are
    checked separately.

    Parameters
    ----------
    order : str, optional
        The tensor is symmetric, and listed as six components along ``channel_dim``: "voigt"
        (ASE's order), "vtk", "abaqus" or "openfoam". See :func:`eqops.groups.tensor_to_six`.
    engineering : bool
        The shear components among the six are doubled, as those of engineering strain are.

    Examples
    --------
    >>> stress = Tensors()
    >>> strain = Tensors(order="abaqus", engineering=True)
    """

    axial: bool = False
    per_point: bool = True
    order: Order | None = None
    engineering: bool = False
    channel_dim: int = -1

    def fit(self, x: Tensor, path: str) -> Layout:
        if self.order is not None:
            six = Features("0o + 2o" if self.axial else "0e + 2e", self.channel_dim)
            layout = replace(six.fit(x, path), cartesian=True, per_point=self.per_point)
            return replace(layout, order=self.order, shear=1 + self.engineering)
        irreps = Irreps("0o + 1o + 2o" if self.axial else "0e + 1e + 2e")
        if x.shape[-2:] == (2, 2) and not self.axial:
            return Layout(irreps, None, planar=True, cartesian=True, per_point=self.per_point)
        if x.shape[-2:] != (3, 3):
            raise ValueError(
                f"{path} has shape {tuple(x.shape)}, but a Cartesian tensor ({irreps}) is "
                "(..., 3, 3). Put the tensor's two axes last, or for six components name their "
                'order, as in Tensors(order="voigt").'
            )
        return Layout(irreps, None, cartesian=True, per_point=self.per_point)


@dataclass(frozen=True)
class Representation(Spec):
    """Values that go to ``matrix(R) @ x`` along the axis ``channel_dim``.

    Parameters
    ----------
    matrix : callable
        Maps an element, as a 3 x 3 float64 tensor, to a square array. It is called only on
        elements of the group under test. A wider axis holds copies side by side.
    affine : bool
        Pass the 4 x 4 matrix of the element instead, with its translation.

    Examples
    --------
    >>> frames = Representation(lambda r: r, channel_dim=-2)  # (N, 3, 3), an axis in each column
    >>> poses = Representation(lambda g: g, channel_dim=-2, affine=True)  # (N, 4, 4)
    >>> rank_three = Representation(lambda r: torch.kron(r, torch.kron(r, r)))
    """

    matrix: Callable[[Tensor], Any]
    channel_dim: int = -1
    _: KW_ONLY
    affine: bool = False
    per_point: bool = True

    @classmethod
    def regular(cls, group: Any, channel_dim: int = -1) -> "Representation":
        """One channel for each element, in the order of :func:`eqops.groups.finite_group`.

        Examples
        --------
        >>> fields = Grid(Representation.regular("C4"), channel_dim=1)
        """
        elements = finite_group(group).matrices

        def matrix(r: Tensor) -> Tensor:
            return (elements[:, None] - r @ elements).abs().amax((2, 3)) < 1e-6

        return cls(matrix, channel_dim)

    def fit(self, x: Tensor, path: str) -> Layout:
        size = len(to_tensor(self.matrix(torch.eye(3 + self.affine, dtype=torch.float64))))
        width = x.shape[self.channel_dim] if -x.ndim <= self.channel_dim < x.ndim else 0
        if not width or width % size:
            raise ValueError(
                f"{path} has shape {tuple(x.shape)}, but its representation is {size} x {size}, "
                f"so axis {self.channel_dim} needs a multiple of {size}. Name the axis that it "
                "acts on with channel_dim=."
            )
        return CustomLayout(
            Irreps(f"{width // size}x0o"),
            self.channel_dim,
            affine=self.affine,
            per_point=self.per_point,
            matrix=self.matrix,
            size=size,
        )


@dataclass(frozen=True, kw_only=True)
class Scalars(Spec):
    """Invariant values of any shape and dtype, such as labels or pair distances.

    They are checked as one channel. ``Features("8x0e")`` checks eight columns separately.

    Examples
    --------
    >>> reynolds_number = Scalars(per_point=False)
    """

    per_point: bool = True

    def fit(self, x: Tensor, path: str) -> Layout:
        return Layout(Irreps("0e"), None, per_point=self.per_point)


@dataclass(frozen=True)
class Indices(Spec):
    """Point indices, such as edges, which permutations relabel. Negative ones are padding.

    Examples
    --------
    >>> specs = (Points(), Indices())  # for model(pos, edges)
    """

    def fit(self, x: Tensor, path: str) -> Layout:
        return Layout(Irreps("0e"), None, indices=True)


@dataclass(frozen=True)
class Faces(Spec):
    """Oriented polygons, as point indices along ``corner_dim``.

    A reflection reverses the corners, so that outward normals stay outward. Permutations relabel
    them. Negative indices at the end of a polygon are padding.

    Examples
    --------
    >>> specs = {"pos": Points(), "face": Faces(corner_dim=0)}  # PyTorch Geometric's (3, F)
    """

    corner_dim: int = -1

    def fit(self, x: Tensor, path: str) -> Layout:
        if is_real(x) or not -x.ndim <= self.corner_dim < x.ndim or x.shape[self.corner_dim] < 2:
            raise ValueError(
                f"{path} is {x.dtype} of shape {tuple(x.shape)}, but faces are integers with "
                f"their corners along axis {self.corner_dim}. Name that axis with corner_dim=."
            )
        dim = self.corner_dim % x.ndim
        if x.ndim == 2 and x.shape[1 - dim] == 3 and x.shape[dim] > 8:
            raise ValueError(
                f"{path} has shape {tuple(x.shape)}, which reads as three faces of "
                f"{x.shape[self.corner_dim]} corners. Name the other axis with corner_dim=."
            )
        return Layout(Irreps("0e"), None, indices=True, corner_dim=dim)


@dataclass(frozen=True)
class Adapter:
    """An object that the tester cannot open, described by two functions.

    Parameters
    ----------
    spec : specs
        Nested like what ``unpack`` returns.
    unpack : callable
        Maps the object to its arrays.
    pack : callable, optional
        Builds a new object from such arrays. A result needs none.

    Examples
    --------
    >>> import json
    >>> text = Adapter(Points(), unpack=json.loads, pack=json.dumps)  # "[[0.0, 1.0, 2.0], ...]"
    """

    spec: Any
    unpack: Callable[[Any], Any]
    pack: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Grid(Spec):
    """A field ``(batch, X, Y, Z, C)`` or ``(batch, X, Y, C)``, which rotates about its centre.

    Parameters
    ----------
    irreps : Irreps, str or spec
        What a cell holds: irreps, ``Vectors()``, ``Tensors()``, a ``Representation``, or
        ``Scalars()`` for a field with no channel axis.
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
        movable = Features | Vectors | Points | Tensors | Representation
        if isinstance(cell, movable) and self.channel_dim != -1:
            cell = replace(cell, channel_dim=self.channel_dim)
        layout = cell.fit(x, path)
        axes = layout.to_rows(x.to("meta")).shape[:-1]
        ndim = self.ndim or self._count_sides(axes)
        if ndim not in (2, 3) or len(axes) < ndim:
            raise ValueError(
                f"{path} has shape {tuple(x.shape)}, which is not a 2D or 3D field of "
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
        f"{layout.channel_dim} to have length {layout.irreps.dim} in 3D. Declare the irreps that "
        "the tensor holds, name their axis with channel_dim=, or for 2D data name a 2D group, "
        'such as "E2".'
    )
