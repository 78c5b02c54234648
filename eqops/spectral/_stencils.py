"""Fourier multipliers, as they act on the Hartley spectrum.

A multiplier W(k) that is odd in the set S of axes, and even in the others, takes the spectrum T
to ``i^|S| W(k) T(k mirrored along S)``. So each mode needs only its own mirror images.
"""

from typing import NamedTuple

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor

from ..groups import clebsch_gordan, harmonic_irrep, harmonics, irrep_matrix, ndim_of


class Stencil(NamedTuple):
    """Terms that add ``value * T(mirrored k)[source]`` to the component ``target`` at k."""

    target: Tensor  # (terms,)
    source: Tensor  # (terms,)
    mirror: Tensor  # (terms,), with bit a set to reverse axis a
    value: Tensor  # (modes or 1, terms)


def identity(dim: int) -> Stencil:
    """Copy ``dim`` components."""
    each = torch.arange(dim)
    return Stencil(each, each, torch.zeros_like(each), torch.ones(1, dim, dtype=torch.float64))


def harmonic(source: Irrep, l: int, target: Irrep, k: Tensor, signless: Tensor) -> Stencil:
    """The multiplier ``i^l C(source, l, target) Y_l(k / |k|)``, with rows of unit mean norm."""
    terms = coupling(source, l, target, k.shape[1])
    return terms._replace(value=angular(l, k, signless) @ terms.value)


def coupling(source: Irrep, l: int, target: Irrep, ndim: int) -> Stencil:
    """The terms of :func:`harmonic`, with a row of values for each component of ``Y_l``."""
    if l == 0:
        return identity(source.dim)
    table = clebsch_gordan(source, harmonic_irrep(l, ndim), target) * target.dim**0.5
    rows, columns = torch.cartesian_prod(torch.arange(target.dim), torch.arange(source.dim)).T
    mirror = odd_axes(target)[rows] ^ odd_axes(source)[columns]
    phase = 1 - (l + bit_count(mirror)) % 4  # the power of i is even, by parity
    return Stencil(rows, columns, mirror, table.permute(1, 2, 0).flatten(1) * phase)


def angular(l: int, k: Tensor, signless: Tensor) -> Tensor:
    """``Y_l(k / |k|)`` as ``(modes, components)``. Only l = 0 acts on the mean.

    ``signless`` has a bit for each axis along which a mode is its own mirror image. Averaging
    over both signs there removes the components that are odd along it.
    """
    if l == 0:
        return k.new_ones(len(k), 1)
    even = signless[:, None] & odd_axes(harmonic_irrep(l, k.shape[1])) == 0
    return harmonics(l, torch.nn.functional.normalize(k, eps=1e-300)) * even


def fourier_parts(dim: int, ndim: int, factor: complex) -> Stencil:
    """The real and imaginary parts of ``factor`` times the conjugate Fourier coefficient.

    A kernel without mirror symmetry needs both. Reading them with ``factor=1``, and writing back
    with the transpose for ``factor=1-1j``, convolves with the kernel whose (multidimensional)
    Hartley transform is the weights.
    """
    part, component, mirror = torch.cartesian_prod(*map(torch.arange, (2, dim, 2**ndim))).T
    terms = [factor * (0.5 + 0.5j) ** ndim * (-1j) ** bits.bit_count() for bits in range(2**ndim)]
    value = torch.view_as_real(torch.tensor(terms, dtype=torch.complex128))[mirror, part]
    return Stencil(part * dim + component, component, mirror, value[None])


def odd_axes(irrep: Irrep) -> Tensor:
    """For each component, a bit for each axis whose reflection changes its sign."""
    ndim = ndim_of(Irreps(irrep))
    mirrors = torch.diag_embed(1 - 2 * torch.eye(ndim, dtype=torch.float64))
    odd = irrep_matrix(irrep, mirrors).diagonal(dim1=1, dim2=2).T < 0
    return (odd * 2 ** torch.arange(ndim)).sum(1)


def bit_count(bits: Tensor) -> Tensor:
    """The number of axes in each set."""
    return bits % 2 + bits // 2 % 2 + bits // 4
