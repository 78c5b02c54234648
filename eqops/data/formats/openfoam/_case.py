"""OpenFOAM case folders, through VTK's reader."""

import logging
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .._choice import Choice
from .._errors import Refusal
from ..vtk._data_sets import (
    DataSet,
    annotate,
    check_read,
    complaints,
    get_arrays,
    join,
    set_arrays,
    to_numpy,
    vtk,
)
from ..vtk._files import from_openfoam
from ..vtk._isolation import isolated
from ..vtk._parts import leaves
from . import _fields

_log = logging.getLogger("eqops")
_VOLUME = "internalMesh"
_NOT_RESULTS = {"VTK", "postProcessing", "triSurface", "geometry", "dynamicCode"}


def is_case(folder: Path) -> bool:
    marks = ("system/controlDict", "constant/polyMesh", "processor0/constant")
    return folder.is_dir() and any((folder / mark).exists() for mark in marks)


def _times(folder: Path) -> dict[float, Path]:
    names = (path for path in folder.glob("*") if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", path.name))
    return {float(path.name): path for path in names if path.is_dir()}


def _time_folders(case: Path) -> dict[float, Path]:
    """Where each time lies: in the case itself if it is there with a mesh, else in a processor."""
    folders: dict[float, Path] = {}
    for root in (*case.glob("processors[0-9]*"), case / "processor0", case):
        if any(root.glob("*/polyMesh/faces*")) or any(root.glob("constant/*/polyMesh/faces*")):
            folders |= _times(root) or ({} if folders else {0.0: root / "constant"})
    if not folders:
        raise Refusal("This OpenFOAM case has no mesh in constant/polyMesh. Mesh it first.")
    return folders


def _correct(piece: DataSet, name: str, folders: list[Path], boundaries: Callable) -> None:
    """VTK leaves uniform tensors in OpenFOAM's order, and lets vectors pass through slip walls."""
    for key, values in get_arrays(piece.GetCellData()).items():
        if values.shape[1:] == (6,):
            uniform = np.zeros(len(values), bool)
            for text in (_fields.field_file(folder, key) for folder in folders):
                for row in _fields.uniform_values(text, 6):
                    uniform |= (values == row.astype(values.dtype)).all(1)
            values[uniform] = values[uniform][:, [0, 3, 5, 1, 4, 2]]
        on_patch = values.shape[1:] == (3,) and piece.IsA("vtkPolyData")
        if on_patch and _fields.slips(boundaries(key).get(name, b"")):
            normals = vtk("vtkFiltersCore").vtkPolyDataNormals()
            normals.SetInputData(piece)
            normals.ComputeCellNormalsOn()
            normals.Update()
            across = to_numpy(normals.GetOutput().GetCellData().GetNormals())
            values -= across * (across * values).sum(1, keepdims=True)


def _selected(reader: Any, choice: Choice) -> list[str]:
    """The chosen ones of VTK's names, which are like patch/body, group/wall or /solid/patch/top."""
    names = list(map(reader.GetPatchArrayName, range(reader.GetNumberOfPatchArrays())))
    offered: dict[str, str] = {}
    for name in sorted(names, key=lambda name: "group/" in name):
        if not re.search(r"procBoundary\d|lagrangian/|group/processor$", name):
            offered.setdefault(re.sub(r"(patch|group)/", "", name).lstrip("/"), name)
    return choice.parts(offered) or [name for name in names if name.endswith(_VOLUME)]


def _read(case: Path, time: float, folder: Path, left_out: list[str], choice: Choice) -> DataSet:
    decomposed = folder.parent != case
    reader = vtk("vtkIOParallel").vtkPOpenFOAMReader()
    reader.SetFileName(str(case / "case.foam"))  # which need not exist
    reader.SetCaseType(reader.DECOMPOSED_CASE if decomposed else reader.RECONSTRUCTED_CASE)
    reader.SetCreateCellToPoint(False)
    reader.SetSkipZeroTime(False)
    reader.SetCacheMesh(False)
    with complaints() as found:
        reader.UpdateInformation()
        reader.SetTimeValue(time)
        reader.MakeMetaDataAtTimeStep(False)
        selected = _selected(reader, choice)
        if choice.only_contents:
            return vtk("vtkCommonDataModel").vtkPolyData()
        reader.DisableAllPatchArrays()
        for name in selected:
            reader.SetPatchArrayStatus(name, 1)
        for name in left_out:
            reader.SetCellArrayStatus(name, 0)
        reader.DisableAllLagrangianArrays()
        reader.UpdateTimeStep(time)
    check_read(found, "VTK's OpenFOAM reader cannot read it")
    region = selected[0].split("/")[1] if selected and selected[0][0] == "/" else ""
    roots = sorted(case.glob("processor[0-9]*")) if decomposed else [case]
    folders, pieces = [root / folder.name / region for root in roots], []
    boundaries = cache(partial(_fields.patches, folders[0]))
    for part in leaves(reader.GetOutput()):
        pieces.append(part.load())
        _correct(pieces[-1], part.names[-1], folders, boundaries)
    volumes = [piece for piece in pieces if not piece.IsA("vtkPolyData")]
    mesh = join(volumes or pieces, merge_points=decomposed or (not volumes and len(pieces) > 1))
    mesh.GetFieldData().Initialize()
    arrays = get_arrays(mesh.GetCellData()) | get_arrays(mesh.GetPointData())
    units = {name: _fields.unit_of(folders[0], name) for name in arrays}
    sources = [folders, [case / "0" / region], [case / "0.orig" / region]]
    source = next((places for places in sources if _fields.field_file(places[0], "U", 1)), [])
    stream = _fields.free_stream(source, roots[0] / "constant" / region / "polyMesh")
    if stream is not None:
        speed = np.array([np.linalg.norm(stream)])
        set_arrays(mesh.GetFieldData(), {"flow": (stream / speed)[None], "speed": speed})
    if (nu := _fields.viscosity(case / "constant" / region)) is not None:
        set_arrays(mesh.GetFieldData(), {"nu": np.array([nu])})
    units |= {"pos": "m", "speed": "m/s", "nu": "m^2/s"}
    return from_openfoam(annotate(mesh, units=units), patch=not volumes)


def load_openfoam(path: Path, choice: Choice) -> DataSet:
    case = (path if path.is_dir() else path.parent).absolute()
    if not is_case(case):
        raise Refusal("It does not lie in an OpenFOAM case, beside system/ and constant/.")
    folders = _time_folders(case)
    time = choice.time_among(folders) or 0.0
    if folders[time].parent.name.startswith("processors"):
        raise Refusal("Its results are in OpenFOAM's collated format. Run reconstructPar on it.")
    roots = [case, *case.glob("processor[0-9]*")]
    places = [root / name for root in roots for name in {"constant", folders[time].name}]
    files = (f for place in places for f in place.rglob("*") if f.parent.name not in _NOT_RESULTS)
    vtk("vtkIOParallel")  # imported once here, and not in every child
    # In a case that is not solved, the first guess must not pass for a result.
    if left_out := _fields.initial_fields(folders[time], choice.time is None) if time == 0 else []:
        _log.info(f"{case.name} is at time 0. Its initial {', '.join(left_out)} are not read.")
    return isolated(partial(_read, case, time, folders[time], left_out, choice), choice, files)
