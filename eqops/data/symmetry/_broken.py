"""The symmetries of a case's shape and inputs that its targets break."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from e3nn.o3 import Irreps
from numpy import ndarray
from torch import Tensor

from .._sample import Sample, as_array
from ._case import BROKEN, Case, Typed, unit_vector

_TILT = 0.0137  # radians that a direction may move


class BrokenSymmetry(NamedTuple):
    """A symmetry of a case that one of its targets lacks. See :func:`broken_symmetries`.

    Attributes
    ----------
    target : str
        The target's name.
    error : float
        The relative L2 error, about the target's mean, that this forces on an equivariant model.
    kind : str
        ``"reflection"``, ``"rotation"`` or ``"inversion"``.
    axis : Tensor
        ``(3,)``, the normal of the mirror plane or the axis of the rotation. Zero for an inversion.
    matrix : Tensor
        ``(3, 3)``, which acts about the shape's centre.
    direction : Tensor or None
        ``(3,)``. The missing direction has a part along this. ``None`` if none would explain the
        target, which is then chiral.
    """

    target: str
    error: float
    kind: str
    axis: Tensor
    matrix: Tensor
    direction: Tensor | None

    @property
    def symptom(self) -> str:
        """What is wrong, as a sentence."""
        action = {
            "reflection": f"A reflection with normal {_shown(self.axis)}",
            "rotation": f"A rotation about {_shown(self.axis)}",
            "inversion": "An inversion through the centre",
        }[self.kind]
        return (
            f"{action} leaves the shape, directions and inputs unchanged, but not {self.target}, "
            f"so an equivariant model must be at least {self.error:.0%} off."
        )

    @property
    def remedy(self) -> str:
        """What to declare, as a sentence."""
        if self.direction is not None:
            along = _shown(self.direction)
            return (
                "Declare the direction that is missing, such as the flow, up or a load. It has a "
                f"part along {along}, as in --direction NAME={along}."
            )
        if self.kind != "rotation":
            return "Pass --chiral, or declare the axis of the swirl as --direction NAME:1e=X,Y,Z."
        return "Add what tells these places apart as an --input, or check the target's type."


def broken_symmetries(
    sample: Sample,
    *,
    targets: Mapping[str, Typed],
    directions: Sequence[Typed] = (),
    inputs: Sequence[Typed] = (),
    chiral: bool = False,
) -> list[BrokenSymmetry]:
    """For each target that lacks a symmetry of its case, the one it lacks most. Worst first.

    A rotation or reflection that maps the shape, directions and inputs onto themselves does so for
    the output of any equivariant model. If the targets differ, something was not declared. The
    shape may be off by about 1% of its radius, and its mesh need not be symmetric. Noise and
    differences under 10% pass.

    Parameters
    ----------
    targets, inputs
        Pairs of ``(N, irreps.dim)`` values on the sample's points, and their irreps.
    directions
        Pairs of a ``(3,)`` vector, and ``"1o"`` or ``"1e"``.
    chiral : bool
        Try only rotations.

    Examples
    --------
    >>> sphere = Sample(torch.nn.functional.normalize(torch.randn(2000, 3)))
    >>> pressure = {"p": (sphere.pos[:, :1], "0e")}
    >>> broken_symmetries(sphere, targets=pressure)[0].direction.round().abs().tolist()
    [1.0, 0.0, 0.0]
    >>> broken_symmetries(sphere, targets=pressure, directions=[(torch.eye(3)[0], "1o")])
    []
    """
    case = Case(sample, inputs, targets)
    units = [(unit_vector(as_array(x)), Irreps(irreps)[0].ir.p) for x, irreps in directions]
    found = []
    for matrix in case.candidates([unit for unit, _ in units]):
        sign = np.sign(np.linalg.det(matrix))
        moves = [(sign if parity > 0 else 1) * matrix @ unit - unit for unit, parity in units]
        told_apart = (chiral and sign < 0) or any(np.linalg.norm(x) > 2 * _TILT for x in moves)
        if not told_apart and (errors := case.errors(matrix)):
            found.append((matrix, *errors))
    broken = []
    for name in case.targets:
        bad = sorted(((m, e[name]) for m, e, limit in found if e[name] > limit), key=_rank)
        while bad and not case.confirms(bad[0][0]):
            del bad[0]
        if bad:
            matrix, error = bad[0]
            kept = [m for m, e, _ in found if e[name] < min(BROKEN, error / 2)]
            direction = _missing_direction(bad, kept)
            broken.append(BrokenSymmetry(name, error, *_described(matrix), direction))
    return sorted(broken, key=lambda x: -x.error)


def _rank(violation: tuple[ndarray, float]) -> float:
    """The worst first. Of equals, a plain reflection is the easiest to picture."""
    matrix, error = violation
    return -error * (1.137 if _described(matrix)[0] == "reflection" else 1)


def _missing_direction(bad: list[tuple[ndarray, float]], kept: list[ndarray]) -> Tensor | None:
    """The vector that the broken symmetries move most, among those that the others fix."""
    moved = sum(((np.eye(3) - m).T @ (np.eye(3) - m) for m in kept), np.zeros((3, 3)))
    values, vectors = np.linalg.eigh(moved)
    free = vectors[:, values < 0.137 * max(1, len(kept))]
    moved = sum(error**2 * (np.eye(3) - m).T @ (np.eye(3) - m) for m, error in bad)
    values, vectors = np.linalg.eigh(free.T @ moved @ free)
    if not len(values) or values[-1] < 0.437 * max(error for _, error in bad) ** 2:
        return None
    return _signed(free @ vectors[:, -1])


def _described(matrix: ndarray) -> tuple[str, Tensor, Tensor]:
    sign = np.sign(np.linalg.det(matrix))
    axis = _signed(np.linalg.eigh(sign * (matrix + matrix.T))[1][:, -1])
    if matrix.trace() < -2:
        return "inversion", 0 * axis, torch.from_numpy(matrix)
    return "rotation" if sign > 0 else "reflection", axis, torch.from_numpy(matrix)


def _signed(unit: ndarray) -> Tensor:
    return torch.from_numpy(unit * np.sign(unit[np.abs(unit).argmax()]))


def _shown(vector: Tensor) -> str:
    return ",".join(f"{round(x, 2) + 0.0:g}" for x in vector.tolist())
