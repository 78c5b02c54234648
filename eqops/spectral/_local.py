"""The equivariant convolution with a small kernel."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv3d, pad

from .._compute.constant import Constant
from .._compute.eager import is_eager_cpu
from ..groups import as_irreps, ndim_of
from ..groups._products import precise_product
from ..nn import irrep_columns
from ._domain import IMAGE_SIGN, Boundary, Side, boundaries, check_field, grid_shape, per_axis
from ._kernel_orbits import KernelOrbits


class SteerableGridConv(nn.Module):
    r"""A local convolution between irreps fields, equivariant under a finite group.

    .. math:: y(p) = b + \sum_c K(c)\, x(p + c)

    K is a learned combination of :meth:`KernelOrbits.basis`, and only ``0e`` has a bias b. The
    kernel is measured in cells, so unlike a spectral convolution it belongs to one resolution.

    Maps ``(batch, *cells, irreps_in.dim)`` to ``(batch, *cells / stride, irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
    kernel_size : int or sequence of int
        With an even size and a stride of 1, the output lies on the n + 1 corners of n cells.
    stride : int
        Outputs must lie symmetrically, so a stride of 2 takes an even kernel on an even grid, and
        an odd kernel on an odd grid, of which it keeps the first and last cells.
    group : str, generators or FiniteGroup, optional
        Any finite group that preserves the kernel's box, such as ``"D4"`` under gravity along z. By
        default all of its symmetries: Oh for a cube, and D4 for a square.
    boundary : {"periodic", "wall", "dirichlet", "neumann"}, or one for each axis
        Beyond a ``"wall"`` the field is zero, and beyond the last two it is odd or even.
    ndim : int, optional
        2 for fields in a plane, where ``1o`` has two components.

    Examples
    --------
    >>> SteerableGridConv("0e + 1o", "2x1o + 2e")(torch.ones(1, 8, 8, 8, 4)).shape
    torch.Size([1, 8, 8, 8, 11])
    >>> SteerableGridConv("0o", "1o", 4, stride=2, ndim=2)(torch.ones(1, 8, 8, 1)).shape
    torch.Size([1, 4, 4, 2])
    """

    maps, keywords = ("grid", "grid"), ()
    order: Tensor
    scalars: Tensor

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        kernel_size: int | Sequence[int] = 3,
        *,
        stride: int = 1,
        group: Any = None,
        boundary: Boundary = "periodic",
        ndim: int | None = None,
    ) -> None:
        super().__init__()
        self.ndim = ndim = ndim_of(irreps_in, irreps_out, ndim=ndim)
        self.irreps_in, self.irreps_out = as_irreps(irreps_in, ndim), as_irreps(irreps_out, ndim)
        self.orbits = KernelOrbits(per_axis(kernel_size, ndim, "kernel_size"), group)
        self.boundary = boundaries(boundary, ndim)
        (self.stride,) = grid_shape((stride,), name="stride")
        self.changes_spacing = self.stride > 1
        if self.stride > min(self.orbits.shape):
            raise ValueError(
                f"stride={stride} would skip cells that the kernel {self.orbits.shape} does not "
                "cover. Pass a kernel_size at least as large."
            )
        if group is not None:
            _check_boundary(self.boundary, self.orbits.matrices)
        if not (self.irreps_in.dim and self.irreps_out.dim):
            raise ValueError("irreps_in or irreps_out is empty. Pass at least one irrep in each.")
        self._make_weights()
        self.register_buffer(
            "scalars", irrep_columns(self.irreps_out, "0e")[:, 0], persistent=False
        )
        self.bias = nn.Parameter(torch.zeros(len(self.scalars))) if len(self.scalars) else None

    def kernel(self, dtype: torch.dtype | None = None) -> Tensor:
        """K as ``(irreps_out.dim, irreps_in.dim, *kernel_size)``, for a plain convolution."""
        dtype = dtype or self.weights[0].dtype
        pairs = zip([weight.to(dtype) for weight in self.weights], self.bases, strict=True)
        blocks = [precise_product(weight, basis.like(weight)).flatten() for weight, basis in pairs]
        return torch.cat([blocks[0].new_zeros(1), *blocks])[self.order].movedim(-1, 1)

    def forward(self, x: Tensor) -> Tensor:
        check_field(x, self.ndim, self.irreps_in)
        zeros = []
        for dim, (side, size) in enumerate(zip(self.boundary, self.orbits.shape, strict=True), 1):
            margin = (size - self.stride + 1) // 2
            if (x.shape[dim] + 2 * margin - size) % self.stride:
                raise ValueError(
                    f"With stride={self.stride}, a kernel of {size} does not fit symmetrically on "
                    f"{x.shape[dim]} cells, so reflections would move the output. Change the "
                    "kernel_size or the grid by one cell, or use Resample."
                )
            zeros.append(margin if side == "wall" else 0)
            x = x if side == "wall" else _continued(x, dim, margin, IMAGE_SIGN[side])
        kernel, bias = self.kernel(x.dtype), None
        if self.bias is not None:
            bias = x.new_zeros(kernel.shape[0]).index_copy(0, self.scalars, self.bias.to(x.dtype))
        if self.ndim == 2:
            return conv2d(x.movedim(-1, 1), kernel, bias, self.stride, zeros).movedim(1, -1)
        if is_eager_cpu(x) and len(x) == 1 and x.shape[1] > 2 * kernel.shape[2]:
            return _in_halves(x, kernel, bias, self.stride, zeros)
        return conv3d(x.movedim(-1, 1), kernel, bias, self.stride, zeros).movedim(1, -1)

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}, kernel_size={self.orbits.shape}"

    def _make_weights(self) -> None:
        """A weight and a basis for each pair of irreps, and where their products go in K."""
        self.weights = nn.ParameterList()
        self.bases: Any = nn.ModuleList()
        shape = self.orbits.shape
        order = torch.zeros(self.irreps_out.dim, math.prod(shape), self.irreps_in.dim).long()
        cells, used = torch.arange(math.prod(shape))[:, None, None], 1
        for copies_out, target in self.irreps_out.regroup():
            found = [(n, ir, self.orbits.basis(ir, target)) for n, ir in self.irreps_in.regroup()]
            fan_in = sum(n * len(basis) for n, _, basis in found) / target.dim
            if not fan_in:
                raise ValueError(
                    f"No kernel of size {shape} leads from {self.irreps_in} to {target}, so that "
                    "output would be zero. Remove it, add irreps to the input, or widen the kernel."
                )
            for copies_in, source, basis in (each for each in found if len(each[2])):
                self.weights.append(torch.randn(copies_out, copies_in, len(basis)) / fan_in**0.5)
                self.bases.append(Constant(basis.flatten(1)))
                rows = irrep_columns(self.irreps_out, target)[:, None, None, :, None]
                columns = irrep_columns(self.irreps_in, source)[:, None, None]
                places = torch.broadcast_tensors(rows, cells, columns)
                order[places] = torch.arange(places[0].numel()).view(places[0].shape) + used
                used += places[0].numel()
        self.register_buffer("order", order.unflatten(1, shape), persistent=False)


def _in_halves(
    x: Tensor, kernel: Tensor, bias: Tensor | None, stride: int, zeros: list[int]
) -> Tensor:
    """One field as a batch of two. PyTorch gives a single small one to code a third as fast."""
    x = pad(x, (0, 0, 0, 0, 0, 0, zeros[0], zeros[0]))
    outputs = (x.shape[1] - kernel.shape[2]) // stride + 1
    cells = x.shape[1] - outputs // 2 * stride
    halves = torch.cat([x[:, :cells], x[:, -cells:]]).movedim(-1, 1)
    first, second = conv3d(halves, kernel, bias, stride, [0, *zeros[1:]]).movedim(1, -1)
    return torch.cat([first, second[outputs % 2 :]])[None]


def _continued(x: Tensor, dim: int, margin: int, sign: int) -> Tensor:
    """Add cells at both ends: periodic copies, or ``sign`` times the mirror images."""
    size = x.shape[dim]
    for done in range(0, margin, size):
        count = min(size, margin - done)
        first, last = x.narrow(dim, 0, count), x.narrow(dim, -count, count)
        before, after = (sign * first.flip(dim), sign * last.flip(dim)) if sign else (last, first)
        x = torch.cat([before, x, after], dim)
    return x


def _check_boundary(boundary: tuple[Side, ...], matrices: Tensor) -> None:
    exchanged = matrices.abs().sum(0).tolist()
    for i, j in product(range(len(boundary)), repeat=2):
        if exchanged[i][j] and boundary[i] != boundary[j]:
            raise ValueError(
                f"The group exchanges axes {i} and {j}, whose boundaries {boundary} differ, so the "
                "layer cannot be equivariant under it. Name a smaller group, or leave it out."
            )
