"""Clebsch-Gordan coefficients and harmonics, in space and in a plane."""

import torch
from e3nn import o3
from e3nn.o3 import Irrep
from torch import Tensor

from ._plane import PlanarIrrep


def clebsch_gordan(a: Irrep, b: Irrep, c: Irrep) -> Tensor:
    """The invariant tensor ``(a.dim, b.dim, c.dim)`` of unit norm, in float64 on the CPU.

    In space it is e3nn's ``wigner_3j``. The irreps must be all planar or all spatial.

    Examples
    --------
    >>> from eqops.groups import as_irreps
    >>> vector, vorticity = (irrep for _, irrep in as_irreps("1o + 0o", ndim=2))
    >>> (clebsch_gordan(vector, vector, vorticity)[..., 0] * 2**0.5).round().long().tolist()
    [[0, 1], [-1, 0]]
    """
    if c not in list(a * b):
        raise ValueError(f"{c} is not in the product of {a} and {b}. Pass one of {list(a * b)}.")
    if not isinstance(a, PlanarIrrep):
        return o3.wigner_3j(a.l, b.l, c.l, dtype=torch.float64, device="cpu")
    # A feature is a complex number that rotates by exp(i l phi), and a reflection conjugates it.
    left, right, result = (_complex_basis(irrep) for irrep in (a, b, c))
    if c.l != a.l + b.l:
        left, right = (left.conj(), right) if a.l <= b.l else (left, right.conj())
    table = (left[:, None, None] * right[:, None] * result.conj()).real
    return table / table.norm()


def harmonic_irrep(l: int, ndim: int = 3) -> Irrep:
    """The irrep of :func:`harmonics` of degree l.

    Examples
    --------
    >>> harmonic_irrep(2), harmonic_irrep(2).dim, harmonic_irrep(2, ndim=2).dim
    (2e, 5, 2)
    """
    return (PlanarIrrep if ndim == 2 else Irrep)(l, (-1) ** l)


def harmonics(l: int, vectors: Tensor) -> Tensor:
    r"""The solid harmonics of degree l of ``vectors`` ``(..., 3)`` or ``(..., 2)``.

    They are polynomials, and each component has a mean square of one over unit vectors. In space
    they are e3nn's, and in a plane :math:`\sqrt 2\, r^l (\cos l\phi, \sin l\phi)`.

    Examples
    --------
    >>> harmonics(2, torch.tensor([1.0, 1.0]))
    tensor([0.0000, 2.8284])
    """
    if vectors.shape[-1] != 2:
        return o3.spherical_harmonics(l, vectors, normalize=False, normalization="component")
    if l == 0:
        return torch.ones_like(vectors[..., :1])
    real, imaginary = x, y = vectors.unbind(-1)
    for _ in range(l - 1):
        real, imaginary = real * x - imaginary * y, real * y + imaginary * x
    return 2**0.5 * torch.stack([real, imaginary], -1)


def _complex_basis(irrep: Irrep) -> Tensor:
    basis = [1, 1j] if irrep.l else [1] if irrep.p == 1 else [1j]
    return torch.tensor(basis, dtype=torch.complex128, device="cpu")
