"""OpenFOAM case folders, through VTK's reader."""

import gzip
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._choice import Choice
from ._errors import Refusal
from ._isolation import isolated
from ._parts import leaves
from ._vtk import DataSet, annotate, complaints, get_arrays, join, vtk
from ._vtk_files import check_read, from_openfoam

_BASE_UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")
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
    return dict(sorted(folders.items()))


def _unit(folder: Path, name: str) -> str | None:
    for path, opener in [(folder / name, open), (folder / f"{name}.gz", gzip.open)]:
        with suppress(OSError), opener(path, "rb") as file:  # type: ignore[operator]
            if stated := re.search(rb"\bdimensions\s*\[([^\]]*)\]", file.read(2**14)):
                words = stated[1].decode("latin-1").split()
                if not all(re.fullmatch(r"-?[\d.]+", word) for word in words):
                    return " ".join(words)
                powers = zip(_BASE_UNITS, map(float, words), strict=False)
                return " ".join(u if n == 1 else f"{u}^{n:g}" for u, n in powers if n) or "1"
    return None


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
    check_read(found, "an OpenFOAM case that VTK can read")
    pieces = [part.load() for part in leaves(reader.GetOutput())]
    volumes = [piece for piece in pieces if not piece.IsA("vtkPolyData")]
    mesh = join(volumes or pieces, merge_points=decomposed or (not volumes and len(pieces) > 1))
    mesh.GetFieldData().Initialize()
    arrays = get_arrays(mesh.GetCellData()) | get_arrays(mesh.GetPointData())
    region = folder / selected[0].split("/")[1] if selected[0][0] == "/" else folder
    units = {name: unit for name in arrays if (unit := _unit(region, name))}
    # VTK's reader puts a symmetric tensor in its own order.
    orders = {(6,): "vtk", (9,): "tensor"}
    types = {name: orders[x.shape[1:]] for name, x in arrays.items() if x.shape[1:] in orders}
    if "vorticity" in arrays:
        types["vorticity"] = "1e"
    annotate(mesh, units=units | {"pos": "m"}, types=types)
    return from_openfoam(mesh, patch=not volumes)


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
