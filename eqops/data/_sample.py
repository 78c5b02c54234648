"""One simulation case, as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import scipy
import torch
from numpy import ndarray
from numpy.typing import ArrayLike
from torch import Tensor

from .._checks import check_finite, check_weights
from ._derived import Derived, Part
from .mesh._geometry import Cells, Layout, Mesh, indices, measure
from .mesh._polygons import add_up

MAX_POINTS = 50_000_000
_PARTS = ("weights", "normals", "faces", "cells")


def as_tensor(values: ArrayLike | Tensor) -> Tensor:
    """Numbers as a tensor. Floats keep their precision, and integers become int64."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values)
    dtype = array.dtype.newbyteorder("=") if array.dtype.kind == "f" else np.dtype(np.int64)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"An array has dtype {array.dtype}, but must hold real numbers.")
    return torch.from_numpy(np.require(array, dtype, ["C", "W"]))


def as_array(values: Any) -> ndarray:
    """A tensor on any device, or anything else, as a NumPy array."""
    if not isinstance(values, Tensor):
        return np.asarray(values)
    half = values.dtype in (torch.bfloat16, torch.float16)
    return (values.float() if half else values).numpy(force=True)


def as_points(pos: ArrayLike | Tensor) -> Tensor:
    """Checked float64 coordinates."""
    points = as_tensor(pos)
    if points.ndim != 2 or points.shape[1] != 3 or not len(points):
        raise ValueError(f"pos has shape {tuple(points.shape)}, but must be (N, 3) with N >= 1.")
    if len(points) > MAX_POINTS:
        raise ValueError(
            f"There are {len(points):,} points, over the limit of {MAX_POINTS:,}. Decimate the "
            "mesh, or extract the part that you need."
        )
    check_finite(points := points.double(), "pos")
    return points


def check_nodes(nodes: ndarray, count: int) -> None:
    if nodes.size and not 0 <= nodes.min() <= nodes.max() < count:
        raise ValueError(
            f"Cells name the points {nodes.min()} to {nodes.max()}, but there are only the points "
            f"0 to {count - 1}."
        )


def check_layout(layout: Layout, points: int) -> Layout:
    nodes, offsets, types = layout
    check_nodes(nodes, points)
    whole = len(offsets) == len(types) + 1 and offsets[0] == 0 and offsets[-1] == len(nodes)
    if not whole or (np.diff(offsets) < 0).any():
        raise ValueError("Its list of cells is cut short or damaged. Export it again.")
    return layout


def _check_shape(x: Tensor, name: str, *shape: int | None) -> None:
    if x.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, x.shape, strict=True)):
        expected = str(shape).replace("None", "any")
        raise ValueError(f"{name} has shape {tuple(x.shape)}, but must be {expected}.")


def as_field(values: Any, name: str, count: int, of: str = "points") -> Tensor:
    """Checked values, with a row for each of ``count`` points or cells."""
    values = as_tensor(values)
    if values.ndim not in (1, 2) or len(values) != count:
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but there are {count} {of}. It must be "
            f"({count},) or ({count}, components)."
        )
    return values


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """One case: points, the area or volume that each stands for, and values on them.

    Arrays may be given as NumPy arrays or lists, and are kept on the device of ``pos``. Use
    :func:`dataclasses.replace` to change one. Weights, normals, faces and cell sizes that eqops
    computed follow a new ``pos``, and are differentiable in it. Those that you pass stay yours.

    Parameters
    ----------
    pos : Tensor
        ``(N, 3)`` coordinates, kept in float64.
    weights : Tensor
        ``(N,)`` areas or volumes. Estimated from the spacing of the points if left out.
    normals : Tensor or None
        ``(N, 3)`` outward unit normals. Zero inside a volume, and on a sheet with no outside.
    fields, cell_fields : dict of Tensor
        Values on the points and on the cells, each ``(rows,)`` or ``(rows, components)``.
    conditions : dict of float
        Numbers that describe the whole case, such as a speed.
    directions : dict of Tensor
        ``(3,)`` vectors that describe the whole case, such as the flow.
    faces : Tensor or None
        ``(F, 3)`` triangles of the surface or boundary, anticlockwise seen from outside.
    name : str
        What reports call the case.
    cells : Cells or None
        The mesh that ``cell_fields`` lie on.
    units : dict of str
        The units that the file states, by the name of an array or a condition, or ``"pos"``.
    types : dict of str
        The types that the file states, by array: ``"vtk"`` for a stress in VTK's order, say.
    loads : dict of str
        The arrays that are known to be the ``"pressure"`` and the ``"shear"`` on the wall. A minus
        before the name marks the opposite sign, as in ``"-wallShearStress"``.
    fluid : "outside", "inside" or None
        Where the fluid is: around a body, or within a duct. A volume mesh of the fluid has it
        ``"inside"``. ``None`` is unknown. It sets the sign of pressure forces, and leaves the
        normals alone.

    Examples
    --------
    >>> corners = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> sample = Sample.from_tetrahedra(corners, [[0, 1, 2, 3]], fields={"T": [0.0, 1, 1, 1]})
    >>> round(sample.weights.sum().item(), 4), sample.faces.shape
    (0.1667, torch.Size([4, 3]))
    """

    pos: Tensor
    weights: Part[Tensor] = Part()  # noqa: RUF009
    normals: Part[Tensor | None] = Part()  # noqa: RUF009
    fields: dict[str, Tensor] = field(default_factory=dict)
    cell_fields: dict[str, Tensor] = field(default_factory=dict)
    conditions: dict[str, float] = field(default_factory=dict)
    directions: dict[str, Tensor] = field(default_factory=dict)
    faces: Part[Tensor | None] = Part()  # noqa: RUF009
    name: str = ""
    cells: Part[Cells | None] = Part()  # noqa: RUF009
    units: dict[str, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    loads: dict[str, str] = field(default_factory=dict)
    fluid: str | None = None
    _derived: dict[str, Derived] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        own = self.__dict__  # a frozen instance refuses plain assignment
        own["pos"] = as_points(self.pos)
        count = len(self.pos)
        if self.fluid not in (None, "outside", "inside"):
            raise ValueError(f"fluid is {self.fluid!r}, but must be 'outside', 'inside' or None.")
        self._follow_points()
        device = self.pos.device
        given = {name: own[name] for name in _PARTS if self.is_given(name)}
        for name, shape in {"weights": (count,), "normals": (count, 3), "faces": (None, 3)}.items():
            if name in given:
                dtype = torch.long if name == "faces" else torch.double
                own[name] = given[name] = as_tensor(own[name]).to(device, dtype)
                _check_shape(own[name], name, *shape)
        check_weights(self.weights, count)
        if "faces" in given:
            check_nodes(as_array(self.faces), count)
        if "cells" in given:
            *tensors, dimension = own["cells"]
            own["cells"] = given["cells"] = Cells._make(
                [*(x.to(device) for x in tensors), dimension]
            )
            if dimension:  # stored with their mesh, so they may be its own
                rule = partial(_remeasured, self.pos.detach().clone(), given)
                own["_derived"] |= dict.fromkeys(given, Derived(rule, self.pos, given))
        for group in ("fields", "cell_fields", "directions"):
            own[group] = {name: as_tensor(x).to(device) for name, x in own[group].items()}
        own["directions"] = {name: vector.double() for name, vector in self.directions.items()}
        own["conditions"] = {name: float(value) for name, value in self.conditions.items()}
        for name, values in self.fields.items():
            as_field(values, f"The array {name!r}", count)
        if self.cells is not None:
            for name, values in self.cell_fields.items():
                as_field(values, f"The cell array {name!r}", len(self.cells.sizes), "cells")
        for name, vector in self.directions.items():
            _check_shape(vector, f"The direction {name!r}", 3)

    def _follow_points(self) -> None:
        """Keep the derived parts that the caller left alone, and derive them for these points."""
        own = self.__dict__
        kept = {name: old for name, old in self._derived.items() if own[name] is old.parts[name]}
        moved = {
            old: old if old.pos is self.pos else Derived(old.rule, self.pos)
            for old in set(kept.values())
        }
        own["_derived"] = {name: moved[old] for name, old in kept.items()}
        if own["weights"] is None:
            own["_derived"]["weights"] = Derived(_estimated, self.pos)
        own.update(dict.fromkeys(self._derived))

    def is_given(self, name: str) -> bool:
        """Whether the caller supplied ``"weights"`` or ``"normals"``, so they ignore ``pos``."""
        return name not in self._derived and getattr(self, name) is not None

    def __repr__(self) -> str:
        groups = ("fields", "cell_fields", "conditions", "directions")
        listed = "".join(f", {g}={list(getattr(self, g))}" for g in groups if getattr(self, g))
        return f"Sample({self.name!r}, {len(self.pos)} points{listed})"

    @classmethod
    def from_triangles(cls, pos: Any, triangles: Any, **rest: Any) -> "Sample":
        """A surface from ``(F, 3)`` point numbers in any winding. ``rest`` is as for the class."""
        return _from_simplices(pos, triangles, "triangles", 3, rest)

    @classmethod
    def from_tetrahedra(cls, pos: Any, tetrahedra: Any, **rest: Any) -> "Sample":
        """A solid from ``(T, 4)`` point numbers in any order. ``rest`` is as for the class."""
        return _from_simplices(pos, tetrahedra, "tetrahedra", 4, rest)

    def field(self, name: str) -> Tensor:
        """The point array ``name`` or, if there is none, that cell array moved to the points.

        Letter case counts only where it tells two arrays apart.
        """
        names = {**self.fields, **self.cell_fields}
        alike = [other for other in names if other.casefold() == name.casefold()]
        name = alike[0] if len(alike) == 1 else name
        if name in self.fields:
            return self.fields[name]
        if name in self.cell_fields:
            return self.to_points(self.cell_fields[name])
        present = ", ".join(map(repr, names)) or "none"
        raise ValueError(
            f"{self.name or 'The sample'} has no array {name!r}. The arrays present are: {present}."
        )

    def to_points(self, values: Tensor) -> Tensor:
        """Average cell values onto the points by area or volume.

        A point that no cell uses takes the value of the nearest one that a cell does.
        """
        cells, cell = self._incidence()
        values = as_field(values, "values", len(cells.sizes), "cells")
        share = (cells.sizes / cells.offsets.diff().clamp(min=1))[cell]
        weightless = add_up(cells.nodes, share, len(self.pos)) == 0
        share = share.masked_fill(weightless[cells.nodes], 1)
        used = share > 0  # boundary cells in a volume mesh often hold NaN
        nodes = cells.nodes[used]
        averages = _average(values, cell[used], nodes, share[used], len(self.pos))
        known = torch.zeros_like(weightless).index_fill_(0, nodes, True)
        if known.all():
            return averages
        points, rows = as_array(self.pos), as_array(known).nonzero()[0]
        nearest, unknown = np.arange(len(points)), ~as_array(known)
        nearest[unknown] = rows[scipy.spatial.KDTree(points[rows]).query(points[unknown])[1]]
        return averages[indices(nearest, self.pos)]

    def to_cells(self, values: Tensor) -> Tensor:
        """Average point values over the nodes of each cell."""
        cells, cell = self._incidence()
        values = as_field(values, "values", len(self.pos))
        return _average(values, cells.nodes, cell, self.pos.new_ones(len(cell)), len(cells.sizes))

    def _incidence(self) -> tuple[Cells, Tensor]:
        if self.cells is None:
            raise ValueError(
                f"{self.name or 'The sample'} has no cells. Read it from a mesh file, or build it "
                "with Sample.from_triangles or Sample.from_tetrahedra."
            )
        return self.cells, torch.repeat_interleave(self.cells.offsets.diff())


def _average(values: Tensor, source: Tensor, target: Tensor, share: Tensor, count: int) -> Tensor:
    values = (values if values.is_floating_point() else values.double()).to(share.device)
    share = (share / add_up(target, share, count)[target]).to(values.dtype)
    terms = values[source] * share.view(-1, *[1] * (values.ndim - 1))
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, target, terms)


def faces_of(sample: Sample) -> Tensor:
    if sample.faces is None:
        raise ValueError(
            f"{sample.name or 'The sample'} is a point cloud and has no faces. Read a mesh file, "
            "or use Sample.from_triangles."
        )
    return sample.faces


def dimension_of(sample: Sample) -> int:
    """3 for a volume mesh, 2 for a surface mesh, and 0 with no such cells."""
    return 0 if sample.cells is None else sample.cells.dimension


def with_derived(sample: Sample, derived: Derived, names: Sequence[str]) -> Sample:
    """``sample`` with these parts taken from ``derived``."""
    parts = {name: derived.parts[name] for name in names}
    return replace(sample, **parts, _derived=sample._derived | dict.fromkeys(names, derived))


def from_mesh(pos: Tensor, mesh: Mesh, **rest: Any) -> Sample:
    """A sample with the weights, normals, faces and cells of a mesh, unless ``rest`` has them."""
    derived = Derived(partial(measure, mesh, len(pos)), pos)
    given = {name: value for name, value in rest.items() if value is not None}
    return Sample(pos, **derived.parts | given, _derived=dict.fromkeys(_PARTS, derived))


def _from_simplices(pos: Any, simplices: Any, name: str, width: int, rest: Any) -> Sample:
    points, given = as_points(pos), as_tensor(simplices)
    _check_shape(given, name, None, width)
    if given.is_floating_point() or not len(given):
        raise ValueError(f"{name} must hold at least one row of integer point numbers.")
    check_nodes(nodes := as_array(given.long()), len(points))
    return from_mesh(points, Mesh.of_simplices(nodes), **rest)


def _estimated(pos: Tensor) -> dict[str, Any]:
    from ..bases import estimate_weights

    return {"weights": estimate_weights(pos)}


def _remeasured(before: Tensor, stored: dict[str, Any], pos: Tensor) -> dict[str, Any]:
    """Stored parts follow the points if they were those of the stored cells."""
    from .formats._meshes import mesh_of_cells

    def agreeing(mesh: Mesh) -> list[str]:
        found = measure(mesh, len(before), before)
        tolerances = {"weights": 1e-6 * found["weights"].mean(), "normals": 1e-6, "faces": 0}
        return ["cells"] + [
            name
            for name in tolerances.keys() & stored.keys()
            if stored[name].shape == found[name].shape
            and (stored[name] - found[name]).abs().max() <= tolerances[name]
        ]

    mesh = mesh_of_cells(before, stored["cells"])
    names = agreeing(mesh)
    if len(names) < len(stored) and len(more := agreeing(mesh._replace(wound=True))) > len(names):
        mesh, names = mesh._replace(wound=True), more
    found = measure(mesh, len(before), pos)
    return {name: found[name] if name in names else stored[name].to(pos.device) for name in stored}
