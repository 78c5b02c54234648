"""Hypothesis strategies for group elements, irreps, clouds and fields.

Each shrinks to something that can be read: the identity, one scalar, a few points with integer
coordinates, a small field with one cell set.

Examples
--------
>>> from hypothesis import given
>>> @given(rotations(), clouds())
... def test_lengths_are_kept(rotation, pos):
...     assert torch.allclose((pos @ rotation.T).norm(dim=1), pos.norm(dim=1))
>>> test_lengths_are_kept()
"""

import math
from typing import TYPE_CHECKING

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from .. import groups
from .._extras import require

if TYPE_CHECKING:
    from hypothesis import strategies as st
else:
    st = require("hypothesis.strategies", "testing")

__all__ = [
    "clouds",
    "cube_rotations",
    "cube_symmetries",
    "elements",
    "features",
    "fields",
    "irreps",
    "orthogonal",
    "rotations",
    "translations",
]

_SEEDS = st.integers(0, 2**31 - 1)
_SIMPLE = st.sampled_from([True, False, False])  # Hypothesis shrinks towards the first


def cube_rotations() -> st.SearchStrategy[Tensor]:
    """The 24 rotations of the cube, as float64 ``(3, 3)``."""
    return st.sampled_from(list(groups.cube_rotations()))


def cube_symmetries() -> st.SearchStrategy[Tensor]:
    """The 48 symmetries of the cube, as float64 ``(3, 3)``."""
    return st.sampled_from(list(groups.cube_symmetries()))


def rotations() -> st.SearchStrategy[Tensor]:
    """Float64 ``(3, 3)`` rotations: the cube's, simple angles, tiny angles and uniform samples."""
    axes = st.sampled_from([(0, 0, 1), (0, 1, 0), (1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 2, 3)])
    degrees = st.sampled_from([45, 30, 60, 1, 1e-3, 1e-6, 179.999]) | st.integers(0, 359)
    simple = st.builds(groups.rotation_about, axes.map(torch.tensor), degrees.map(math.radians))
    uniform = _SEEDS.map(lambda seed: groups.random_rotation(generator=_generator(seed)))
    return cube_rotations() | simple | uniform


def orthogonal() -> st.SearchStrategy[Tensor]:
    """Like :func:`rotations`, with reflections too."""
    return st.builds(torch.mul, rotations(), st.sampled_from([1, -1]))


def translations(limit: float = 10) -> st.SearchStrategy[Tensor]:
    """Float64 ``(3,)`` vectors with no component beyond ``limit``."""
    component = st.floats(-limit, limit, allow_subnormal=False)
    return st.tuples(component, component, component).map(_double)


def elements(group: str) -> st.SearchStrategy[Tensor]:
    """Matrices of "O", "Oh", "SO3" or "O3". Add :func:`translations` for SE3 and E3."""
    known = {"O": cube_rotations, "Oh": cube_symmetries, "SO3": rotations, "O3": orthogonal}
    if group not in known:
        raise ValueError(f"group={group!r} is not a group of matrices. Pass one of {list(known)}.")
    return known[group]()


def irreps(*, lmax: int = 2, max_blocks: int = 3, max_copies: int = 3) -> st.SearchStrategy[Irreps]:
    """Non-empty irreps of either parity, unsorted and with repeats."""
    irrep = st.tuples(st.integers(0, lmax), st.sampled_from([1, -1]))
    block = st.tuples(st.integers(1, max_copies), irrep)
    return st.lists(block, min_size=1, max_size=max_blocks).map(Irreps)


@st.composite
def clouds(
    draw: st.DrawFn,
    *,
    min_points: int = 1,
    max_points: int = 32,
    degenerate: bool = True,
    dtype: torch.dtype = torch.float64,
) -> Tensor:
    """Points ``(N, 3)`` within a few units of the origin.

    With ``degenerate``, also points on a lattice (tied distances, repeats), on a line, in a plane,
    and symmetric about the origin.
    """
    count = draw(st.integers(min_points, max_points))
    pos = _normal((count, 3), draw(_SEEDS))
    if not degenerate:
        return pos.to(dtype)
    kind = draw(st.sampled_from(["generic", "line", "plane", "symmetric"]))
    if kind == "symmetric":
        half = pos[: count // 2]
        pos = torch.cat([half, -half, pos.new_zeros(count % 2, 3)])
    elif kind != "generic":
        pos[:, 1 if kind == "line" else 2 :] = 0
    rotated = pos @ draw(rotations()).T
    return (pos.round() + 0 if draw(_SIMPLE) else rotated).to(dtype)


@st.composite
def features(
    draw: st.DrawFn, irreps: Irreps | str, *shape: int, dtype: torch.dtype = torch.float64
) -> Tensor:
    """Values ``(*shape, irreps.dim)``: a few small integers among zeros, or normal samples."""
    simple, kept, seed = draw(_SIMPLE), draw(st.integers(1, 4)), draw(_SEEDS)
    x = _normal((*shape, Irreps(irreps).dim), seed)
    if simple:
        places = torch.randperm(x.numel(), generator=_generator(seed), device="cpu").view(x.shape)
        x = torch.where(places.to(x.device) < kept, x.sign() * x.abs().ceil(), 0)
    return x.to(dtype)


@st.composite
def fields(
    draw: st.DrawFn,
    irreps: Irreps | str,
    *,
    min_side: int = 2,
    max_side: int = 8,
    cubic: bool = True,
    ndim: int = 3,
    dtype: torch.dtype = torch.float64,
) -> Tensor:
    """Fields ``(1, X, Y, Z, irreps.dim)`` with odd and even sides, filled like :func:`features`."""
    side = st.integers(min_side, max_side)
    sides = [draw(side)] * ndim if cubic else [draw(side) for _ in range(ndim)]
    return draw(features(irreps, 1, *sides, dtype=dtype))


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def _normal(shape: tuple[int, ...], seed: int) -> Tensor:
    values = torch.randn(shape, dtype=torch.float64, generator=_generator(seed), device="cpu")
    return values.to(torch.get_default_device())


def _double(values: object) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)
