"""The computation behind the isotropic and steerable convolutions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from ..groups import ndim_of
from ._by_mode import ByMode, convolve_by_mode
from ._by_orbit import convolve_by_orbit
from ._design import Design, Groups, Path
from ._domain import (
    Boundary,
    Spacing,
    boundaries,
    cell_sizes,
    check_field,
    check_positive,
    per_axis,
    planar_form,
)
from ._hartley import Cells
from ._modes import check_resolved
from ._orbits import OrbitPartition
from ._plan import Plan, make_plan
from ._profiles import Profile


class SpectralConv(nn.Module):
    """Transform, multiply each mode by its matrix, and transform back."""

    maps, keywords = ("grid", "grid"), ("spacing",)

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        modes: float | None,
        radial: OrbitPartition | Profile,
        groups: Groups,
        spacing: Spacing,
        padding: float | Sequence[float],
        boundary: Boundary,
        ndim: int,
    ) -> None:
        super().__init__()
        check_positive(modes, "modes")
        cell_sizes((1,) * ndim, spacing)
        self.boundary = boundaries(boundary, ndim)
        gaps = _gaps(padding, self.boundary)
        if isinstance(radial, OrbitPartition):
            _check_partition(radial, ndim)
            modes, size = modes or radial.modes, radial.count
        elif callable(radial):
            size = radial(torch.ones(1, dtype=torch.float64), 0).shape[1]
        else:
            raise ValueError(
                f"radial={radial!r} is not a radial profile. Pass the result of orbit_partition, "
                "a SplineProfile, a GaussianProfile or a function of (k, l)."
            )
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        self.groups, self.spacing, self.ndim = groups, spacing, ndim
        paths = tuple(self._find_paths())
        ends = self.irreps_in, self.irreps_out
        blocks_in, blocks_out = (tuple((n, str(ir)) for n, ir in irreps) for irreps in ends)
        self._design = Design(
            blocks_in, blocks_out, paths, radial, modes, gaps, groups, self.boundary, ndim
        )
        self._description = repr((self._design, getattr(radial, "elements", ())))
        self.paths = list(paths * self._design.continuations)
        self.weights = nn.ParameterList(self._random_weight(path, size) for path in self.paths)
        self._forms = {form.dim: form for form in (planar_form(ends[0], ndim), ends[0])}
        self._components = {width: ndim_of(form) for width, form in self._forms.items()}

    @property
    def modes(self) -> float | None:
        """The cutoff, in cycles per unit length."""
        return self._design.modes

    @property
    def radial(self) -> OrbitPartition | Profile:
        """What the first axis of each weight runs over."""
        return self._design.radial

    def degrees(self, source: Irrep, target: Irrep) -> list[int]:
        """The degrees of the harmonics that couple two irreps."""
        raise NotImplementedError

    def forward(self, x: Tensor, *, spacing: Spacing = None, cells: Cells = None) -> Tensor:
        """Convolve a field whose cells have the sides ``spacing``, by default the layer's own.

        ``cells`` holds a tensor of indices for each axis. Only that part of the result is computed.
        """
        self._check(x, cells)
        shape = tuple(_fixed(n) for n in x.shape[1:-1])
        components = self._components[_fixed(x.shape[-1])]
        spacing = self.spacing if spacing is None else spacing
        spacing = (
            tuple(map(_fixed, spacing)) if isinstance(spacing, list | tuple) else _fixed(spacing)
        )
        plan = self._plan(self._description, shape, spacing, components, x.dtype, x.device)
        weights = list(self.weights)
        if plan.by_orbit is None:
            return convolve_by_mode(x, weights, cast(ByMode, plan.by_mode), plan.axes, cells)
        return convolve_by_orbit(x, weights, plan.by_orbit, plan.axes, cells)

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}, modes={self.modes}, groups={self.groups}"

    def _check(self, x: Tensor, cells: Cells) -> None:
        irreps = None if torch.compiler.is_compiling() else self._forms.get(x.shape[-1])
        check_field(x, self.ndim, self.irreps_in if irreps is None else irreps)
        if cells is not None and len(cells) != self.ndim:
            raise ValueError(
                f"cells has {len(cells)} entries. Pass one for each of {self.ndim} axes."
            )

    @torch.compiler.assume_constant_result
    def _plan(
        self,
        description: str,  # the compiler checks only arguments before it reuses a graph
        shape: tuple[int, ...],
        spacing: Spacing,
        components: int,
        dtype: torch.dtype,
        device: torch.device,
    ) -> Plan:
        steps = cell_sizes(shape, spacing)
        check_resolved(shape, steps, self.modes)
        return make_plan(replace(self._design, components=components), shape, steps, dtype, device)

    def _find_paths(self) -> list[Path]:
        depthwise = self.groups == "depthwise"
        if not depthwise:
            _check_groups(self.groups, self.irreps_in + self.irreps_out)
        if self.irreps_out.dim == 0:
            raise ValueError("irreps_out is empty. Ask for at least one irrep.")
        paths = []
        for o, (copies_out, target) in enumerate(self.irreps_out):
            found = [
                Path(i, l, o)
                for i, (copies_in, source) in enumerate(self.irreps_in)
                if copies_in and copies_out and (copies_in == copies_out or not depthwise)
                for l in self.degrees(source, target)
            ]
            if copies_out and not found:
                raise ValueError(
                    f"No path of {type(self).__name__} leads from {self.irreps_in} to "
                    f"{copies_out}x{target}, so that output would be zero. Remove it, or add "
                    f"{f'{copies_out}x' if depthwise else ''}{target} to the input."
                )
            paths += found
        return paths

    def _random_weight(self, path: Path, size: int) -> nn.Parameter:
        copies_in, copies_out = self.irreps_in[path.source].mul, self.irreps_out[path.target].mul
        groups = copies_in if self.groups == "depthwise" else self.groups
        fan_in = sum(self.irreps_in[i].mul for i, _, o in self.paths if o == path.target) / groups
        shape = size, groups, copies_in // groups, copies_out // groups
        return nn.Parameter(torch.randn(shape) / math.sqrt(fan_in))


def _fixed(number: Any) -> Any:
    """Make a compiler specialise on a number that it would otherwise keep symbolic."""
    if number is None or not torch.compiler.is_compiling():
        return number
    return torch.fx.experimental.symbolic_shapes.guard_scalar(number)


def _gaps(padding: float | Sequence[float], boundary: tuple[str, ...]) -> tuple[float, ...]:
    """The padding of each axis. One number applies to those that are periodic."""
    gaps = per_axis(padding, len(boundary), "padding")
    for gap in gaps:
        check_positive(gap or None, "padding")
    idle = [gap and side != "periodic" for gap, side in zip(gaps, boundary, strict=True)]
    if all(idle) or (any(idle) and isinstance(padding, Sequence)):
        raise ValueError(
            f"padding={padding} separates periodic images, but with boundary={boundary} an axis "
            "has walls instead. Pad only the periodic axes."
        )
    return gaps


def _check_groups(groups: Groups, irreps: Irreps) -> None:
    if not isinstance(groups, int) or groups < 1:
        raise ValueError(f"groups={groups!r} is invalid. Pass a positive integer or 'depthwise'.")
    for copies, irrep in irreps:
        if copies % groups:
            raise ValueError(
                f"groups={groups} does not divide the {copies} channels of {copies}x{irrep}. "
                "Choose a number that divides every multiplicity."
            )


def _check_partition(partition: OrbitPartition, ndim: int) -> None:
    if len(partition.shape) != ndim:
        raise ValueError(
            f"The orbits are those of the grid {partition.shape}, but the layer is {ndim}D. "
            f"Make them for a grid with {ndim} axes."
        )
