"""After a failure, the largest subgroup that holds, about any axis."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor

from ...groups import rotation_about
from ...groups._axes import frame_about
from ...groups._finite import snap
from .._element import Element, reflection
from .._errors.judgement import Judgement
from .._errors.trial import Trial
from .._groups import Group, resolve

_LARGEST_FIRST = ("E3", "SE3", "O3", "SO3", "Oh", "O")
_SIDES = [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
_EDGES = [(1, 1, 0), (1, -1, 0), (1, 0, 1), (1, 0, -1), (0, 1, 1), (0, 1, -1)]
_CORNERS = [(1, 1, 1), (1, 1, -1), (1, -1, 1), (1, -1, -1)]
_STARTS = 24  # directions from which an oblique axis is sought
_LARGEST_ORDER = 24
About = Callable[[Tensor], Tensor]  # from a unit axis to a matrix


class Subgroups:
    def __init__(self, judgement: Judgement, factors: list[Group], tried: list[Element]) -> None:
        self.trial = trial = judgement.trial
        self.subject = trial.subject
        self.factors = factors
        # A thousandth of the fault allows for constants that were built in float32.
        lenient = min(judgement.error / 1000, 1e-6) * trial.scale
        self.limit = trial.allowance.maximum(lenient).minimum(judgement.allowed.maximum(lenient))
        self.known = [g for g in tried if (trial.measure(g) > self.limit).any()]
        self.known += [judgement.worst] * judgement.failed
        # Beside a fault near the tolerance, many elements pass that are no symmetry.
        self.clear = bool((judgement.errors > 20 * self.limit).any())

    def largest(self) -> tuple[str | None, Tensor | None]:
        """A name that ``group=`` accepts, and its axis or the normal of its mirror plane."""
        positions = self.subject.has_positions
        for known in _LARGEST_FIRST:
            if (positions or "E" not in known) and (group := self._passing(known)):
                return group.name, None
        name, axis = self._about_an_axis() if self.clear else (None, None)
        along = [f"translations along {x}" for x in "xyz"[: 3 - self.subject.planar]]
        moves = ["translations"] if positions and self._passing("translations") else []
        moves = moves or [part for part in along if positions and self._passing(part)]
        return " + ".join([name, *moves] if name else moves) or None, axis

    def _passing(self, name: str) -> Group | None:
        (group,) = resolve(name, self.subject.planar)
        if any(map(group.contains, self.known)):
            return None
        elements = group.elements(self.subject, 8, self.trial.generator)
        passes = all(map(self._can_try, elements)) and all(map(self._holds, elements))
        return group if passes else None

    def _can_try(self, g: Element) -> bool:
        subject = self.subject
        if subject.custom and not any(factor.contains(g) for factor in self.factors):
            return False
        in_plane = not subject.planar or g.matrix[2, 2].item() > 1 - 1e-9
        return in_plane and not (
            subject.has_grids and (g.translation is not None or not g.keeps_grids)
        )

    def _holds(self, g: Element) -> bool:
        return self._can_try(g) and bool((self.trial.measure(g) <= self.limit).all())

    def _is_symmetry(self, matrix: Tensor) -> bool:
        """One element can pass by the symmetry of the input, or by the search, so try another."""
        g = Element(snap(matrix))
        return self._holds(g) and all(
            bool((trial.measure(g) <= 10 * self.limit).all()) for trial in self._others[-1:]
        )

    def _about_an_axis(self) -> tuple[str | None, Tensor | None]:
        sides = _units(_SIDES)
        for axis in self._axes(_rotation(1), sides, self._stationary_axis):
            mirror = self._is_symmetry(reflection(frame_about(axis)[:, 0]))
            return self._name("O2" if mirror else "SO2", axis), axis
        orders = {7: sides, 5: sides, 3: _units(_SIDES + _CORNERS), 2: _units(_SIDES + _EDGES)}
        found = [
            (self._order(axis, n), axis)
            for n, axes in orders.items()
            for axis in self._axes(_rotation(math.tau / n), axes, self._spread if n < 7 else None)
        ]
        if found:
            order, axis = max(found, key=lambda pair: pair[0])
            kind = "D" if self._is_symmetry(reflection(frame_about(axis)[:, 1])) else "C"
            flat = "h" * self._is_symmetry(reflection(axis))
            return self._name(f"{kind}{order}{flat}", axis), axis
        for normal in self._axes(reflection, _units(_SIDES + _EDGES), self._spread):
            return f"mirror across {_axis_name(normal)}", normal
        return None, None

    def _name(self, group: str, axis: Tensor) -> str:
        return group if self.subject.planar else f"{group} about {_axis_name(axis)}"

    def _order(self, axis: Tensor, n: int) -> int:
        multiples = range(_LARGEST_ORDER // n * n, n, -n)
        return next((m for m in multiples if self._is_symmetry(_rotation(math.tau / m)(axis))), n)

    def _axes(
        self, about: About, usual: Tensor, starts: Callable[[About], list[Tensor]] | None
    ) -> Iterator[Tensor]:
        """The usual axes about which this kind of element holds, or else an oblique one."""
        found = [axis for axis in usual if self._is_symmetry(about(axis))]
        yield from found
        fixed = self.subject.planar and about is not reflection
        if found or fixed or not starts or self.subject.has_grids or self.subject.custom:
            return
        try:
            for start in starts(about):
                if (axis := self._descend(about, start)) is not None:
                    yield next(a for a in (*_round(axis), axis) if self._is_symmetry(about(a)))
                    return
        except Exception:  # the model refuses some orientation, or the axis suits one input only
            return

    def _stationary_axis(self, about: About) -> list[Tensor]:
        """To first order the error is linear in the rotation vector, and zero along the axis."""
        rates = [
            self._residual(rotation_about(a, 0.03)) - self._residual(rotation_about(a, -0.03))
            for a in _units(_SIDES)
        ]
        _, sizes, vh = torch.linalg.svd(torch.stack(rates, 1), full_matrices=False)
        return [vh[-1]] if sizes[-1] < 0.2 * sizes[0] else []

    def _spread(self, about: About) -> list[Tensor]:
        """The best of directions that are spread over half of the sphere, or of the circle."""
        steps = (torch.arange(_STARTS, dtype=torch.float64) + 0.5) / _STARTS
        angle = steps * math.pi * (1 if self.subject.planar else _STARTS * (3 - 5**0.5))
        z = steps * (not self.subject.planar)
        axes = torch.stack([(1 - z**2).sqrt() * angle.cos(), (1 - z**2).sqrt() * angle.sin(), z], 1)
        sizes = torch.stack([self._residual(about(axis)).norm() for axis in axes])
        return [axes[i] for i in sizes.argsort()[:3] if sizes[i] < 0.7 * sizes.median()]

    def _descend(self, about: About, axis: Tensor) -> Tensor | None:
        """Gauss-Newton steps, for as long as they converge as they do at a zero."""
        residual = self._residual(about(axis))
        for _ in range(8):
            if self._holds(Element(about(axis))):
                return axis
            tangents = frame_about(axis).T[:2]
            if self.subject.planar:
                tangents = torch.linalg.cross(_units(_SIDES)[2], axis)[None]
            nudged = [self._residual(about(_unit(axis + 0.003 * t))) for t in tangents]
            slopes = (torch.stack(nudged, 1) - residual[:, None]) / 0.003
            axis = _unit(axis - slopes.pinverse() @ residual @ tangents)
            before, residual = residual, self._residual(about(axis))
            if not residual.norm() < 0.7 * before.norm():
                break
        return axis if self._holds(Element(about(axis))) else None

    def _residual(self, matrix: Tensor) -> Tensor:
        g, parts = Element(matrix), []
        for trial in [self.trial, *self._others[:-1]]:
            pairs = zip(trial.run(trial.rows, g), trial.act(g, trial.base), strict=True)
            scales = self.trial.split(self.trial.scale)
            for (y, expected), layout, scale in zip(pairs, trial.layouts, scales, strict=True):
                rows = (y - expected).real.reshape(-1, y.shape[-1])[:1024].cpu()
                parts.append((rows / scale[layout.channel_of_column]).flatten())
        return torch.cat(parts)

    @cached_property
    def _others(self) -> list[Trial]:
        """Other inputs. The last confirms an axis; a search needs the rest if outputs are few."""
        trial = self.trial
        few = sum(y.numel() for y in trial.base) < 6
        nearby = [trial.nearby(0.7) for _ in range(4 if few else 1)]
        return [trial.at(near.rows) for near in nearby if near]


def _rotation(angle: float) -> About:
    return lambda axis: rotation_about(axis, angle)


def _unit(x: Tensor) -> Tensor:
    return x / x.norm(dim=-1, keepdim=True)


def _units(directions: list[tuple[int, int, int]]) -> Tensor:
    return _unit(torch.tensor(directions, dtype=torch.float64))


def _whole(axis: Tensor, slack: float) -> Iterator[Tensor]:
    for largest in range(1, 13):
        scaled = axis / axis[axis.abs().argmax()] * largest
        if (scaled - scaled.round()).abs().max() < slack:
            yield scaled.round()


def _round(axis: Tensor) -> list[Tensor]:
    """The direction in small whole numbers, if there is one nearby."""
    return [_unit(whole) for whole in _whole(axis, 0.02)][:1]


def _axis_name(axis: Tensor) -> str:
    if axis.count_nonzero() == 1:
        return "xyz"[axis.abs().argmax()]
    values = next(_whole(axis, 1e-12), axis * axis[axis.abs().argmax()].sign())
    return "(" + ", ".join(f"{round(value, 7) + 0:.7g}" for value in values.tolist()) + ")"
