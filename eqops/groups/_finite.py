"""Finite groups of rotations and reflections, from generators or by name."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from ._axes import frame_about, split_axis
from ._matrices import cube_rotations, cube_symmetries, rotation_about

_LARGEST_ORDER = 1000
_NAME = re.compile(r"oh?|mirror|([cd])([1-9]\d*)(h?)")
FINITE_NAMES = "O, Oh, Cn, Dn, Cnh, Dnh (n = 1, 2, 3...), mirror across x"


class FiniteGroup:
    """All products of some orthogonal matrices.

    Parameters
    ----------
    generators : sequence of matrices
        Each 3 x 3, or 2 x 2 to act on x and y. Pass float64 to test a float64 model.
    name : str, optional
        What reports call the group.

    Attributes
    ----------
    matrices : Tensor
        Every element, as ``(order, 3, 3)`` in float64 on the CPU, with the identity first.
    planar : bool
        Whether every element leaves z as it is.

    Examples
    --------
    >>> len(FiniteGroup([[[0, -1], [1, 0]], [[1, 0], [0, -1]]], name="D4").matrices)
    8
    """

    def __init__(self, generators: Any, name: str | None = None) -> None:
        if getattr(generators, "ndim", None) == 2:
            generators = [generators]
        with torch.device("cpu"):
            self.matrices = _closure([_orthogonal(matrix) for matrix in generators])
        self.name = name or f"a group of order {len(self.matrices)}"
        self.planar = bool((self.matrices[:, 2, 2] > 1 - 1e-9).all())

    def __repr__(self) -> str:
        return f"<FiniteGroup: {self.name}>"


def finite_group(group: Any, ndim: int = 3) -> FiniteGroup:
    """The group that a name, some generators or a :class:`FiniteGroup` means in 2D or 3D.

    Parameters
    ----------
    group : str, sequence of matrices or FiniteGroup
        "O" and "Oh" are the cube's 24 rotations and 48 symmetries. "C6" has six rotations about
        z. "D6" adds six mirror planes that contain z, one of them y = 0; Schoenflies calls it
        C6v. "C6h" and "D6h" add the mirror plane z = 0. Any order works, and any axis:
        "C6 about x", "D3 about (1, 1, 1)", "mirror across y".
    ndim : int
        In 2D the group must leave z as it is, and "O" and "Oh" mean "C4" and "D4". The matrices
        are still 3 x 3, as irreps need: ``matrices[:, :2, :2]`` acts on the plane.

    Examples
    --------
    >>> [len(finite_group(name).matrices) for name in ("Oh", "C6", "D6", "D2h")]
    [48, 6, 12, 8]
    >>> finite_group("Oh", ndim=2)
    <FiniteGroup: D4>
    """
    if ndim not in (2, 3):
        raise ValueError(f"ndim={ndim}, but groups act in 2D or 3D. Pass 2 or 3.")
    if isinstance(group, str):
        with torch.device("cpu"):
            group = _named(group, ndim)
    elif not isinstance(group, FiniteGroup):
        group = FiniteGroup(group)
    if ndim == 2 and not group.planar:
        raise ValueError(
            f"The data lie in a plane, but {group.name} moves the z axis. Name Cn or Dn, pass "
            "2 x 2 generators, or say ndim=3."
        )
    return group


def names_finite_group(text: str) -> bool:
    return bool(_NAME.fullmatch(split_axis(text)[0]))


def _named(text: str, ndim: int) -> FiniteGroup:
    key, axis, where = split_axis(text)
    match = _NAME.fullmatch(key)
    if match is None or (key == "mirror" and axis is None) or (key[0] == "o" and where):
        raise ValueError(
            f"group={text!r} names no finite group. Pass one of {FINITE_NAMES}, or generators."
        )
    if key[0] == "o":
        if ndim == 2:
            return _named("C4" if key == "o" else "D4", ndim)
        cube = FiniteGroup([], key.capitalize())
        cube.matrices, cube.planar = cube_rotations() if key == "o" else cube_symmetries(), False
        return cube
    kind, order, flat = ("c", "1", "h") if key == "mirror" else match.groups()
    eye = torch.eye(3, dtype=torch.float64)
    if int(order) * (1 + (kind == "d")) * (1 + bool(flat)) > _LARGEST_ORDER:
        raise ValueError(f"{text} has more than {_LARGEST_ORDER} elements. Name a smaller group.")
    normals = [eye[1]] * (kind == "d") + [eye[2]] * bool(flat)
    generators = [rotation_about(eye[2], math.tau / int(order))]
    generators += [eye - 2 * normal.outer(normal) for normal in normals]
    frame = eye if axis is None else frame_about(axis)
    name = (key if key == "mirror" else key.capitalize()) + where
    return FiniteGroup([frame @ g @ frame.T for g in generators], name)


def _orthogonal(given: Any) -> Tensor:
    matrix = torch.as_tensor(given, dtype=torch.float64, device="cpu")
    if matrix.shape == (2, 2):
        matrix = torch.block_diag(matrix, matrix.new_ones(1))
    if matrix.shape != (3, 3) or not (matrix @ matrix.T - torch.eye(3)).abs().max() < 1e-5:
        raise ValueError(
            f"The generator {matrix.tolist()} is not an orthogonal 3 x 3 or 2 x 2 matrix. "
            "Pass a list of rotations or reflections."
        )
    u, _, vh = torch.linalg.svd(matrix)
    return snap(u @ vh)


def snap(matrix: Tensor) -> Tensor:
    """A symmetry of the cube must map cells onto cells without rounding."""
    return matrix.round() + 0 if (matrix - matrix.round()).abs().max() < 1e-6 else matrix


def _closure(generators: list[Tensor]) -> Tensor:
    found = torch.eye(3, dtype=torch.float64)[None]
    done = 0
    while done < len(found):
        for generator in generators:
            product = generator @ found[done]
            if (found - product).abs().amax((1, 2)).min() > 1e-4:
                found = torch.cat([found, snap(product)[None]])
        done += 1
        if len(found) > _LARGEST_ORDER:
            raise ValueError(
                f"The generators give more than {_LARGEST_ORDER} elements, so the group is "
                "probably infinite. Check their angles, or name a continuous group."
            )
    return found
