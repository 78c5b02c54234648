"""The computation behind the isotropic and steerable convolutions."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._checks import check_width
from ..groups import join_irreps
from ._hartley import analyse, synthesise
from ._mixing import mix
from ._modes import cell_size, check_field, check_positive, check_resolved
from ._orbits import OrbitPartition
from ._plan import Design, Plan, make_plan
from ._profiles import Profile
from ._sparse import multiply

Groups = int | Literal["depthwise"]


class Path(NamedTuple):
    """A block of the input that reaches a block of the output through harmonics of degree l."""

    source: int
    l: int
    target: int


class SpectralConv(nn.Module):
    """Transform, sort the modes by orbit, mix channels, sort back and transform back."""

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        modes: float | None,
        radial: OrbitPartition | Profile,
        groups: Groups,
        spacing: float | None,
        padding: float,
        ndim: int,
    ) -> None:
        super().__init__()
        check_positive(modes, "modes")
        check_positive(spacing, "spacing")
        check_positive(padding or None, "padding")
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
        self.paths = self._find_paths()
        self.weights = nn.ParameterList(self._random_weight(path, size) for path in self.paths)
        # Groups of one channel are multiplied elementwise, so the plan need not tell them apart.
        self._groups = 1 if all(w.shape[2:] == (1, 1) for w in self.weights) else int(groups)
        names = tuple(
            (str(self.irreps_in[i].ir), l, str(self.irreps_out[o].ir)) for i, l, o in self.paths
        )
        self._design = Design(names, radial, modes, padding, self._groups)
        self._description = repr(self._design)
        self._widths = [block.dim for block in self.irreps_in]  # the compiler cannot read Irreps
        self._dims = [block.ir.dim for block in self.irreps_in]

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

    def forward(
        self, x: Tensor, *, spacing: float | None = None, cells: Sequence[Tensor] | None = None
    ) -> Tensor:
        """Convolve a field whose cells have the side ``spacing``, by default the layer's own.

        ``cells`` holds a tensor of indices for each axis. Only that part of the result is computed.
        """
        check_field(x, self.ndim)
        check_width(x, self.irreps_in, "The field")
        if cells is not None and len(cells) != self.ndim:
            raise ValueError(
                f"cells has {len(cells)} entries. Pass one for each of {self.ndim} axes."
            )
        shape = tuple(_fixed(n) for n in x.shape[1:-1])
        spacing = _fixed(self.spacing if spacing is None else spacing)
        plan = self._plan(self._description, shape, spacing, x.dtype, x.device)

        # Each block becomes rows (mode, group, component) of columns (batch, copy).
        spectrum = analyse(x, plan.axes)
        blocks = spectrum.split(self._widths, 2) if len(self._widths) > 1 else [spectrum]
        rows = {}
        for i in sorted({path.source for path in self.paths}):
            block = blocks[i].unflatten(2, (self._groups, -1, self._dims[i]))
            rows[i] = block.permute(1, 2, 4, 0, 3).contiguous().flatten(0, 2)
        outputs = []
        for target in sorted({path.target for path in self.paths}):
            y = self._reach(target, rows, plan)
            y = y.unflatten(0, (spectrum.shape[1], self._groups, -1))
            outputs.append(y.permute(3, 0, 1, 4, 2).flatten(2, 3))
        return synthesise(join_irreps(outputs), plan.axes, cells)

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}, modes={self.modes}, groups={self.groups}"

    @torch.compiler.assume_constant_result
    def _plan(
        self,
        description: str,  # the compiler checks only arguments before it reuses a graph
        shape: tuple[int, ...],
        spacing: float | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> Plan:
        spacing = cell_size(shape, spacing)
        check_resolved(shape, spacing, self.modes)
        return make_plan(self._design, shape, spacing, dtype, device)

    def _reach(self, target: int, rows: dict[int, Tensor], plan: Plan) -> Tensor:
        """Sum the paths into one block of the output."""
        inputs, weights, tables = [], [], []
        for path, name, weight in zip(self.paths, self._design.paths, self.weights, strict=True):
            if path.target == target:
                inputs.append(multiply(plan.gathers[name], rows[path.source]))
                weights.append(weight.to(inputs[0].dtype))
                tables.append(plan.tables[path.l])
                scatter = plan.scatters[name[2]]
        return multiply(scatter, mix(inputs, weights, tables, plan.buckets), transpose=True)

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
