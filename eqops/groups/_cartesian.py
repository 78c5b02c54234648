"""Cartesian tensors, their irreps, and the six-component orders of other programs."""

from typing import Literal

import torch
from torch import Tensor

from ._products import precise_product

_A, _B, _C = 2**-0.5, 3**-0.5, 6**-0.5
# Orthonormal rows over xx, xy, xz, yx, yy, yz, zx, zy, zz, in e3nn's basis.
_TRACE = [[_B, 0, 0, 0, _B, 0, 0, 0, _B]]
_ANTISYMMETRIC = [
    [0, 0, 0, 0, 0, _A, 0, -_A, 0],
    [0, 0, -_A, 0, 0, 0, _A, 0, 0],
    [0, _A, 0, -_A, 0, 0, 0, 0, 0],
]
_DEVIATORIC = [
    [0, 0, _A, 0, 0, 0, _A, 0, 0],
    [0, _A, 0, _A, 0, 0, 0, 0, 0],
    [-_C, 0, 0, 0, 2 * _C, 0, 0, 0, -_C],
    [0, 0, 0, 0, 0, _A, 0, _A, 0],
    [-_A, 0, 0, 0, 0, 0, 0, 0, _A],
]
_PLANAR = [[_A, 0, 0, _A], [0, _A, -_A, 0], [_A, 0, 0, -_A], [0, _A, _A, 0]]  # over xx, xy, yx, yy
_BASES = {  # by the number of dimensions, and the width
    (3, 6): _TRACE + _DEVIATORIC,
    (3, 9): _TRACE + _ANTISYMMETRIC + _DEVIATORIC,
    (2, 3): _PLANAR[:1] + _PLANAR[2:],
    (2, 4): _PLANAR,
}
ORDERS = {
    "vtk": ["xx", "yy", "zz", "xy", "yz", "xz"],
    "voigt": ["xx", "yy", "zz", "yz", "xz", "xy"],
    "abaqus": ["xx", "yy", "zz", "xy", "xz", "yz"],
    "openfoam": ["xx", "xy", "xz", "yy", "yz", "zz"],
}

Order = Literal["vtk", "voigt", "abaqus", "openfoam"]


def tensor_to_irreps(tensor: Tensor, *, symmetric: bool = False) -> Tensor:
    """Write ``(..., 3, 3)`` as ``0e + 1e + 2e``, or its symmetric part as ``0e + 2e``.

    The change of basis is orthonormal, so Frobenius norms are kept. A tensor ``(..., 2, 2)``
    gives the same irreps in a plane, which are four wide, or three.

    Examples
    --------
    >>> tensor_to_irreps(torch.eye(3), symmetric=True).round(decimals=3).abs()
    tensor([1.7320, 0.0000, 0.0000, 0.0000, 0.0000, 0.0000])
    """
    n = 2 if tensor.shape[-2:] == (2, 2) else 3
    _check_square(tensor, n)
    basis = _BASES[n, n * (n + 1) // 2 if symmetric else n * n]
    return _times(tensor.flatten(-2), list(zip(*basis, strict=True)))


def irreps_to_tensor(x: Tensor, *, ndim: int = 3) -> Tensor:
    """Write ``0e + 2e`` (six wide) or ``0e + 1e + 2e`` (nine wide) as ``(..., 3, 3)``.

    With ``ndim=2`` they are three and four wide, and give ``(..., 2, 2)``.

    Examples
    --------
    >>> t = torch.arange(9.0).view(3, 3)
    >>> torch.allclose(irreps_to_tensor(tensor_to_irreps(t)), t, atol=1e-5)
    True
    """
    if (ndim, x.shape[-1]) not in _BASES:
        raise ValueError(
            f"The last axis has width {x.shape[-1]}, but a 3 x 3 tensor is 0e + 2e (6) or "
            "0e + 1e + 2e (9), and with ndim=2 a 2 x 2 one is 3 or 4 wide. Slice out the "
            "tensor's columns first."
        )
    return _times(x, _BASES[ndim, x.shape[-1]]).unflatten(-1, (ndim, ndim))


def tensor_to_six(tensor: Tensor, order: Order) -> Tensor:
    """List the symmetric part of ``(..., 3, 3)`` as six components.

    ============== ======================
    ``"vtk"``      XX, YY, ZZ, XY, YZ, XZ
    ``"voigt"``    XX, YY, ZZ, YZ, XZ, XY
    ``"abaqus"``   XX, YY, ZZ, XY, XZ, YZ
    ``"openfoam"`` XX, XY, XZ, YY, YZ, ZZ
    ============== ======================

    Shear components are the tensor's own: engineering strains are twice these.

    Examples
    --------
    >>> t = torch.tensor([[1.0, 4, 6], [4, 2, 5], [6, 5, 3]])
    >>> tensor_to_six(t, "vtk"), tensor_to_six(t, "voigt")
    (tensor([1., 2., 3., 4., 5., 6.]), tensor([1., 2., 3., 5., 6., 4.]))
    """
    _check_square(tensor)
    entries = [3 * "xyz".index(name[0]) + "xyz".index(name[1]) for name in _names(order)]
    return ((tensor + tensor.mT) / 2).flatten(-2)[..., entries]


def six_to_tensor(six: Tensor, order: Order) -> Tensor:
    """Undo :func:`tensor_to_six`.

    Examples
    --------
    >>> six_to_tensor(torch.arange(1.0, 7), "vtk")[0]
    tensor([1., 4., 6.])
    """
    if six.shape[-1] != 6:
        raise ValueError(f"Got shape {tuple(six.shape)}. Pass six components on the last axis.")
    entries = [_names(order).index(min(a, b) + max(a, b)) for a in "xyz" for b in "xyz"]
    return six[..., entries].unflatten(-1, (3, 3))


def von_mises(stress: Tensor) -> Tensor:
    r"""The equivalent stress :math:`\sqrt{3/2}\,\|\mathrm{dev}\,\sigma\|` of ``(..., 3, 3)``.

    Examples
    --------
    >>> round(von_mises(torch.diag(torch.tensor([2.0, 0, 0]))).item(), 5)
    2.0
    """
    _check_square(stress)
    deviator = tensor_to_irreps(stress, symmetric=True)[..., 1:]
    return 1.5**0.5 * torch.linalg.vector_norm(deviator, dim=-1)


def _names(order: Order) -> list[str]:
    if order not in ORDERS:
        raise ValueError(f"order={order!r} is unknown. Pass one of {', '.join(ORDERS)}.")
    return ORDERS[order]


def _times(x: Tensor, matrix: list) -> Tensor:
    """``x @ matrix``. Integers become floats, since they would round the matrix to zero."""
    x = x if x.is_floating_point() or x.is_complex() else x.to(torch.get_default_dtype())
    return precise_product(x, x.new_tensor(matrix))


def _check_square(tensor: Tensor, n: int = 3) -> None:
    if tensor.shape[-2:] != (n, n):
        raise ValueError(
            f"Got shape {tuple(tensor.shape)}, but a Cartesian tensor is (..., 3, 3). "
            "Convert with six_to_tensor or irreps_to_tensor first."
        )
