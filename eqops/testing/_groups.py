"""The groups that can be named, and the elements of each that are tried."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Number
from typing import Any

import torch
from torch import Tensor

from ..groups import FiniteGroup, finite_group, random_rotation, rotation_about
from ..groups._axes import frame_about, split_axis
from ..groups._finite import FINITE_NAMES, names_finite_group, snap
from ._calls.subject import Subject
from ._element import Element, reflection


class Group:
    name: str
    planar = True  # whether it keeps the plane of x and y
    rotations = False  # whether it has a continuum of them

    @property
    def translates(self) -> bool:
        return False

    def elements(self, subject: Subject, count: int, generator: torch.Generator) -> list[Element]:
        """Every element but the identity, or about ``count`` if there are too many."""
        raise NotImplementedError

    def near(self, element: Element, step: float, generator: torch.Generator) -> Element:
        """An element about ``step`` radians away, in a group with ``rotations``."""
        raise NotImplementedError

    def contains(self, element: Element) -> bool:
        return False

    def on_grids(self) -> "Group":
        """A group that holds every element of this one which maps cells onto cells."""
        return self


class _Finite(Group):
    def __init__(self, group: FiniteGroup, name: str | None = None) -> None:
        self.group, self.name, self.planar = group, name or group.name, group.planar

    def elements(self, subject: Subject, count: int, generator: torch.Generator) -> list[Element]:
        matrices = finite_group(self.group, 2 if subject.planar else 3).matrices[1:]
        # Elements that exchange the same axes come together, so that they can share the work.
        axes = matrices.abs().argmax(2) @ torch.tensor([9, 3, 1])
        return [Element(matrix) for matrix in matrices[axes.argsort(stable=True)]]

    def contains(self, element: Element) -> bool:
        linear = element.translation is None and not (element.shift or element.orders)
        return linear and bool(
            (self.group.matrices - element.matrix).abs().amax((1, 2)).min() < 1e-9
        )


@dataclass
class _Motions(Group):
    """With an ``axis``, rotations are about it and mirror planes contain it.

    The rows of ``directions`` span the translations.
    """

    name: str
    rotations: bool = True
    mirrors: bool = False
    axis: Tensor | None = None
    directions: Tensor | None = None
    planar: bool = False

    @property
    def translates(self) -> bool:
        return self.directions is not None

    def elements(self, subject: Subject, count: int, generator: torch.Generator) -> list[Element]:
        if subject.planar and not self.planar:
            raise ValueError(
                f"The arguments are 2D, but {self.name} does not keep their plane. Name a group "
                "about z, or pass Grid(..., ndim=3)."
            )
        matrices = self._matrices(count, generator) if self.rotations else []
        if self.rotations and self.axis is None:
            matrices += _towards_the_axes(subject)
        directions, reach = self.directions, _reach(subject)
        if directions is None or reach is None:
            return [Element(matrix) for matrix in matrices]

        def translation(length: float = 1) -> Tensor:
            step = torch.randn(3, dtype=torch.float64, generator=generator)
            return length * reach * (step @ directions.T @ directions)

        # Half of the rotations come alone, so that a report can tell the two faults apart.
        moved = [Element(m, translation() if i % 4 < 2 else None) for i, m in enumerate(matrices)]
        return moved + [Element(translation=translation(length)) for length in (0.03, 0.5, 1, 3)]

    def near(self, element: Element, step: float, generator: torch.Generator) -> Element:
        axis = torch.randn(3, dtype=torch.float64, generator=generator)
        axis = axis if self.axis is None else self.axis * (axis @ self.axis)
        return Element(rotation_about(axis, step) @ element.matrix, element.translation)

    def contains(self, element: Element) -> bool:
        step, span, axis = element.translation, self.directions, self.axis
        return (
            not (element.shift or element.orders)
            and (self.rotations or not element.reorients)
            and (self.mirrors or not element.mirrors)
            and (axis is None or torch.allclose(element.matrix @ axis, axis))
            and (step is None or (span is not None and torch.allclose(step @ span.T @ span, step)))
        )

    def on_grids(self) -> Group:
        if not self.rotations:
            return self
        cube = finite_group("Oh" if self.mirrors else "O").matrices
        return _Finite(FiniteGroup([m for m in cube if self.contains(Element(m))]), self.name)

    def _matrices(self, count: int, generator: torch.Generator) -> list[Tensor]:
        eye = torch.eye(3, dtype=torch.float64)
        if self.axis is None:
            sampled, axes, normal = random_rotation(count, generator=generator), eye, eye[0]
        else:
            angles = torch.rand(count, dtype=torch.float64, generator=generator) * math.tau
            sampled, axes = rotation_about(self.axis, angles), self.axis[None]
            normal = frame_about(self.axis)[:, 0]
        mirror = reflection(normal)
        if self.mirrors:
            sampled[::2] = sampled[::2] @ mirror
        # Sampling never meets small angles, 90 and 180 degrees, or a plain reflection.
        special = [snap(rotation_about(a, t)) for a in axes for t in (math.pi / 2, math.pi)]
        small = [self.near(Element(), angle, generator).matrix for angle in (0.01, 0.2)]
        improper = [mirror, -eye] if self.axis is None else [mirror]
        return [*sampled, *special, *small, *improper * self.mirrors]


class _Permutations(Group):
    name = "permutations"

    def elements(self, subject: Subject, count: int, generator: torch.Generator) -> list[Element]:
        lists = [leaf.rows for leaf in subject.inputs if leaf.layout.affine]
        lists = lists or [a.rows for a in subject.inputs if a.is_real and a.layout.per_point][:1]
        counts = dict.fromkeys(rows.shape[-2] for rows in lists if rows.ndim > 1)
        labels = [leaf.rows for leaf in subject.inputs if leaf.name.endswith("batch")]
        batches = {len(rows): rows.flatten().cpu() for rows in labels}
        for leaf in subject.inputs:
            if counts and leaf.layout.indices and (leaf.rows >= next(iter(counts))).any():
                raise ValueError(
                    f"{leaf.path} holds the index {leaf.value.max()}, but there are "
                    f"{next(iter(counts))} points. Give it Scalars() if it does not index them."
                )

        def order(n: int) -> Tensor:
            shuffled = torch.randperm(n, generator=generator)
            if n not in batches:
                return shuffled
            return shuffled[batches[n][shuffled].argsort(stable=True)]  # shapes stay in one piece

        tries = max(2, count // 4) if counts else 0
        return [Element(orders={n: order(n) for n in counts}) for _ in range(tries)]


@dataclass
class _Shifts(Group):
    name: str
    along: int | None = None

    def elements(self, subject: Subject, count: int, generator: torch.Generator) -> list[Element]:
        shapes = [leaf.sides for leaf in subject.leaves if leaf.sides]
        # A shift must be whole cells of every grid, whatever its resolution.
        periods = [math.gcd(*sides) for sides in zip(*shapes, strict=True)]
        periods = [n if self.along in (None, i) else 1 for i, n in enumerate(periods)]
        steps = torch.eye(len(periods), dtype=torch.long).tolist()
        steps += torch.randint(2**20, (count // 4, len(periods)), generator=generator).tolist()
        shifts = [tuple(Fraction(k % n, n) for k, n in zip(s, periods, strict=True)) for s in steps]
        return [Element(shift=shift) for shift in dict.fromkeys(shifts) if any(shift)]


_IN_A_PLANE = {"SO3": "SO2", "O3": "O2", "SE3": "SE2", "E3": "E2"}
_NAMES = [*_IN_A_PLANE, *_IN_A_PLANE.values(), "translations", "permutations", "shifts"]


def resolve(group: Any, planar: bool) -> list[Group]:
    """The factors of ``group``: a name, a group, or several joined by "+" or in a list."""
    if isinstance(group, str):
        return [_named(name, planar) for name in re.split(r"\+(?![^(]*\))", group)]
    if isinstance(group, Number) or (isinstance(group, Sequence) and not group):
        return [_named(str(group), planar)]  # which lists the names
    if isinstance(group, Sequence) and all(isinstance(part, str | FiniteGroup) for part in group):
        return [factor for part in group for factor in resolve(part, planar)]
    return [_Finite(finite_group(group))]


def _named(text: str, planar: bool) -> Group:
    if names_finite_group(text):
        return _Finite(finite_group(text, 2 if planar else 3))
    key, axis, where = split_axis(text)
    name = next((name for name in _NAMES if name.lower() in (key, f"{key}s")), None)
    if name is None or (axis is not None and name in (*_IN_A_PLANE, "permutations")):
        raise ValueError(
            f"group={text!r} is unknown. Pass one of {', '.join(_NAMES)}, {FINITE_NAMES}, or a "
            'FiniteGroup. An axis is written as in "SO2 about x" or "shifts along y".'
        )
    eye = torch.eye(3, dtype=torch.float64)
    if name == "permutations":
        return _Permutations()
    if name == "shifts":
        if axis is not None and axis.count_nonzero() > 1:
            raise ValueError(f"group={text!r}: a grid shifts along its own axes, x, y and z.")
        return _Shifts(name + where, None if axis is None else int(axis.abs().argmax()))
    if name == "translations":
        span = eye[: 3 - planar] if axis is None else axis[None]
        return _Motions(name + where, False, directions=span, planar=not span[:, 2].any())
    name = _IN_A_PLANE.get(name, name) if planar else name
    if axis is None and name not in _IN_A_PLANE:
        axis = eye[2]
    span = eye if axis is None else frame_about(axis).T[:2]
    planar = axis is not None and not axis[:2].any()
    return _Motions(
        name + where, True, "S" not in name, axis, span if "E" in name else None, planar
    )


def _towards_the_axes(subject: Subject) -> list[Tensor]:
    """Rotate a lone direction close to each axis, where code that builds frames changes branch."""
    vectors = [a.rows for a in subject.inputs if (a.rows.shape[-1], a.layout.irreps.ls) == (3, [1])]
    few = [x.reshape(-1, 3)[0].real.cpu() for x in vectors if 0 < x.numel() <= 24]
    if not few or not few[0].any():
        return []
    start, eye = few[0] / few[0].norm(), torch.eye(3, dtype=torch.float64)
    ends = torch.cat([eye, -eye]) + torch.tensor([0.011, -0.007, 0.013])
    halfway = start + ends / ends.norm(dim=1, keepdim=True)
    return list(rotation_about(halfway, math.pi))


def _reach(subject: Subject) -> float | None:
    """The size of the cloud, so that translations are neither negligible nor cost it digits."""
    clouds = [(leaf.layout, leaf.rows) for leaf in subject.inputs if leaf.layout.affine]
    if not clouds:
        return None
    spread = max(layout.spread(rows).item() for layout, rows in clouds)
    return (spread or max(layout.peak(rows).item() for layout, rows in clouds) or 2) / 2
