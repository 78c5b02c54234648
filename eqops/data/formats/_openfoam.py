"""OpenFOAM case folders, through VTK's reader."""

import gzip
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ._choice import Choice
from ._errors import Refusal
from ._isolation import isolated
from ._parts import leaves
from ._vtk import DataSet, annotate, complaints, get_arrays, join, to_numpy, vtk
from ._vtk_files import check_read, from_openfoam

_BASE_UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")
_VOLUME = "internalMesh"
_UNIFORM_TENSOR = re.compile(rb"uniform\s*\(((?:\s*+[-+.\de]++){6})\s*\)")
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
    return dict(sorted(folders.items()))


def _field_file(folder: Path, name: str, size: int = -1) -> bytes:
    for path, opener in [(folder / name, open), (folder / f"{name}.gz", gzip.open)]:
        with suppress(OSError), opener(path, "rb") as file:  # type: ignore[operator]
            return file.read(size)
    return b""


def _unit(head: bytes) -> str:
    stated = re.search(rb"\bdimensions\s*\[([^\]]*)\]", head)
    words = stated[1].decode("latin-1").split() if stated else []
    if not words or not all(re.fullmatch(r"-?[\d.]+", word) for word in words):
        return " ".join(words)
    powers = zip(_BASE_UNITS, map(float, words), strict=False)
    return " ".join(unit if n == 1 else f"{unit}^{n:g}" for unit, n in powers if n) or "1"


def _correct(piece: DataSet, name: str, folders: list[Path]) -> None:
    """VTK leaves uniform tensors in OpenFOAM's order, and lets vectors pass through slip walls."""
    slip = (
        rb"[\s{}]%b\s*\{[^{}]*\btype\s+(slip|symmetry|symmetryPlane)\s*;" % re.escape(name).encode()
    )
    for key, values in get_arrays(piece.GetCellData()).items():
        if values.shape[1:] == (6,):
            texts = (_field_file(folder, key) for folder in folders)
            stated = {row for text in texts for row in re.findall(_UNIFORM_TENSOR, text)}
            rows = [(values == np.array(row.split(), values.dtype)).all(1) for row in stated]
            uniform = np.any([np.zeros(len(values), bool), *rows], 0)
            values[uniform] = values[uniform][:, [0, 3, 5, 1, 4, 2]]
        on_patch = values.shape[1:] == (3,) and piece.IsA("vtkPolyData")
        if on_patch and re.search(
            slip, _field_file(folders[0], key).rpartition(b"boundaryField")[2]
        ):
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


def _read(case: Path, time: float, folder: Path, choice: Choice) -> DataSet:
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
        reader.DisableAllPatchArrays()
        for name in selected:
            reader.SetPatchArrayStatus(name, 1)
        reader.DisableAllLagrangianArrays()
        reader.UpdateTimeStep(time)
    check_read(found, "VTK's OpenFOAM reader cannot read it")
    region = selected[0].split("/")[1] if selected and selected[0][0] == "/" else ""
    roots = sorted(case.glob("processor[0-9]*")) if decomposed else [case]
    folders, pieces = [root / folder.name / region for root in roots], []
    for part in leaves(reader.GetOutput()):
        pieces.append(part.load())
        _correct(pieces[-1], part.names[-1], folders)
    volumes = [piece for piece in pieces if not piece.IsA("vtkPolyData")]
    mesh = join(volumes or pieces, merge_points=decomposed or (not volumes and len(pieces) > 1))
    mesh.GetFieldData().Initialize()
    arrays = get_arrays(mesh.GetCellData()) | get_arrays(mesh.GetPointData())
    units = {name: _unit(_field_file(folders[0], name, 2**14)) for name in arrays}
    return from_openfoam(annotate(mesh, units=units | {"pos": "m"}), patch=not volumes)


def load_openfoam(path: Path, choice: Choice) -> DataSet:
    case = (path if path.is_dir() else path.parent).absolute()
    if not is_case(case):
        raise Refusal("It does not lie in an OpenFOAM case, beside system/ and constant/.")
    folders = _time_folders(case)
    time = list(folders)[choice.step(list(folders))]
    if folders[time].parent.name.startswith("processors"):
        raise Refusal("Its results are in OpenFOAM's collated format. Run reconstructPar on it.")
    roots = [case, *case.glob("processor[0-9]*")]
    places = [root / name for root in roots for name in {"constant", folders[time].name}]
    files = (f for place in places for f in place.rglob("*") if f.parent.name not in _NOT_RESULTS)
    vtk("vtkIOParallel")  # imported once here, and not in every child
    return isolated(lambda: _read(case, time, folders[time], choice), choice, files)
