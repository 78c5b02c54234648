"""Orbits of the cells of a convolution kernel, and the equivariant kernels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from e3nn.o3 import Irrep
from torch import Tensor

from ..groups import as_irreps, finite_group, irrep_matrix, move_cells
from ._domain import grid_shape
from ._orbits import grid_symmetries

_MOST_CELLS = 15**3
_MOST_ENTRIES = 2**26


class KernelOrbits:
    r"""Which cells of a kernel a group maps onto each other, about the kernel's centre.

    Scalar channels share one weight in each orbit. For vectors and tensors the cells of an orbit
    hold rotated copies of one matrix, and :meth:`basis` solves that constraint:

    .. math:: K(g c) = D_\text{out}(g)\, K(c)\, D_\text{in}(g)^{-1}.

    Parameters
    ----------
    shape : sequence of int, or int
        The two or three sides of the kernel, odd or even. One number is a cube.
    group : str, generators or FiniteGroup, optional
        As for :func:`~eqops.groups.finite_group`. By default, every symmetry of the kernel's box.

    Attributes
    ----------
    index : Tensor
        The orbit of each cell, numbered from the centre outwards.
    count : int
    sizes : Tensor
        The number of cells in each orbit.
    matrices : Tensor
        The elements of the group, ``(order, ndim, ndim)``.

    Examples
    --------
    >>> KernelOrbits((3, 3)).index
    tensor([[2, 1, 2],
            [1, 0, 1],
            [2, 1, 2]])
    >>> KernelOrbits((4, 4), "C4").count, KernelOrbits(3).basis("1o", "1o").shape
    (4, torch.Size([8, 3, 3, 3, 3, 3]))
    """

    def __init__(self, shape: int | Sequence[int], group: Any = None) -> None:
        self.shape = grid_shape(shape, name="kernel_size")
        ndim, cells = len(self.shape), math.prod(self.shape)
        if ndim < 2 or cells > _MOST_CELLS:
            raise ValueError(
                f"The kernel {self.shape} must have two or three axes, and at most 15^3 cells. "
                "For a wider receptive field, use a SteerableSpectralConv."
            )
        with torch.device("cpu"):
            group_or_all = finite_group("Oh" if group is None else group, ndim)
            matrices, sides = grid_symmetries(group_or_all, ndim), torch.tensor(self.shape).double()
            keeps = (matrices.abs() @ sides == sides).all(1)
            if group is not None and not keeps.all():
                raise ValueError(
                    f"{group_or_all.name} exchanges axes on which the kernel {self.shape} has "
                    "different sizes. Make them equal, or leave out the group."
                )
            self.matrices = matrices[keeps]
            numbers, dims = torch.arange(cells).view(self.shape), tuple(range(ndim))
            # Row g holds the cell to which g sends each cell.
            images = [move_cells(numbers, g.T, dims).flatten() for g in self.matrices]
            self._images = torch.stack(images)
            offsets = torch.cartesian_prod(*[2 * torch.arange(n) + 1 - n for n in self.shape])
            key = offsets.square().sum(1) * cells + self._images.amin(0)
            keys, index, self.sizes = key.unique(return_inverse=True, return_counts=True)
        self.index, self.count, self._first = index.view(self.shape), len(keys), keys % cells

    def basis(self, source: Irrep | str, target: Irrep | str) -> Tensor:
        """Orthonormal kernels that span the equivariant ones between two irreps.

        Returns ``(kernels, *shape, target.dim, source.dim)`` in float64. Each lies in one orbit,
        and is for a cross-correlation, as in ``torch.nn.functional.conv3d``.
        """
        irreps = (as_irreps(Irrep(ir), len(self.shape))[0].ir for ir in (target, source))
        left, right = (irrep_matrix(irrep, self.matrices) for irrep in irreps)
        action = torch.einsum("gai,gbj->gabij", left, right).flatten(3).flatten(1, 2)
        size = self.index.numel() * action.shape[1]
        if size**2 > _MOST_ENTRIES * len(action):
            raise ValueError(
                f"The kernels {self.shape} from {source} to {target} are too many to list. Use a "
                "smaller kernel, a larger group or a SteerableSpectralConv."
            )
        kernels = []
        for cell in self._first.tolist():
            images = self._images[:, cell]
            free = _orthonormal_columns(action[images == cell].mean(0))
            spread = action.new_zeros(self.index.numel(), *free.shape)
            spread.index_add_(0, images, action @ free)
            kernels.append(spread / spread.square().sum((0, 1)).sqrt())
        shape = *self.shape, left.shape[-1], right.shape[-1]
        return torch.cat(kernels, 2).flatten(0, 1).T.unflatten(1, shape)

    def __repr__(self) -> str:
        return f"<KernelOrbits: {self.count} orbits of {self.shape}>"


def _orthonormal_columns(projector: Tensor) -> Tensor:
    """A basis of its range. Unlike eigenvectors this is unique, so weights keep their meaning."""
    found = projector[:, :0]
    for column in projector.T:
        rest = column - found @ (found.T @ column)
        if rest.norm() > 1e-6:
            found = torch.cat([found, (rest / rest.norm())[:, None]], 1)
    return found
